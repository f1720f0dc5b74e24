/* Makes roots of an interpreter's threads: their running frames, and the rest of their state. */
#pragma once

#include "python/cursor.h"

/* Appends to the walk's threads, oldest first, and to `states` where each thread's own state lies. */
void hs_py_add_threads(struct hs_python *python, const struct hs_py_interpreter *interpreter,
                       hs_ranges *states);
/* Roots `frame` and its callers, if they are in no thread's stack: those of a greenlet that has switched
 * away. */
void hs_py_add_switched_out_frames(struct hs_python *python, hs_addr frame);
