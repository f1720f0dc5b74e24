/* The native blocks: the live allocations that no exact walker accounts for, and an index from an address to
 * its block. */
#pragma once

#include "target/address_table.h"

#define HS_NO_NATIVE UINT32_MAX
/* An index shares a word with a few flags. */
#define HS_MOST_NATIVE_BLOCKS (UINT32_C(1) << 29)

struct hs_native_block {
    hs_addr start;                /* what the allocator returned */
    uint64_t size : 48;           /* the usable bytes */
    uint64_t overhead : 12;       /* what it takes besides, such as a header */
    uint64_t is_in_pool : 1;      /* CPython's allocator made it */
    uint64_t is_claimed : 1;      /* the census has found its object, and will take it off the list */
    uint64_t may_have_vtable : 1; /* its first word is an address in a library */
    uint64_t is_likely_typed : 1; /* and that is near where the library has its vtables */
};

/* A zeroed one is empty. */
struct hs_native_blocks {
    HS_VEC(struct hs_native_block) list; /* sorted and disjoint */
    struct hs_address_table index;
};

/* For each granule, the first block that ends after its start. One more entry closes the last. */
struct hs_block_leaf {
    uint32_t first[HS_LEAF_SPAN / HS_GRANULE + 1];
    bool has_blocks[HS_LEAF_SPAN / HS_GRANULE];
};

/* Call it again whenever the list has changed. */
void hs_native_blocks_index(struct hs_native_blocks *blocks);
void hs_native_blocks_deinit(struct hs_native_blocks *blocks);

static inline struct hs_range hs_native_block_range(const struct hs_native_block *block)
{
    return (struct hs_range){block->start, block->start + block->size};
}

static inline uint64_t hs_native_block_bytes(const struct hs_native_block *block)
{
    return (uint64_t)block->size + block->overhead;
}

/* The block that `address` lies in, or HS_NO_NATIVE. */
static inline uint32_t hs_native_blocks_find(const struct hs_native_blocks *blocks, hs_addr address)
{
    const struct hs_block_leaf *leaf = hs_address_table_find(&blocks->index, address);
    if (!leaf || !leaf->has_blocks[address % HS_LEAF_SPAN / HS_GRANULE])
        return HS_NO_NATIVE;
    const uint32_t *first = &leaf->first[address % HS_LEAF_SPAN / HS_GRANULE];
    /* The blocks of one page are much alike, so a guess by proportion is at most a few steps off. */
    uint32_t index = first[0] + (uint32_t)((first[1] - first[0]) * (address % HS_GRANULE) / HS_GRANULE);
    const struct hs_native_block *list = blocks->list.items;
    if (index >= blocks->list.count)
        return HS_NO_NATIVE;
    while (index > first[0] && list[index].start > address)
        index--;
    while (index + 1 < blocks->list.count && list[index + 1].start <= address)
        index++;
    return address - list[index].start < list[index].size ? index : HS_NO_NATIVE;
}
