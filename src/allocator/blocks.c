#include "allocator/blocks.h"

enum {
    NEARBY_BLOCKS = 256
};

void hs_block_list_init(struct hs_block_list *list, struct hs_target *target)
{
    *list = (struct hs_block_list){.allocators = hs_allocators_of(target)};
    const struct hs_allocator *allocator = list->allocators->items;
    if (allocator->reader)
        allocator->reader->walk(allocator, target, list);
    hs_vec_each (other, list->allocators)
        list->is_partial |= !other->reader;
}

void hs_block_list_deinit(struct hs_block_list *list)
{
    hs_vec_deinit(&list->entries);
}

size_t hs_block_find(const struct hs_block_list *list, hs_addr address, size_t near)
{
    const uint64_t *entries = list->entries.items;
    uint64_t key = address << HS_ENTRY_START_SHIFT | UINT16_MAX;
    size_t low = 0;
    size_t high = hs_block_count(list);
    if (!high || address >= HS_ADDRESS_LIMIT || key < entries[0] || key >= entries[high])
        return HS_NO_BLOCK;
    if (near < high) {
        size_t reach = entries[near] <= key && key < entries[near + 1] ? 1 : NEARBY_BLOCKS;
        size_t before = near - HS_MIN(near, reach - 1);
        size_t after = HS_MIN(near + reach, high);
        if (entries[before] <= key && key < entries[after]) {
            low = before;
            high = after;
        }
    }
    for (size_t length = high - low; length > 1; length -= length / 2)
        low += entries[low + length / 2] <= key ? length / 2 : 0;
    return hs_block_state(list, low) == HS_BLOCK_GAP ? HS_NO_BLOCK : low;
}

struct hs_range hs_block_data(const struct hs_block_list *list, size_t block)
{
    const struct hs_allocator_reader *reader = hs_block_allocator(list, block)->reader;
    struct hs_range range = hs_block_range(list, block);
    uint64_t header = hs_block_is_free(list, block) ? reader->free_header_bytes : reader->header_bytes;
    /* A block with a header also has the use of the first word of the next one's. */
    range.end += header && hs_block_state(list, block) == HS_BLOCK_LIVE ? sizeof(uint64_t) : 0;
    range.start = HS_MIN(range.start + header, range.end);
    return range;
}
