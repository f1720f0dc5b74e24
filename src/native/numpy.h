/* The numpy walker: an array's buffer, its base, and the items of an object array. */
#pragma once

#include "python/python.h"

struct hs_numpy;

/*
 * Takes over numpy.ndarray; call it before hs_python_begin. Gives NULL, and no error, if numpy is not loaded,
 * and with a warning if no layout fits it. With no graph it only finds the layout, which works on a running
 * target too.
 */
struct hs_error *hs_numpy_open(struct hs_target *target, struct hs_python *python, struct hs_graph *graph,
                               struct hs_numpy **numpy);
void hs_numpy_destroy(struct hs_numpy *numpy);

/* Appends "float32[256, 1024]" and gives the bytes of the array's own elements. False if it is no array. */
bool hs_numpy_describe(struct hs_numpy *numpy, hs_node node, struct hs_text *text, uint64_t *viewed_bytes);

/* These two tell a capture what it need not copy. They never warn. */
hs_addr hs_numpy_array_type(const struct hs_numpy *numpy);
/* Whether a live array of exactly that type is at `object`, and owns a buffer with no references. */
bool hs_numpy_plain_data(const struct hs_numpy *numpy, struct hs_memory *memory, hs_addr object,
                         struct hs_range *data);
