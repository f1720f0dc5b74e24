/* Which of a process's pages exist, from /proc/PID/pagemap. Asking faults nothing in. Safe from any thread.
 */
#pragma once

#include "base/vec.h"

enum hs_page_flags {
    HS_PAGE_PRESENT = 1 << 0,
    HS_PAGE_SWAPPED = 1 << 1,   /* or on its way between two places in RAM: either way it has content */
    HS_PAGE_FILE = 1 << 2,      /* a file's own page, or shared memory: not a private copy */
    HS_PAGE_ZERO = 1 << 3,      /* the kernel's page of zeros, which is present but not counted as resident */
    HS_PAGE_EXCLUSIVE = 1 << 4, /* no other process maps it */
    HS_PAGE_MAYBE_ZERO = 1 << 5, /* from a scan that cannot tell the page of zeros from a shared one */
};

/* Neighbouring pages with the same flags. Pages that are neither present nor swapped are in no run. */
struct hs_page_run {
    struct hs_range range;
    unsigned flags;
};

typedef HS_VEC(struct hs_page_run) hs_page_runs;

/* The descriptor, or -1 if the file is forbidden or missing, as it is in gVisor. */
int hs_pagemap_open(int64_t pid);

/* Both append the runs in `range`, whose ends are page boundaries, and give false on failure. */

/* Reads eight bytes for each page, so mind huge empty ranges. It never gives HS_PAGE_ZERO. */
bool hs_pagemap_read(int pagemap, struct hs_range range, hs_page_runs *runs);
/*
 * Far quicker from Linux 6.7, and the same as the above before. Rely on no HS_PAGE_EXCLUSIVE, and on
 * HS_PAGE_FILE only with `tell_files`, which is slower.
 */
bool hs_pagemap_scan(int pagemap, struct hs_range range, bool tell_files, hs_page_runs *runs);

/* The parser: `entries` are the file's words for the pages from `start`. False when out of memory. */
bool hs_pagemap_parse(const uint64_t *entries, size_t count, hs_addr start, uint64_t page_size,
                      hs_page_runs *runs);
