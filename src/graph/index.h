/*
 * From an address to its node, for graph.c. It shadows each page that holds a node with a table, so objects
 * that lie together are looked up together, which a hash table would undo. A table has one entry for each 64
 * bytes, until two nodes need the same one; from then on it has one for each 16.
 */
#pragma once

#include "base/arena.h"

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

struct hs_index_page {
    uint32_t *entries;
    unsigned shift;
};

struct hs_node_index {
    struct hs_index_page **branches[HS_INDEX_ADDRESS_LIMIT >> 32];
    struct hs_arena tables;
};

static inline uint32_t *hs_index_entry_in(const struct hs_index_page *page, hs_addr address)
{
    return &page->entries[address % HS_INDEX_PAGE_BYTES >> page->shift];
}

/* The entry for `address`, or NULL if its page has none. */
static inline const uint32_t *hs_index_entry(const struct hs_node_index *index, hs_addr address)
{
    struct hs_index_page **branch = address < HS_INDEX_ADDRESS_LIMIT ? index->branches[address >> 32] : NULL;
    const struct hs_index_page *leaf = branch ? branch[(address >> 22) % HS_INDEX_FANOUT] : NULL;
    const struct hs_index_page *page = leaf ? &leaf[address / HS_INDEX_PAGE_BYTES % HS_INDEX_FANOUT] : NULL;
    return page && page->entries ? hs_index_entry_in(page, address) : NULL;
}

/* Where in its 64 bytes the entry's node starts. */
static inline uint32_t hs_index_offset(uint32_t entry)
{
    return entry % (1U << HS_INDEX_WORD_BITS) * sizeof(hs_addr);
}

/* The node at exactly `address`, or 0. */
static inline uint32_t hs_index_find(const struct hs_node_index *index, hs_addr address)
{
    const uint32_t *entry = hs_index_entry(index, address);
    return entry && hs_index_offset(*entry) == address % (1U << HS_INDEX_COARSE_SHIFT)
               ? *entry >> HS_INDEX_WORD_BITS
               : 0;
}

/* `address` is a multiple of 8. False if another node starts in the same 16 bytes, or when out of memory. */
bool hs_index_add(struct hs_node_index *index, hs_addr address, uint32_t node);
