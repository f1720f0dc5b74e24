/*
 * The pages of an unrelated library's data (unrelated.h) that a capture still needs: those that point into
 * the heap. Without them, the native blocks that the library keeps would seem lost. The rest is nearly all of
 * it.
 */
#pragma once

#include "target/live/remote.h"
#include "target/target.h"

/* Appends the memory that allocators may use: anonymous, writable, and no library's. */
void hs_heap_ranges(const struct hs_target *target, const hs_mappings *mappings, hs_ranges *heap);
/* Whether some word of the HS_GRANULE bytes could be a pointer into the ordered set `heap`. */
bool hs_granule_points_into(const uint8_t *bytes, const hs_ranges *heap);
/* Narrows an ordered set of a running process's pages to those that point into `heap`, or cannot be read. */
void hs_keep_pages_pointing_into(const struct hs_remote *remote, uint64_t page_size, const hs_ranges *heap,
                                 hs_ranges *pages);
