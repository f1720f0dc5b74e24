#include "target/proc/pagemap.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "target/proc/proc.h"

#define ENTRY_PRESENT (UINT64_C(1) << 63)
#define ENTRY_SWAPPED (UINT64_C(1) << 62)
#define ENTRY_FILE (UINT64_C(1) << 61)
#define ENTRY_GUARD (UINT64_C(1) << 58)
#define ENTRY_EXCLUSIVE (UINT64_C(1) << 56)

/* The PAGEMAP_SCAN request, spelt out because the headers of the build machine may be older than the kernel.
 */
struct scan_request {
    uint64_t size, flags, start, end, walk_end, regions, region_capacity, most_pages;
    uint64_t inverted, all_of, any_of, reported;
};

struct scan_region {
    uint64_t start, end, categories;
};

#define SCAN_PAGES _IOWR('f', 16, struct scan_request)

enum {
    CATEGORY_FILE = 1 << 2,
    CATEGORY_PRESENT = 1 << 3,
    CATEGORY_SWAPPED = 1 << 4,
    CATEGORY_ZERO = 1 << 5,
    CATEGORY_GUARD = 1 << 8, /* from Linux 6.15; a guard page also counts as swapped */
    ENTRIES_AT_ONCE = 4096,
    REGIONS_AT_ONCE = 512,
};

/* A process that has exited, or called exec, scans as empty; only a read tells the difference. */
static bool is_alive(int pagemap)
{
    uint64_t entry = 0;
    return pread(pagemap, &entry, sizeof(entry), 0) == sizeof(entry);
}

int hs_pagemap_open(int64_t pid)
{
    int pagemap = hs_proc_open(pid, "pagemap", 0);
    if (pagemap < 0 || is_alive(pagemap))
        return pagemap;
    close(pagemap);
    return -1;
}

static bool add_run(hs_page_runs *runs, struct hs_range range, unsigned flags)
{
    if (!runs->count || hs_vec_last(runs)->range.end != range.start || hs_vec_last(runs)->flags != flags)
        return hs_vec_push(runs, (struct hs_page_run){range, flags});
    hs_vec_last(runs)->range.end = range.end;
    return true;
}

bool hs_pagemap_parse(const uint64_t *entries, size_t count, hs_addr start, uint64_t page_size,
                      hs_page_runs *runs)
{
    for (size_t index = 0; index < count; index++, start += page_size) {
        uint64_t entry = entries[index];
        if (!(entry & (ENTRY_PRESENT | ENTRY_SWAPPED)) || entry & ENTRY_GUARD)
            continue;
        unsigned flags = (entry & ENTRY_PRESENT ? HS_PAGE_PRESENT : HS_PAGE_SWAPPED) |
                         (entry & ENTRY_FILE ? HS_PAGE_FILE : 0) |
                         (entry & ENTRY_EXCLUSIVE ? HS_PAGE_EXCLUSIVE : 0);
        if (!add_run(runs, (struct hs_range){start, start + page_size}, flags))
            return false;
    }
    return true;
}

bool hs_pagemap_read(int pagemap, struct hs_range range, hs_page_runs *runs)
{
    uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    while (range.start < range.end) {
        uint64_t entries[ENTRIES_AT_ONCE];
        size_t wanted = HS_MIN((range.end - range.start) / page_size, HS_COUNT(entries));
        ssize_t length = pread(pagemap, entries, wanted * sizeof(*entries),
                               (off_t)(range.start / page_size * sizeof(*entries)));
        size_t count = length > 0 ? (size_t)length / sizeof(*entries) : 0;
        if (!count || !hs_pagemap_parse(entries, count, range.start, page_size, runs))
            return false;
        range.start += count * page_size;
    }
    return true;
}

static unsigned flags_of(uint64_t categories)
{
    return (categories & CATEGORY_PRESENT ? HS_PAGE_PRESENT : HS_PAGE_SWAPPED) |
           (categories & CATEGORY_FILE ? HS_PAGE_FILE : 0) | (categories & CATEGORY_ZERO ? HS_PAGE_ZERO : 0);
}

static bool scan_by_reading(int pagemap, struct hs_range range, hs_page_runs *runs)
{
    HS_AUTO_VEC hs_page_runs read = {0};
    bool whole = hs_pagemap_read(pagemap, range, &read);
    hs_vec_each (run, &read) {
        bool is_shared = (run->flags & (HS_PAGE_PRESENT | HS_PAGE_EXCLUSIVE)) == HS_PAGE_PRESENT;
        whole &= add_run(runs, run->range, run->flags | (is_shared ? HS_PAGE_MAYBE_ZERO : 0));
    }
    return whole;
}

bool hs_pagemap_scan(int pagemap, struct hs_range range, bool tell_files, hs_page_runs *runs)
{
    for (uint64_t left_out = CATEGORY_GUARD; range.start < range.end;) {
        struct scan_region regions[REGIONS_AT_ONCE];
        struct scan_request request = {
            .size = sizeof(request),
            .start = range.start,
            .end = range.end,
            .regions = (uintptr_t)regions,
            .region_capacity = HS_COUNT(regions),
            .inverted = left_out,
            .all_of = left_out,
            .any_of = CATEGORY_PRESENT | CATEGORY_SWAPPED,
            .reported =
                CATEGORY_PRESENT | CATEGORY_SWAPPED | CATEGORY_ZERO | (tell_files ? CATEGORY_FILE : 0),
        };
        int count = ioctl(pagemap, SCAN_PAGES, &request);
        if (count < 0 && errno == EINVAL && left_out) {
            left_out = 0;
            continue;
        }
        if (count < 0 || request.walk_end <= range.start)
            return scan_by_reading(pagemap, range, runs);
        if (!count)
            return is_alive(pagemap);
        for (const struct scan_region *region = regions; region < regions + count; region++)
            if (!add_run(runs, (struct hs_range){region->start, region->end}, flags_of(region->categories)))
                return false;
        range.start = HS_MAX(request.walk_end, regions[count - 1].end);
    }
    return true;
}
