#include "allocator/spans/span.h"

enum {
    /* mimalloc and tcmalloc count a slab's blocks in 16 bits, and jemalloc's slabs have fewer. */
    MOST_BLOCKS = UINT16_MAX,
    WORD_BITS = 64,
    LINK_BYTES = sizeof(hs_addr),
};

struct free_set {
    uint64_t bits[MOST_BLOCKS / WORD_BITS + 1];
    uint32_t count;
};

void hs_span_search_deinit(struct hs_span_search *search)
{
    hs_vec_deinit(&search->spans);
    hs_vec_deinit(&search->caches);
    hs_vec_deinit(&search->globals);
}

void hs_span_add(struct hs_span_search *search, const struct hs_span *span)
{
    struct hs_range range = span->range;
    if (range.start >= range.end || range.end >= HS_ADDRESS_LIMIT)
        return;
    bool fits =
        span->state != HS_BLOCK_LIVE ||
        (hs_range_contains(range, span->first_block) && span->block_size >= LINK_BYTES &&
         span->block_count <= HS_MIN((range.end - span->first_block) / span->block_size, MOST_BLOCKS) &&
         span->used_count <= span->block_count);
    if (fits)
        hs_vec_push(&search->spans, *span);
    else
        search->lost_bytes += hs_range_size(range);
}

void hs_span_add_plain(struct hs_span_search *search, struct hs_range range, enum hs_block_state state)
{
    hs_span_add(search, &(struct hs_span){.range = range, .state = state});
}

static bool is_free(const struct free_set *set, uint64_t index)
{
    return set->bits[index / WORD_BITS] >> index % WORD_BITS & 1;
}

static bool add_list(struct free_set *set, struct hs_memory *memory, const struct hs_span *span, hs_addr link)
{
    while (link) {
        uint64_t offset = link - span->first_block;
        uint64_t index = offset / span->block_size;
        if (offset % span->block_size || index >= span->block_count || is_free(set, index) ||
            !hs_read_u64(memory, link, &link))
            return false;
        set->bits[index / WORD_BITS] |= UINT64_C(1) << index % WORD_BITS;
        set->count++;
    }
    return true;
}

/* False unless the free blocks agree with the allocator's own count. */
static bool find_free(struct free_set *set, struct hs_memory *memory, const struct hs_span *span)
{
    size_t words = hs_align_up(span->block_count, WORD_BITS) / WORD_BITS;
    memset(set->bits, 0, words * sizeof(*set->bits));
    set->count = 0;
    if (span->free_bitmap && !hs_read(memory, span->free_bitmap, set->bits, words * sizeof(*set->bits)))
        return false;
    for (uint32_t index = 0; span->free_bitmap && index < span->block_count; index++)
        set->count += is_free(set, index);
    if (!add_list(set, memory, span, span->free_lists[0]) ||
        !add_list(set, memory, span, span->free_lists[1]))
        return false;
    /* A thread may have been paused between taking or returning a block and counting it. */
    return llabs((int64_t)set->count + span->used_count - span->block_count) <= 1 &&
           add_list(set, memory, span, span->remote_free_list);
}

static struct hs_range blocks_of(const struct hs_span *span, uint64_t first, uint64_t end)
{
    return (struct hs_range){span->first_block + first * span->block_size,
                             span->first_block + end * span->block_size};
}

static void list_slab(const struct hs_span *span, const struct free_set *set, struct hs_block_list *list)
{
    if (set->count == span->block_count) {
        hs_block_append(list, span->range, HS_BLOCK_FREE_PAGES);
        return;
    }
    hs_block_append(list, (struct hs_range){span->range.start, span->first_block}, HS_BLOCK_METADATA);
    for (uint32_t index = 0, end = 0; index < span->block_count; index = end) {
        for (end = index + 1; is_free(set, index) && end < span->block_count && is_free(set, end);)
            end++;
        hs_block_append(list, blocks_of(span, index, end),
                        is_free(set, index) ? HS_BLOCK_FREE_IN_SLAB : HS_BLOCK_LIVE);
    }
    struct hs_range rest = {blocks_of(span, 0, span->block_count).end, span->range.end};
    hs_block_append(list, rest,
                    hs_range_size(rest) < span->block_size ? HS_BLOCK_METADATA : HS_BLOCK_FREE_IN_SLAB);
}

