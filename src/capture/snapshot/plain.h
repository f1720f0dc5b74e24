/*
 * Large blocks without pointers, such as images and bytes objects, need no copy. They are picked while the
 * process runs, and checked again in the pause. The pages at both ends are always copied. If a wrong pick
 * leaves out something that a walker needs, the read fails and the report says so.
 */
#pragma once

#include "allocator/allocator.h"
#include "target/live/remote.h"

struct hs_plain_search {
    const struct hs_remote *remote;
    const struct hs_allocators *allocators;
    const hs_mappings *mappings;
    const hs_ranges *written; /* ordered: reading any other page could make it resident */
    uint64_t page_size;
};

/* Narrows any list of blocks to those that are large, plain and outside the ordered set `payloads`. */
void hs_plain_blocks_pick(const struct hs_plain_search *search, const hs_ranges *payloads, hs_ranges *blocks);
/*
 * Narrows picked blocks to those that are still there and still plain. `live` lists the blocks of the
 * allocators that have no headers, and gets sorted.
 */
void hs_plain_blocks_confirm(const struct hs_plain_search *search, hs_ranges *live, hs_ranges *blocks);
/* Adds the pages that can be left out to the ordered set `pages`. */
void hs_plain_blocks_pages(const hs_ranges *blocks, uint64_t page_size, hs_ranges *pages);
