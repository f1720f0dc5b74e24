/* Steps through the pages in which an allocator may keep a header: private, writable, and of no file. */
#pragma once

#include "target/target.h"

struct hs_anonymous_pages {
    const hs_mappings *mappings;
    const hs_ranges *present; /* ordered: the pages that hold anything; empty if any may */
    hs_addr page;             /* the current one */
    struct hs_range run;      /* the adjacent mappings around it: the kernel splits and merges them at will */
    size_t next_mapping, next_present;
    uint64_t visited;
};

/* Moves to the first such page at or after `address`, passing over those known to hold nothing. */
bool hs_anonymous_seek(struct hs_anonymous_pages *pages, hs_addr address);
