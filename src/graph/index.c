#include "graph/index.h"

static struct hs_index_page *make_page(struct hs_node_index *index, hs_addr address)
{
    struct hs_index_page ***branch = &index->branches[address >> 32];
    if (!*branch)
        *branch = hs_arena_alloc(&index->tables, HS_INDEX_FANOUT, sizeof(struct hs_index_page *));
    struct hs_index_page **leaf = *branch ? &(*branch)[(address >> 22) % HS_INDEX_FANOUT] : NULL;
    if (leaf && !*leaf)
        *leaf = hs_arena_alloc(&index->tables, HS_INDEX_FANOUT, sizeof(**leaf));
    return leaf && *leaf ? &(*leaf)[address / HS_INDEX_PAGE_BYTES % HS_INDEX_FANOUT] : NULL;
}

/* Gives the page a new table, with the entries of the coarse one that it may have had. */
static bool make_table(struct hs_node_index *index, struct hs_index_page *page, unsigned shift)
{
    struct hs_index_page made = {
        hs_arena_alloc(&index->tables, HS_INDEX_PAGE_BYTES >> shift, sizeof(uint32_t)), shift};
    if (!made.entries)
        return false;
    for (hs_addr start = 0; page->entries && start < HS_INDEX_PAGE_BYTES; start += 1U << page->shift) {
        uint32_t entry = *hs_index_entry_in(page, start);
        *hs_index_entry_in(&made, start + hs_index_offset(entry)) = entry;
    }
    *page = made;
    return true;
}

bool hs_index_add(struct hs_node_index *index, hs_addr address, uint32_t node)
{
    struct hs_index_page *page = address < HS_INDEX_ADDRESS_LIMIT ? make_page(index, address) : NULL;
    if (!page || (!page->entries && !make_table(index, page, HS_INDEX_COARSE_SHIFT)))
        return false;
    if (*hs_index_entry_in(page, address) && page->shift == HS_INDEX_COARSE_SHIFT)
        make_table(index, page, HS_INDEX_FINE_SHIFT);
    uint32_t *entry = hs_index_entry_in(page, address);
    if (*entry)
        return false;
    *entry =
        node << HS_INDEX_WORD_BITS | (uint32_t)(address % (1U << HS_INDEX_COARSE_SHIFT) / sizeof(hs_addr));
    return true;
}
