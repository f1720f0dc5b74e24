/* Splits a holder's path into the steps that Python would take: train(), .history, ['a.b'], [3]. */
#pragma once

#include <stddef.h>

/* The length of the first step of `path`; 0 only at its end. The steps join to the path again. */
size_t hs_step_length(const char *path);
