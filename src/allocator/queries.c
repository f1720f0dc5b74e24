/* Passes each question of allocator.h to the readers. */
#include "allocator/spans/search.h"

/* Only malloc's blocks are given to the code that asks about single allocations. */
#define ASK_MALLOC(allocators, question, otherwise, ...)                  \
    ((allocators)->items->reader && (allocators)->items->reader->question \
         ? (allocators)->items->reader->question(__VA_ARGS__)             \
         : (otherwise))

uint64_t hs_allocation_size(const struct hs_allocators *allocators, struct hs_memory *memory, hs_addr address)
{
    const struct hs_block_list *blocks = allocators->blocks;
    if (blocks) {
        size_t block = hs_block_find(blocks, address, HS_NO_BLOCK);
        struct hs_range data = block != HS_NO_BLOCK && hs_block_is_live(blocks, block)
                                   ? hs_block_data(blocks, block)
                                   : (struct hs_range){0};
        return data.start == address ? hs_range_size(data) : 0;
    }
    return ASK_MALLOC(allocators, allocation_size, 0, allocators->items, memory, address);
}

bool hs_allocation_is_overrun(const struct hs_allocators *allocators, struct hs_memory *memory,
                              struct hs_range data)
{
    return ASK_MALLOC(allocators, is_overrun, false, memory, data);
}

bool hs_allocation_has_free_mark(const struct hs_allocators *allocators, struct hs_memory *memory,
                                 hs_addr address)
{
    return ASK_MALLOC(allocators, has_free_mark, false, memory, address);
}

struct hs_block_guess hs_allocators_guess_large_block(const struct hs_allocators *allocators,
                                                      const struct hs_search_window *window, hs_addr start)
{
    return ASK_MALLOC(allocators, guess_large_block, (struct hs_block_guess){0}, window, start);
}

void hs_allocators_free_ranges(const struct hs_allocators *allocators, const struct hs_heap_view *view,
                               uint64_t smallest, hs_ranges *ranges, hs_ranges *live)
{
    const struct hs_allocator *malloc = allocators->items;
    smallest = HS_MAX(smallest, HS_KIB);
    if (malloc->reader)
        malloc->reader->free_ranges(malloc, view->memory, smallest, ranges);
    HS_CLEANUP(hs_span_searches_deinit) struct hs_span_searches searches;
    hs_span_searches_init(&searches, view, malloc, NULL);
    hs_vec_each (search, &searches)
        hs_spans_free_ranges(search, smallest, ranges, live);
}
