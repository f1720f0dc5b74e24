/* Flags on nodes. A node is significant if it leads to tensor data, graph nodes, much host memory or a
 * resource. */
#pragma once

#include "analysis/heap.h"

/* Host memory below this gets no row of its own, and counts under the module or object that it is in. */
#define HS_NOTABLE_BYTES (64 * HS_KIB)

enum hs_mark {
    HS_MARK_SIGNIFICANT = 1 << 0,
    HS_MARK_NAMED_ROOT = 1 << 1, /* a module, its dict or a running frame */
    HS_MARK_SPLIT = 1 << 2,      /* a namespace, whose parts are named one by one; set by naming.c */
    HS_MARK_VARIABLE = 1 << 3,   /* a variable holds it; set by naming.c */
    HS_MARK_AUTOGRAD = 1 << 4,   /* a copy of the node's kind, since marks fit in the CPU's cache */
};

/* One set of marks for each node, or NULL. */
uint8_t *hs_marks_create(const struct hs_heap *heap);
