/* Reports built by hand, with every section filled. They are static: nothing is to be freed. */
#pragma once

#include "report/render.h"

/* A leaking job that was killed, with growth, children, stacks and a GPU. */
struct hs_report hs_sample_report(void);
/* The same, with `name` wherever a target's text can stand. */
struct hs_report hs_sample_named(const char *name);