static int compare_spans(const void *left, const void *right)
{
    const struct hs_span *a = left;
    const struct hs_span *b = right;
    return a->range.start != b->range.start ? HS_ORDER(a->range.start, b->range.start)
                                            : HS_ORDER(a->range.end, b->range.end);
}

/* Sorts the spans, and keeps one of each that was met twice. Spans that overlap cannot both be right: both
 * go. */
static void order_spans(struct hs_span_search *search)
{
    hs_vec_sort(&search->spans, compare_spans);
    size_t kept = 0;
    struct hs_span previous = {0};
    hs_addr reached = 0;
    hs_vec_each (span, &search->spans) {
        if (!compare_spans(span, &previous) && span->state == previous.state)
            continue;
        previous = *span;
        if (span->range.start >= reached) {
            search->spans.items[kept++] = previous;
        } else {
            search->lost_bytes += hs_range_size(span->range);
            if (kept && search->spans.items[kept - 1].range.end > span->range.start)
                search->lost_bytes += hs_range_size(search->spans.items[--kept].range);
        }
        reached = HS_MAX(reached, previous.range.end);
    }
    search->spans.count = kept;
}

void hs_spans_list_blocks(struct hs_span_search *search, uint64_t most_blocks, struct hs_block_list *list)
{
    struct free_set set;
    uint64_t blocks = 0;
    order_spans(search);
    hs_vec_each (span, &search->spans) {
        blocks += span->block_count;
        if (span->state != HS_BLOCK_LIVE)
            hs_block_append(list, span->range, span->state);
        else if (blocks <= most_blocks && find_free(&set, search->view->memory, span))
            list_slab(span, &set, list);
        else
            search->lost_bytes += hs_range_size(span->range);
    }
}

void hs_spans_free_ranges(struct hs_span_search *search, uint64_t smallest, hs_ranges *ranges,
                          hs_ranges *live)
{
    struct free_set set;
    order_spans(search);
    hs_vec_each (span, &search->spans) {
        if (span->state == HS_BLOCK_FREE_PAGES && hs_range_size(span->range) >= smallest)
            hs_vec_push(ranges, span->range);
        if (span->state != HS_BLOCK_LIVE || span->block_size < smallest ||
            !find_free(&set, search->view->memory, span))
            continue;
        /* A block's link stays, so that the lists can be followed again in the copy. */
        for (uint32_t index = 0; index < span->block_count && hs_span_search_step(search); index++) {
            struct hs_range block = blocks_of(span, index, index + 1);
            if (is_free(&set, index))
                hs_vec_push(ranges, (struct hs_range){block.start + LINK_BYTES, block.end});
            else if (live)
                hs_vec_push(live, block);
        }
    }
}

bool hs_span_mark_cached(struct hs_block_list *list, hs_addr address, uint64_t size)
{
    size_t block = hs_block_find(list, address, HS_NO_BLOCK);
    if (block == HS_NO_BLOCK || hs_block_state(list, block) != HS_BLOCK_LIVE)
        return false;
    struct hs_range range = hs_block_range(list, block);
    if (range.start != address || (size && hs_range_size(range) != size))
        return false;
    hs_block_set_state(list, block, HS_BLOCK_FREE_CACHED);
    return true;
}

/* A marked block is no longer live, so a cycle ends the loop too. */
bool hs_span_mark_cached_list(struct hs_block_list *list, struct hs_memory *memory, hs_addr first,
                              hs_addr last, uint64_t size)
{
    for (hs_addr link = first; link;) {
        if (!hs_span_mark_cached(list, link, size))
            return false;
        if (link == last)
            break;
        if (!hs_read_u64(memory, link, &link))
            return false;
    }
    return true;
}
