/* Measures whose Python objects fill the pages that forked workers have copied. */
#include "analysis/breakdown/parts.h"
#include "analysis/evidence/evidence.h"
#include "base/ranges.h"

/* The count stops at 256 GiB, which bounds the work that a corrupt dump can ask for. */
#define MOST_PAGES (UINT64_C(1) << 26)

/* Counts the copies of each granule, and gives the number of workers that have any. */
static int64_t count_copies(const struct hs_target *target, struct hs_map *copies)
{
    int64_t workers = 0;
    uint64_t pages = 0;
    hs_vec_each (child, &target->children) {
        workers += child->copied.count > 0;
        /* Objects lie only in what the source holds. */
        HS_AUTO_VEC hs_ranges held = {0};
        hs_ranges_unite(&held, &child->copied);
        hs_ranges_intersect(&held, &target->copied);
        hs_vec_each (range, &held)
            for (uint64_t page = range->start / HS_GRANULE;
                 page < range->end / HS_GRANULE && pages < MOST_PAGES; page++, pages++) {
                uint64_t *count = hs_map_insert(copies, page);
                if (count)
                    ++*count;
            }
    }
    return workers;
}

static void measure(const struct hs_heap *heap, const struct hs_map *copies, size_t holders,
                    struct hs_copied_objects *of_holder)
{
    uint64_t recent_page = 0;
    const uint64_t *count = NULL;
    hs_vec_each (block, &heap->graph.blocks) {
        uint32_t holder = heap->holder_of[block->owner];
        if (holder >= holders || block->class == HS_BLOCK_ARRAY)
            continue;
        uint64_t page = (hs_addr)block->address / HS_GRANULE;
        if (page != recent_page)
            count = hs_map_find(copies, page);
        recent_page = page;
        /* Only the page with an object's count is written: the rest of a long string stays shared. */
        int64_t exposed = (int64_t)HS_MIN((uint64_t)block->size, HS_GRANULE);
        of_holder[holder].object_bytes += exposed;
        of_holder[holder].copied_bytes += count ? exposed * (int64_t)*count : 0;
    }
}

void hs_measure_worker_copies(const struct hs_heap *heap, struct hs_report *report)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map copies = {0};
    struct hs_evidence *evidence = report->evidence;
    evidence->copying_workers = count_copies(heap->target, &copies);
    size_t count = evidence->copying_workers ? report->holders.count : 0;
    evidence->copied.items = hs_arena_alloc(&report->arena, count, sizeof(struct hs_copied_objects));
    if (!count || !evidence->copied.items)
        return;
    measure(heap, &copies, count, evidence->copied.items);
    for (; evidence->copied.count < count; evidence->copied.count++)
        evidence->copied.items[evidence->copied.count].holder =
            &report->holders.items[evidence->copied.count];
}
