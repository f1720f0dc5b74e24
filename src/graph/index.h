/*
 * From an address to its node, for graph.c. It shadows each page that holds a node with a table, so objects
 * that lie together are looked up together, which a hash table would undo. A table has one entry for each 64
 * bytes, until two nodes need the same one; from then on it has one for each 16.
 *
 * One thread adds, and any number may look up meanwhile. They are sure to find only what was added before.
 */
#pragma once

#include "base/arena.h"
#include <stdatomic.h>

#define HS_INDEX_ADDRESS_LIMIT (UINT64_C(1) << 48)

enum {
    HS_INDEX_FANOUT = 1024,
    HS_INDEX_PAGE_BYTES = 4096,
    HS_INDEX_COARSE_SHIFT = 6,
    HS_INDEX_FINE_SHIFT = 4,
    /* An entry is a node, and below it which word of its 64 bytes the node starts at. Node 0 has no address,
     * so 0 can mean none. */
    HS_INDEX_WORD_BITS = 3,
    HS_INDEX_NODE_LIMIT = 1 << (32 - HS_INDEX_WORD_BITS),
};

typedef _Atomic uint32_t hs_index_entry;

/* A page's table. The low bit of its address says that it is a fine one, so that both change at once. */
typedef _Atomic uintptr_t hs_index_page;

struct hs_index_branch {
    hs_index_page *_Atomic leaves[HS_INDEX_FANOUT];
};

struct hs_node_index {
    struct hs_index_branch *_Atomic branches[HS_INDEX_ADDRESS_LIMIT >> 32];
    struct hs_arena tables;
};

static inline hs_index_entry *hs_index_entry_in(uintptr_t table, hs_addr address)
{
    unsigned shift = HS_INDEX_COARSE_SHIFT - table % 2 * (HS_INDEX_COARSE_SHIFT - HS_INDEX_FINE_SHIFT);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the pointer has a tag */
    return (hs_index_entry *)(table - table % 2) + (address % HS_INDEX_PAGE_BYTES >> shift);
}

/* The entry for `address`, or NULL if its page has none. */
static inline const hs_index_entry *hs_index_entry_at(const struct hs_node_index *index, hs_addr address)
{
    const struct hs_index_branch *branch =
        address < HS_INDEX_ADDRESS_LIMIT ? index->branches[address >> 32] : NULL;
    const hs_index_page *leaf = branch ? branch->leaves[(address >> 22) % HS_INDEX_FANOUT] : NULL;
    uintptr_t table = leaf ? leaf[address / HS_INDEX_PAGE_BYTES % HS_INDEX_FANOUT] : 0;
    return table ? hs_index_entry_in(table, address) : NULL;
}

/* Where in its 64 bytes the entry's node starts. */
static inline uint32_t hs_index_offset(uint32_t entry)
{
    return entry % (1U << HS_INDEX_WORD_BITS) * sizeof(hs_addr);
}

/* The node at exactly `address`, or 0. */
static inline uint32_t hs_index_find(const struct hs_node_index *index, hs_addr address)
{
    const hs_index_entry *place = hs_index_entry_at(index, address);
    uint32_t entry = place ? atomic_load_explicit(place, memory_order_relaxed) : 0;
    return hs_index_offset(entry) == address % (1U << HS_INDEX_COARSE_SHIFT) ? entry >> HS_INDEX_WORD_BITS
                                                                             : 0;
}

/* `address` is a multiple of 8. False if another node starts in the same 16 bytes, or when out of memory. */
bool hs_index_add(struct hs_node_index *index, hs_addr address, uint32_t node);
