/*
 * The pools of CPython's allocator for small objects. A stripped interpreter has no symbol for its table of
 * arenas, so pools are recognised by their headers, whose fields must agree with each other and the address.
 */
#pragma once

#include "allocator/blocks.h"
#include "layout/layout.h"

struct hs_pool {
    struct hs_range range;
    hs_addr first_free;        /* the head of its list of free blocks, or 0 */
    uint32_t first, end, step; /* the offsets of the blocks that were ever handed out, and their size */
    uint32_t used_bytes;       /* in allocated blocks; 0 in a free pool */
};

typedef HS_VEC(struct hs_pool) hs_pools;

/* Appends the pools, which lie between `blocks`, in address order. False if the layout lacks the header. */
bool hs_pymalloc_find_pools(struct hs_target *target, const struct hs_layout *python,
                            const struct hs_block_list *blocks, hs_pools *pools);
/* Appends the pool's allocated blocks in address order. False, with none added, if its free list is broken.
 */
bool hs_pool_live_blocks(const struct hs_pool *pool, struct hs_memory *memory, hs_ranges *blocks);
