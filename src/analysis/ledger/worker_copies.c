/*
 * The worker-copies finding. A forked worker that reads a Python object writes its reference count, so the
 * kernel copies the page. The holder to blame is the one whose objects fill the copied pages.
 */
#include "analysis/ledger/accounts.h"
#include "base/ranges.h"
#include "base/units.h"

/* Every worker dirties some of the interpreter's own objects. These are for one holder's objects alone. */
#define LEAST_COPIED_BYTES ((int64_t)(16 * HS_MIB))
#define LEAST_COPIED_BY_EACH ((int64_t)(4 * HS_MIB))
#define LEAST_HOLDER_BYTES ((int64_t)(16 * HS_MIB))
/* 256 GiB: it bounds the work that a corrupt dump can ask for. */
#define MOST_PAGES (UINT64_C(1) << 26)

struct exposure {
    int64_t object_bytes, copied_bytes;
};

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
                    struct exposure *exposures)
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
        exposures[holder].object_bytes += exposed;
        exposures[holder].copied_bytes += count ? exposed * (int64_t)*count : 0;
    }
}

static void add_finding(struct hs_report *report, const struct hs_holder *holder, struct exposure exposure,
                        int64_t workers)
{
    HS_AUTO_TEXT struct hs_text message = {0};
    hs_text_printf(&message, "%s keeps %s of Python objects, and %s forked %s copied %s of them",
                   holder->path, hs_bytes_label(exposure.object_bytes).text, hs_count_label(workers).text,
                   workers == 1 ? "worker has" : "workers have", hs_bytes_label(exposure.copied_bytes).text);
    hs_text_printf(
        &message,
        " so far, of up to %s. Reading an object changes its reference count, which copies its page.",
        hs_bytes_label(exposure.object_bytes * workers).text);
    hs_report_add_finding(report, (struct hs_finding){
                                      .kind = "worker-copies",
                                      .path = holder->path,
                                      .message = hs_text_string(&message),
                                      .fix = "Keep the data in a few large tensors, numpy arrays (not "
                                             "dtype=object) or an Arrow table instead.",
                                      .location = holder->location,
                                      .function = holder->function,
                                      .bytes = exposure.copied_bytes,
                                  });
}

void hs_find_worker_copies(const struct hs_heap *heap, struct hs_report *report)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map copies = {0};
    int64_t workers = count_copies(heap->target, &copies);
    HS_AUTO_FREE struct exposure *exposures =
        workers ? hs_alloc(report->holders.count, sizeof(*exposures)) : NULL;
    if (!exposures)
        return;
    measure(heap, &copies, report->holders.count, exposures);
    for (size_t index = 0; index < report->holders.count; index++) {
        const struct hs_holder *holder = &report->holders.items[index];
        struct exposure exposure = exposures[index];
        bool is_named = strcmp(holder->root, "module") == 0 || strcmp(holder->root, "frame") == 0;
        if (is_named && exposure.object_bytes >= LEAST_HOLDER_BYTES &&
            exposure.copied_bytes >= HS_MAX(LEAST_COPIED_BYTES, LEAST_COPIED_BY_EACH * workers))
            add_finding(report, holder, exposure, workers);
    }
}
