/*
 * From an address to its node, for graph.c. It shadows each page that holds a node with a table of one entry
 * for each 16 bytes, so objects that lie together are looked up together, which a hash table would undo.
 */
#pragma once

#include "base/arena.h"

#define HS_INDEX_ADDRESS_LIMIT (UINT64_C(1) << 48)

struct hs_node_index {
    uint32_t ***branches[HS_INDEX_ADDRESS_LIMIT >> 32];
    struct hs_arena tables;
};

/* The entry for `address`, or NULL if its page has none. */
static inline uint32_t *hs_index_find(const struct hs_node_index *index, hs_addr address)
{
    uint32_t ***branch = address < HS_INDEX_ADDRESS_LIMIT ? index->branches[address >> 32] : NULL;
    uint32_t **leaf = branch ? branch[(address >> 22) % 1024] : NULL;
    uint32_t *page = leaf ? leaf[(address >> 12) % 1024] : NULL;
    return page ? &page[(address >> 4) % 256] : NULL;
}

/* The same, made if need be; a new entry is 0. */
static inline uint32_t *hs_index_make(struct hs_node_index *index, hs_addr address)
{
    if (address >= HS_INDEX_ADDRESS_LIMIT)
        return NULL;
    uint32_t ****branch = &index->branches[address >> 32];
    if (!*branch)
        *branch = hs_arena_alloc(&index->tables, 1024, sizeof(**branch));
    uint32_t ***leaf = *branch ? &(*branch)[(address >> 22) % 1024] : NULL;
    if (leaf && !*leaf)
        *leaf = hs_arena_alloc(&index->tables, 1024, sizeof(**leaf));
    uint32_t **page = leaf && *leaf ? &(*leaf)[(address >> 12) % 1024] : NULL;
    if (page && !*page)
        *page = hs_arena_alloc(&index->tables, 256, sizeof(**page));
    return page && *page ? &(*page)[(address >> 4) % 256] : NULL;
}
