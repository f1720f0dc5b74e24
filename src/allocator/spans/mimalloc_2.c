/* A segment starts with a header and an array of slices. The first slice of each page describes that page. */
#include "allocator/spans/mimalloc.h"

#define SEGMENT_BYTES (32 * HS_MIB)

enum {
    WORD = sizeof(uint64_t),
    /* The header's last fields, whose place differs between versions, are searched for here. */
    FIRST_TAIL_OFFSET = 128,
    LAST_TAIL_OFFSET = 512,
    MOST_ENTRIES = 1024, /* up to 2.0.7, whose segments are twice as large */
    MOST_INFO_SLICES = 4,
    LARGEST_SLICE_ENTRY = 96,
    LIST_FLAGS = 3,
    /* The size that a slice's entry gives while the slice changes hands. */
    CHANGING_SIZE = 1,
};
#define CAPPED_BLOCK_SIZE (2 * HS_GIB)

struct header_tail {
    uint64_t slices, info_slices;
    uint32_t is_huge, padding;
    uint64_t entries, thread; /* swapped up to 2.0.7 */
};

/* What every version has at the start of a slice's entry. */
struct slice_head {
    uint32_t count, offset;
    uint16_t flags, capacity, reserved, more_flags;
    hs_addr free;
};

/* Where a page's first block lies. */
enum start_rule {
    START_IS_STORED,
    START_BY_BLOCK_SIZE,
    START_AT_384,
    START_AT_128,
};

static const struct layout {
    uint32_t entry_bytes;
    enum start_rule start_rule;
} LAYOUTS[] = {
    {96, START_IS_STORED},     /* from 2.1.4 */
    {80, START_BY_BLOCK_SIZE}, /* 2.1.2, and CPython */
    {96, START_BY_BLOCK_SIZE}, /* free-threaded CPython */
    {80, START_AT_384},        /* 2.0.9 */
    {80, START_AT_128},        /* 2.0.6 */
};

struct stored_start_fields {
    hs_addr local_free;
    uint16_t used, flags[3];
    uint64_t block_size;
    hs_addr start, remote_free, heap;
};

struct computed_start_fields {
    uint32_t used, block_size;
    hs_addr local_free, remote_free, heap;
};

struct segment {
    hs_addr start, entries_start;
    struct header_tail tail;
};

static bool read_header(struct hs_memory *memory, hs_addr address, struct segment *segment)
{
    const uint8_t *bytes = hs_memory_at(memory, address);
    for (size_t offset = FIRST_TAIL_OFFSET; bytes && offset <= LAST_TAIL_OFFSET; offset += WORD) {
        struct header_tail tail;
        struct slice_head first;
        memcpy(&tail, bytes + offset, sizeof(tail));
        memcpy(&first, bytes + offset + sizeof(tail), sizeof(first));
        if (tail.entries > MOST_ENTRIES || !tail.entries)
            tail.entries = tail.thread;
        bool is_full = tail.entries == MOST_ENTRIES || tail.entries == SEGMENT_BYTES / HS_MIMALLOC_SLICE;
        bool has_size = tail.is_huge ? tail.entries == tail.slices || (is_full && tail.slices > tail.entries)
                                     : is_full && tail.slices == tail.entries;
        if (has_size && tail.is_huge <= 1 && tail.entries <= MOST_ENTRIES && tail.slices <= UINT32_MAX &&
            tail.info_slices && tail.info_slices <= MOST_INFO_SLICES && tail.info_slices < tail.entries &&
            first.count == tail.info_slices && !first.offset) {
            *segment = (struct segment){address, address + offset + sizeof(tail), tail};
            return true;
        }
    }
    return false;
}

bool hs_is_in_mimalloc_segment(struct hs_memory *memory, hs_addr address)
{
    struct segment segment;
    return read_header(memory, address - address % SEGMENT_BYTES, &segment);
}

static uint64_t start_offset(enum start_rule rule, uint64_t block_size)
{
    if (rule == START_BY_BLOCK_SIZE)
        return block_size <= 64 ? 3 * block_size : block_size <= 512 ? block_size : 0;
    return block_size > HS_KIB ? 0 : rule == START_AT_384 ? 384 : 128;
}

/* Fills in the page whose range `page` has, and gives its heap. */
static hs_addr decode_page(const struct layout *layout, const uint8_t *fields, struct hs_span *page)
{
    if (layout->start_rule == START_IS_STORED) {
        struct stored_start_fields stored;
        memcpy(&stored, fields, sizeof(stored));
        page->used_count = stored.used;
        page->block_size = stored.block_size;
        page->first_block = stored.start;
        page->free_lists[1] = stored.local_free;
        page->remote_free_list = stored.remote_free & ~(hs_addr)LIST_FLAGS;
        return stored.heap;
    }
    struct computed_start_fields computed;
    memcpy(&computed, fields, sizeof(computed));
    page->used_count = computed.used;
    page->block_size =
        computed.block_size == CAPPED_BLOCK_SIZE ? hs_range_size(page->range) : computed.block_size;
    page->first_block = page->range.start + start_offset(layout->start_rule, page->block_size);
    page->free_lists[1] = computed.local_free;
    page->remote_free_list = computed.remote_free & ~(hs_addr)LIST_FLAGS;
    return computed.heap;
}

