#include "allocator/blocks.h"

/* The index has an item for each page of this size. Only a few blocks start in one, in one or two cache
 * lines. */
#define INDEX_PAGE (4 * HS_KIB)
#define STRETCH_BYTES (4 * HS_MIB)

enum {
    NEIGHBOURS = 16,
    NEARBY_BLOCKS = 256,
    STRETCH_PAGES = STRETCH_BYTES / INDEX_PAGE,
    /* A stretch with fewer blocks gets no index, which so stays smaller than the list. */
    LEAST_INDEXED_BLOCKS = STRETCH_PAGES / 2,
};

void hs_block_list_deinit(struct hs_block_list *list)
{
    hs_vec_deinit(&list->entries);
    hs_vec_deinit(&list->page_blocks);
    hs_map_deinit(&list->stretches);
}

static hs_addr start_of(const struct hs_block_list *list, size_t block)
{
    return list->entries.items[block] >> HS_ENTRY_START_SHIFT;
}

void hs_block_list_index(struct hs_block_list *list)
{
    size_t count = hs_block_count(list);
    for (size_t first = 0, end = 0; first < count && count <= UINT32_MAX; first = end) {
        hs_addr stretch = hs_align_down(start_of(list, first), STRETCH_BYTES);
        while (end < count && start_of(list, end) < stretch + STRETCH_BYTES)
            end++;
        if (end - first < LEAST_INDEXED_BLOCKS ||
            !hs_vec_reserve(&list->page_blocks, list->page_blocks.count + STRETCH_PAGES + 1) ||
            !hs_map_set(&list->stretches, stretch / STRETCH_BYTES, list->page_blocks.count))
            continue;
        size_t block = first ? first - 1 : 0;
        for (hs_addr page = stretch; page <= stretch + STRETCH_BYTES; page += INDEX_PAGE) {
            while (block + 1 < count && start_of(list, block + 1) <= page)
                block++;
            list->page_blocks.items[list->page_blocks.count++] = (uint32_t)block;
        }
    }
}

static inline size_t search(const struct hs_block_list *list, uint64_t key, size_t low, size_t high)
{
    for (size_t length = high - low; length > 1; length -= length / 2)
        low += list->entries.items[low + length / 2] <= key ? length / 2 : 0;
    return hs_block_state(list, low) == HS_BLOCK_GAP ? HS_NO_BLOCK : low;
}

size_t hs_block_find(const struct hs_block_list *list, hs_addr address, size_t near)
{
    const uint64_t *entries = list->entries.items;
    uint64_t key = address << HS_ENTRY_START_SHIFT | UINT16_MAX;
    size_t low = 0;
    size_t high = hs_block_count(list);
    if (!high || address >= HS_ADDRESS_LIMIT || key < entries[0] || key >= entries[high])
        return HS_NO_BLOCK;
    /* What was allocated together is mostly asked for together. */
    if (near < high && entries[near - HS_MIN(near, NEIGHBOURS)] <= key &&
        key < entries[HS_MIN(near + NEIGHBOURS, high)])
        return search(list, key, near - HS_MIN(near, NEIGHBOURS), HS_MIN(near + NEIGHBOURS, high));
    const uint64_t *stretch = hs_map_find(&list->stretches, address / STRETCH_BYTES);
    if (stretch) {
        const uint32_t *page = &list->page_blocks.items[*stretch + address % STRETCH_BYTES / INDEX_PAGE];
        low = page[0];
        high = (size_t)page[1] + 1;
    } else if (near < high) {
        size_t before = near - HS_MIN(near, NEARBY_BLOCKS);
        size_t after = HS_MIN(near + NEARBY_BLOCKS, high);
        if (entries[before] <= key && key < entries[after]) {
            low = before;
            high = after;
        }
    }
    return search(list, key, low, high);
}

struct hs_range hs_block_data(const struct hs_block_list *list, size_t block)
{
    const struct hs_allocator_reader *reader = hs_block_allocator(list, block)->reader;
    struct hs_range range = hs_block_range(list, block);
    uint64_t header = hs_block_is_free(list, block) ? reader->free_header_bytes : reader->header_bytes;
    /* A block with a header also has the use of the first word of the next one's. */
    range.end += reader->header_bytes && hs_block_state(list, block) == HS_BLOCK_LIVE ? sizeof(uint64_t) : 0;
    range.start = HS_MIN(range.start + header, range.end);
    return range;
}
