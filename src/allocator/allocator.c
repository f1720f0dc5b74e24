#include "allocator/allocator.h"

/* Only malloc's blocks are given to the code that asks about single allocations. */
#define ASK_MALLOC(allocators, question, otherwise, ...)                  \
    ((allocators)->items->reader && (allocators)->items->reader->question \
         ? (allocators)->items->reader->question(__VA_ARGS__)             \
         : (otherwise))

uint64_t hs_allocation_size(const struct hs_allocators *allocators, struct hs_memory *memory, hs_addr address)
{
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

void hs_allocators_free_ranges(const struct hs_allocators *allocators, struct hs_memory *memory,
                               uint64_t smallest, hs_ranges *ranges)
{
    hs_vec_each (allocator, allocators)
        if (allocator->reader && allocator->reader->free_ranges)
            allocator->reader->free_ranges(allocator, memory, HS_MAX(smallest, HS_KIB), ranges);
}