static bool is_sound_page(const struct hs_span *page, uint64_t reserved)
{
    hs_addr link = page->free_lists[0] ? page->free_lists[0] : page->free_lists[1];
    return hs_range_contains(page->range, page->first_block) && page->block_count <= reserved &&
           reserved == (page->range.end - page->first_block) / page->block_size &&
           (!link || (link - page->first_block) % page->block_size == 0);
}

/* False unless the pages tile the segment, and each has room for just the blocks that it says. */
static bool add_pages(struct hs_span_search *search, const struct segment *segment,
                      const struct layout *layout)
{
    uint64_t index = segment->tail.info_slices;
    hs_addr last_heap = 0;
    while (index < segment->tail.entries) {
        uint8_t scratch[LARGEST_SLICE_ENTRY];
        const uint8_t *entry =
            hs_peek(search->view->memory, segment->entries_start + index * layout->entry_bytes,
                    layout->entry_bytes, scratch);
        struct slice_head head;
        if (!entry || !hs_span_search_step(search))
            return false;
        memcpy(&head, entry, sizeof(head));
        if (!head.count || head.offset)
            return false;
        hs_addr start = segment->start + index * HS_MIMALLOC_SLICE;
        struct hs_span page = {.range = {start, start + head.count * HS_MIMALLOC_SLICE},
                               .state = HS_BLOCK_LIVE,
                               .block_count = head.capacity,
                               .free_lists = {head.free}};
        hs_addr heap = decode_page(layout, entry + sizeof(head), &page);
        index += head.count;
        if (!page.block_size) {
            /* A freed huge segment keeps its header, while new segments may take all but its first part. */
            if (segment->tail.is_huge)
                page.range.end = HS_MIN(page.range.end, segment->start + SEGMENT_BYTES);
            hs_span_add_plain(search, page.range, HS_BLOCK_FREE_PAGES);
        } else if (page.block_size != CHANGING_SIZE && head.reserved) {
            if (!is_sound_page(&page, head.reserved))
                return false;
            hs_span_add(search, &page);
            if (heap != last_heap && hs_vec_push(&search->caches, heap))
                hs_vec_push(&search->globals, last_heap = heap);
        }
    }
    return index == segment->tail.slices;
}

/* A wrong layout can tile a segment that has one page, by reading that page as free. So the most used wins.
 */
static const struct layout *choose_layout(struct hs_span_search *search, const struct segment *segment)
{
    const struct layout *best = NULL;
    size_t most_used = 0;
    for (const struct layout *layout = LAYOUTS; layout < LAYOUTS + HS_COUNT(LAYOUTS); layout++) {
        HS_CLEANUP(hs_span_search_deinit)
        struct hs_span_search trial = {.view = search->view, .steps = search->steps};
        bool fits = add_pages(&trial, segment, layout) && !trial.lost_bytes;
        size_t used = 0;
        hs_vec_each (span, &trial.spans)
            used += span->state == HS_BLOCK_LIVE;
        search->steps = trial.steps;
        if (fits && (!best || used > most_used)) {
            best = layout;
            most_used = used;
        }
    }
    /* The header's count of pages in use lies two words before the tail, or four from 2.1.8. */
    uint64_t counts[4];
    hs_addr tail = segment->entries_start - sizeof(segment->tail);
    if (!best || !hs_read(search->view->memory, tail - sizeof(counts), counts, sizeof(counts)))
        return NULL;
    uint64_t used = counts[2] && counts[2] <= MOST_ENTRIES ? counts[2] : counts[0];
    return most_used || !used || used > MOST_ENTRIES ? best : NULL;
}

static hs_addr probe(struct hs_span_search *search, hs_addr address)
{
    struct segment segment;
    if (!read_header(search->view->memory, address, &segment))
        return 0;
    const struct layout *layout = choose_layout(search, &segment);
    if (!layout) {
        search->lost_bytes += segment.tail.slices * HS_MIMALLOC_SLICE;
        return address + SEGMENT_BYTES;
    }
    hs_addr first_page = address + segment.tail.info_slices * HS_MIMALLOC_SLICE;
    hs_span_add_plain(search, (struct hs_range){address, first_page}, HS_BLOCK_METADATA);
    add_pages(search, &segment, layout);
    return search->spans.count ? HS_MAX(hs_vec_last(&search->spans)->range.end, first_page) : first_page;
}

/* A block that another thread frees into a full page waits in a list of the page's heap. */
static bool mark_cached(struct hs_span_search *search, struct hs_block_list *list)
{
    static const uint64_t LIST_OFFSETS[] = {8 /* from 2.1.4 */, 2840};
    hs_vec_each (heap, &search->caches)
        for (size_t index = 0; *heap && index < HS_COUNT(LIST_OFFSETS); index++) {
            /* The other offset holds a pointer to a page's description or a size, and never to a block. */
            hs_addr first = 0;
            if (hs_read_u64(search->view->memory, *heap + LIST_OFFSETS[index], &first))
                hs_span_mark_cached_list(list, search->view->memory, first, 0, 0);
        }
    return true;
}

const struct hs_span_reader hs_mimalloc_2_reader = {
    .name = "mimalloc", .probe = probe, .alignment = SEGMENT_BYTES, .mark_cached = mark_cached};
