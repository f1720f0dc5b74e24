/*
 * Finds the heaps of the allocators that use spans (span.h). A new one is listed in search.c.
 *
 * An allocator that a library bundles has no symbols, and a dump may lack the library's data. So heaps are
 * recognised by their own headers, at aligned addresses of anonymous memory.
 */
#pragma once

#include "allocator/spans/span.h"

enum {
    HS_SPAN_READERS = 4
};

struct hs_span_searches {
    struct hs_span_search items[HS_SPAN_READERS];
    size_t count;
};

/*
 * Runs every reader. With `known`, the blocks of other allocators, it probes every place outside those. With
 * none it probes only the likely places, which is quick enough for a pause.
 */
void hs_span_searches_init(struct hs_span_searches *searches, const struct hs_heap_view *view,
                           const struct hs_allocator *malloc, const struct hs_block_list *known);
void hs_span_searches_deinit(struct hs_span_searches *searches);
