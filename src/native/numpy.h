/* The numpy walker: an array's buffer, its base, and the items of an object array. */
#pragma once

#include "python/python.h"

struct hs_numpy;

/* Claims numpy.ndarray; call it before hs_python_begin. Gives NULL, and no error, if numpy is not loaded. */
struct hs_error *hs_numpy_open(struct hs_target *target, struct hs_python *python, struct hs_graph *graph,
                               struct hs_numpy **numpy);
void hs_numpy_destroy(struct hs_numpy *numpy);

/* Appends "float32[256, 1024]" and gives the bytes of the array's own elements. False if it is no array. */
bool hs_numpy_describe(struct hs_numpy *numpy, hs_node node, struct hs_text *text, uint64_t *viewed_bytes);
