#include "capture/globals.h"

#include "base/parallel.h"
#include "target/proc/maps.h"

/* It fits in a core's own cache, and is a multiple of every page size. */
#define WINDOW_BYTES (256 * HS_KIB)

void hs_heap_ranges(const struct hs_target *target, const hs_mappings *mappings, hs_ranges *heap)
{
    HS_AUTO_VEC hs_ranges modules = {0};
    hs_vec_each (module, &target->modules)
        hs_ranges_append(&modules, module->range);
    hs_vec_each (mapping, mappings)
        if (hs_mapping_is_anonymous(mapping) && mapping->flags & HS_MAPPING_WRITE)
            hs_ranges_append(heap, mapping->range);
    hs_ranges_subtract(heap, &modules);
}

bool hs_granule_points_into(const uint8_t *bytes, const hs_ranges *heap)
{
    /* Tables point into their own library again and again, so the last gap that a word fell in is tried
     * first. */
    struct hs_range gap = {0};
    hs_addr lowest = heap->count ? heap->items[0].start : 0;
    uint64_t span = heap->count ? hs_vec_last(heap)->end - lowest : 0;
    for (size_t offset = 0; offset < HS_GRANULE; offset += sizeof(hs_addr)) {
        hs_addr word = hs_word(bytes, offset);
        if (HS_LIKELY((word - lowest >= span) | (word % sizeof(word) != 0) |
                      (word - gap.start < gap.end - gap.start)))
            continue;
        size_t index = hs_range_search(heap->items, heap->count, sizeof(*heap->items), 0, word);
        if (heap->items[index].start <= word)
            return true;
        gap = (struct hs_range){heap->items[index - 1].end, heap->items[index].start};
    }
    return false;
}

struct search {
    const struct hs_remote *remote;
    uint64_t page_size;
    const hs_ranges *heap;
    hs_ranges windows;
    uint8_t *buffers[HS_MOST_WORKERS]; /* a window for each worker */
    hs_ranges found[HS_MOST_WORKERS];
};

static void search_window(void *context, size_t index, size_t worker)
{
    struct search *search = context;
    struct hs_range window = search->windows.items[index];
    if (!search->buffers[worker])
        search->buffers[worker] = hs_alloc(WINDOW_BYTES, 1);
    uint8_t *bytes = search->buffers[worker];
    size_t length = bytes ? hs_remote_read(search->remote, window.start, bytes, hs_range_size(window)) : 0;
    for (size_t offset = 0; offset < hs_range_size(window); offset += HS_GRANULE) {
        hs_addr page = hs_align_down(window.start + offset, search->page_size);
        if (offset + HS_GRANULE > length || hs_granule_points_into(bytes + offset, search->heap))
            hs_vec_push(&search->found[worker], (struct hs_range){page, page + search->page_size});
    }
}

void hs_keep_pages_pointing_into(const struct hs_remote *remote, uint64_t page_size, const hs_ranges *heap,
                                 hs_ranges *pages)
{
    struct search search = {.remote = remote, .page_size = page_size, .heap = heap};
    hs_vec_each (range, pages)
        for (hs_addr at = range->start; at < range->end; at += WINDOW_BYTES)
            hs_vec_push(&search.windows, (struct hs_range){at, HS_MIN(range->end, at + WINDOW_BYTES)});
    hs_parallel(search.windows.count, search_window, &search);
    pages->count = 0;
    for (size_t worker = 0; worker < HS_MOST_WORKERS; worker++) {
        hs_ranges_unite(pages, &search.found[worker]);
        hs_vec_deinit(&search.found[worker]);
        hs_free(search.buffers[worker]);
    }
    hs_vec_deinit(&search.windows);
}
