/* Reads instructions. Opcodes are renumbered in every release, so their meanings come from the layout. */
#pragma once

#include "python/types.h"

/* See hs_python_line_changing. */
int hs_py_line_changing(struct hs_python *python, hs_addr code, const char *name, bool *changes);
