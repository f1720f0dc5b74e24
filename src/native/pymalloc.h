/*
 * The pools of CPython's allocator for small objects. A stripped interpreter has no symbol for its table of
 * arenas, so pools are recognised by their headers, whose fields must agree with each other and the address.
 */
#pragma once

#include "layout/layout.h"
#include "native/malloc.h"

struct hs_pool {
    struct hs_range range;
    uint32_t arena;
    uint32_t used_bytes; /* in allocated blocks; 0 in a free pool */
};

typedef HS_VEC(struct hs_pool) hs_pools;

/* Appends the pools in address order. It passes over malloc's chunks. False if the layout lacks the header.
 */
bool hs_pymalloc_find_pools(struct hs_target *target, const struct hs_layout *python,
                            const struct hs_malloc_heap *heap, hs_pools *pools);
