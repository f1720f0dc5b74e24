#include "allocator/spans/search.h"

#include "allocator/anonymous.h"
#include "allocator/spans/jemalloc.h"
#include "allocator/spans/mimalloc.h"
#include "allocator/spans/tcmalloc.h"

/* The least alignment of any heap, and the alignment from which a quick search probes every address too. */
#define LEAST_ALIGNMENT (64 * HS_KIB)
#define QUICK_ALIGNMENT (2 * HS_MIB)

static const struct hs_span_reader *const READERS[HS_SPAN_READERS] = {
    &hs_jemalloc_reader,
    &hs_mimalloc_2_reader,
    &hs_mimalloc_3_reader,
    &hs_tcmalloc_reader,
};

static hs_addr probe(struct hs_span_searches *searches, hs_addr address)
{
    hs_vec_each (search, searches) {
        const struct hs_span_reader *reader = search->reader;
        hs_addr end = reader->probe && address % reader->alignment == 0 ? reader->probe(search, address) : 0;
        if (end)
            return end;
    }
    return 0;
}

/* The next address after `page` at which a mapping or a run of written pages starts, or that is well aligned.
 */
static hs_addr next_likely(const struct hs_heap_view *view, hs_addr page)
{
    hs_addr next = hs_align_up(page + 1, QUICK_ALIGNMENT);
    const struct hs_mapping *mapping = hs_mapping_at(view->mappings, page);
    const hs_ranges *written = view->written;
    size_t run = hs_range_search(written->items, written->count, sizeof(*written->items), 0, page);
    if (mapping)
        next = HS_MIN(next, mapping->range.end);
    return run < written->count ? HS_MIN(next, written->items[run].end) : next;
}

void hs_span_searches_init(struct hs_span_searches *searches, const struct hs_heap_view *view,
                           const struct hs_allocator *malloc, const struct hs_block_list *known)
{
    *searches = (struct hs_span_searches){.count = HS_SPAN_READERS};
    for (size_t index = 0; index < HS_SPAN_READERS; index++) {
        const struct hs_span_reader *reader = READERS[index];
        searches->items[index] = (struct hs_span_search){.view = view, .reader = reader};
        if (reader->follow_tables && malloc->tables && strcmp(malloc->name, reader->name) == 0)
            reader->follow_tables(&searches->items[index], malloc->tables);
    }
    struct hs_anonymous_pages pages = {.mappings = view->mappings, .present = view->written};
    size_t block = 0;
    for (hs_addr next = 0; hs_anonymous_seek(&pages, next);) {
        block = known ? hs_block_find(known, pages.page, block) : HS_NO_BLOCK;
        hs_addr end = block != HS_NO_BLOCK ? hs_block_range(known, block).end : probe(searches, pages.page);
        next = known              ? hs_align_up(HS_MAX(end, pages.page + 1), LEAST_ALIGNMENT)
               : end > pages.page ? end
                                  : next_likely(view, pages.page);
    }
}

void hs_span_searches_deinit(struct hs_span_searches *searches)
{
    hs_vec_each (search, searches)
        hs_span_search_deinit(search);
}
