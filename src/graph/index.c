#include "graph/index.h"

static hs_index_page *make_page(struct hs_node_index *index, hs_addr address)
{
    struct hs_index_branch *_Atomic *branch = &index->branches[address >> 32];
    if (!*branch)
        *branch = hs_arena_alloc(&index->tables, 1, sizeof(struct hs_index_branch));
    hs_index_page *_Atomic *leaf = *branch ? &(*branch)->leaves[(address >> 22) % HS_INDEX_FANOUT] : NULL;
    if (leaf && !*leaf)
        *leaf = hs_arena_alloc(&index->tables, HS_INDEX_FANOUT, sizeof(hs_index_page));
    return leaf && *leaf ? &(*leaf)[address / HS_INDEX_PAGE_BYTES % HS_INDEX_FANOUT] : NULL;
}

/* Gives the page a coarse table, or a fine one in place of that. */
static bool make_table(struct hs_node_index *index, hs_index_page *page)
{
    uintptr_t coarse = *page;
    unsigned shift = coarse ? HS_INDEX_FINE_SHIFT : HS_INDEX_COARSE_SHIFT;
    uintptr_t made =
        (uintptr_t)hs_arena_alloc(&index->tables, HS_INDEX_PAGE_BYTES >> shift, sizeof(hs_index_entry));
    if (!made)
        return false;
    made += coarse != 0;
    for (hs_addr start = 0; coarse && start < HS_INDEX_PAGE_BYTES; start += 1U << HS_INDEX_COARSE_SHIFT) {
        uint32_t entry = *hs_index_entry_in(coarse, start);
        atomic_store_explicit(hs_index_entry_in(made, start + hs_index_offset(entry)), entry,
                              memory_order_relaxed);
    }
    atomic_store_explicit(page, made, memory_order_release);
    return true;
}

bool hs_index_add(struct hs_node_index *index, hs_addr address, uint32_t node)
{
    hs_index_page *page = address < HS_INDEX_ADDRESS_LIMIT ? make_page(index, address) : NULL;
    if (!page || (!*page && !make_table(index, page)))
        return false;
    if (*hs_index_entry_in(*page, address) && *page % 2 == 0)
        make_table(index, page);
    hs_index_entry *entry = hs_index_entry_in(*page, address);
    if (*entry)
        return false;
    uint32_t word = (uint32_t)(address % (1U << HS_INDEX_COARSE_SHIFT) / sizeof(hs_addr));
    atomic_store_explicit(entry, node << HS_INDEX_WORD_BITS | word, memory_order_relaxed);
    return true;
}
