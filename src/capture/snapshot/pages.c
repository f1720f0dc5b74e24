#include "capture/snapshot/pages.h"

#include <stdatomic.h>

#include "base/parallel.h"
#include "target/proc/maps.h"
#include "target/proc/pagemap.h"
#include "target/proc/proc.h"

/* Small enough to share out, and to leave the target's page tables locked only briefly. */
#define SLICE_BYTES (256 * HS_MIB)
#define LARGEST_STACK_GUARD (64 * HS_KIB)

struct slice {
    struct hs_range range;
    const struct hs_mapping *mapping;
};

struct census {
    const struct hs_remote *remote;
    int pagemap;
    HS_VEC(struct slice) slices;
    struct hs_pages found[HS_MOST_WORKERS];
    atomic_bool failed;
};

void hs_mappings_select(const hs_mappings *mappings, bool (*wanted)(const struct hs_mapping *),
                        hs_ranges *ranges)
{
    hs_vec_each (mapping, mappings)
        if (wanted(mapping))
            hs_ranges_append(ranges, mapping->range);
}

/* Without a pagemap, smaps at least tells which mappings are wholly untouched, unless some are in swap. */
bool hs_pages_read_mappings(const struct hs_remote *remote, struct hs_arena *names, hs_mappings *mappings)
{
    struct hs_proc_status status;
    bool use_smaps = remote->pagemap < 0 && hs_proc_status(remote->thread, &status) && status.swap <= 0;
    return ((use_smaps && hs_maps_read(remote->thread, "smaps", names, mappings)) ||
            hs_maps_read(remote->thread, "maps", names, mappings)) &&
           mappings->count;
}

/*
 * Linux 6.13 and 6.14 show a guard region as swapped. Reading a page that really is swapped brings it in, so
 * only what looks like a stack's guard is tried: a short run with untouched pages above it.
 */
static bool is_guard(const struct hs_remote *remote, const hs_page_runs *runs, const struct hs_page_run *run)
{
    char byte = 0;
    return run->flags == HS_PAGE_SWAPPED && hs_range_size(run->range) <= LARGEST_STACK_GUARD &&
           (run == hs_vec_last(runs) || run[1].range.start != run->range.end) &&
           !hs_remote_read_carefully(remote, run->range.start, &byte, 1);
}

static void scan_slice(void *context, size_t index, size_t worker)
{
    struct census *census = context;
    const struct slice *slice = &census->slices.items[index];
    struct hs_pages *pages = &census->found[worker];
    bool is_private = hs_mapping_is_private(slice->mapping);
    bool mixes_files = is_private && slice->mapping->flags & HS_MAPPING_FILE;
    HS_AUTO_VEC hs_page_runs runs = {0};
    if (!hs_pagemap_scan(census->pagemap, slice->range, mixes_files, &runs))
        census->failed = true;
    hs_vec_each (run, &runs) {
        if ((run->flags & HS_PAGE_ZERO && !mixes_files) || is_guard(census->remote, &runs, run))
            continue;
        if (is_private && !(mixes_files && run->flags & HS_PAGE_FILE))
            hs_ranges_append(&pages->written, run->range);
        if (run->flags & HS_PAGE_PRESENT)
            hs_ranges_append(&pages->resident, run->range);
        if (run->flags & HS_PAGE_MAYBE_ZERO && hs_mapping_is_anonymous(slice->mapping))
            hs_ranges_append(&pages->doubtful, run->range);
    }
}

/* The loader writes a library's pointers and then protects them; they lie just below its data. */
static bool may_be_written(const hs_mappings *mappings, const struct hs_mapping *mapping)
{
    if (!hs_mapping_is_private(mapping) || mapping->resident_bytes == 0)
        return false;
    if (mapping->flags & HS_MAPPING_WRITE || hs_mapping_is_anonymous(mapping))
        return true;
    const struct hs_mapping *next = mapping + 1;
    return next < mappings->items + mappings->count && next->flags & HS_MAPPING_WRITE &&
           !(mapping->flags & HS_MAPPING_EXECUTE) && strcmp(next->name, mapping->name) == 0;
}

static void add_slices(struct census *census, const hs_mappings *mappings, const struct hs_mapping *mapping,
                       struct hs_range range)
{
    if (census->pagemap < 0) {
        if (may_be_written(mappings, mapping))
            hs_ranges_append(&census->found[0].written, range);
        return;
    }
    for (hs_addr start = range.start; start < range.end; start += SLICE_BYTES)
        hs_vec_push(&census->slices,
                    (struct slice){{start, HS_MIN(start + SLICE_BYTES, range.end)}, mapping});
}

bool hs_pages_add(struct hs_pages *pages, const struct hs_remote *remote, const hs_mappings *mappings,
                  const hs_ranges *where)
{
    struct census census = {.remote = remote, .pagemap = remote->pagemap};
    hs_vec_each (range, where)
        for (size_t index = hs_vec_search_range(mappings, range->start);
             index < mappings->count && mappings->items[index].range.start < range->end; index++) {
            const struct hs_mapping *mapping = &mappings->items[index];
            add_slices(&census, mappings, mapping, hs_range_common(*range, mapping->range));
        }
    hs_parallel(census.slices.count, scan_slice, &census);
    for (struct hs_pages *found = census.found; found < census.found + HS_MOST_WORKERS; found++) {
        hs_ranges_unite(&pages->written, &found->written);
        hs_ranges_unite(&pages->resident, &found->resident);
        hs_ranges_unite(&pages->doubtful, &found->doubtful);
        hs_pages_deinit(found);
    }
    hs_vec_deinit(&census.slices);
    return !census.failed;
}

void hs_pages_deinit(struct hs_pages *pages)
{
    hs_vec_deinit(&pages->written);
    hs_vec_deinit(&pages->resident);
    hs_vec_deinit(&pages->doubtful);
}
