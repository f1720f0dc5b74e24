#include "analysis/breakdown/unclaimed.h"

#include "base/ranges.h"
#include "target/target.h"

enum {
    UNIT_BYTES = 16,
    WORD_BITS = 64,
    LEAF_PAGES = 1024,
    /* A leaf's entries: nothing left, all left, or else SPLIT plus an index into split_pages. */
    GONE = 0,
    WHOLE = 1,
    SPLIT = 2,
};
#define LEAF_BYTES (LEAF_PAGES * HS_GRANULE)
/* This limit bounds the work that a corrupt dump can ask for. */
#define MOST_LEAVES (2 * HS_MOST_RESIDENT_BYTES / LEAF_BYTES)

struct hs_page_units {
    uint64_t taken[HS_GRANULE / UNIT_BYTES / WORD_BITS];
};

static const uint32_t ALL_GONE[LEAF_PAGES];

static size_t first_resident(const hs_ranges *resident, hs_addr address)
{
    return hs_range_search(resident->items, resident->count, sizeof(struct hs_range), 0, address);
}

static uint32_t *make_leaf(struct hs_unclaimed *unclaimed, hs_addr start)
{
    const hs_ranges *resident = unclaimed->resident;
    struct hs_range span = {start, start + LEAF_BYTES};
    size_t index = first_resident(resident, start);
    if (index == resident->count || resident->items[index].start >= span.end ||
        unclaimed->leaves.count >= MOST_LEAVES)
        return NULL;
    uint32_t *leaf = hs_arena_alloc(&unclaimed->tables, LEAF_PAGES, sizeof(*leaf));
    if (!leaf || !hs_map_set(&unclaimed->leaves, start / LEAF_BYTES, (uintptr_t)leaf))
        return NULL;
    for (; index < resident->count && resident->items[index].start < span.end; index++) {
        struct hs_range common = hs_range_common(span, resident->items[index]);
        for (hs_addr page = common.start; page < common.end; page += HS_GRANULE)
            leaf[page / HS_GRANULE % LEAF_PAGES] = WHOLE;
    }
    return leaf;
}

/* NULL where nothing is resident. */
static inline uint32_t *leaf_at(struct hs_unclaimed *unclaimed, hs_addr address)
{
    uint64_t key = address / LEAF_BYTES;
    if (!HS_LIKELY(unclaimed->recent_leaf && key == unclaimed->recent_key)) {
        const uint64_t *known = hs_map_find(&unclaimed->leaves, key);
        unclaimed->recent_key = key;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the map's values are these pointers */
        unclaimed->recent_leaf =
            known ? (uint32_t *)(uintptr_t)*known : make_leaf(unclaimed, key * LEAF_BYTES);
    }
    return unclaimed->recent_leaf;
}

static uint64_t take_units(struct hs_unclaimed *unclaimed, uint32_t *entry, uint64_t first, uint64_t end)
{
    if (*entry == WHOLE) {
        if (!hs_vec_push(&unclaimed->split_pages, (struct hs_page_units){0}))
            return 0;
        *entry = (uint32_t)(SPLIT + unclaimed->split_pages.count - 1);
    }
    uint64_t *taken = unclaimed->split_pages.items[*entry - SPLIT].taken;
    uint64_t units = 0;
    while (first < end) {
        uint64_t count = HS_MIN(end - first, WORD_BITS - first % WORD_BITS);
        uint64_t mask = UINT64_MAX >> (WORD_BITS - count) << first % WORD_BITS;
        uint64_t *word = &taken[first / WORD_BITS];
        units += *word & mask ? (uint64_t)__builtin_popcountll(mask & ~*word) : count;
        *word |= mask;
        first += count;
    }
    return units * UNIT_BYTES;
}

/* A stretch that is first met whole needs no table of its own, so terabytes cost little. Gives its bytes. */
static uint64_t take_fresh_leaf(struct hs_unclaimed *unclaimed, hs_addr start)
{
    uint64_t key = start / LEAF_BYTES;
    if (hs_map_find(&unclaimed->leaves, key) || unclaimed->leaves.count >= MOST_LEAVES)
        return 0;
    uint64_t bytes = hs_ranges_overlap(unclaimed->resident, (struct hs_range){start, start + LEAF_BYTES});
    return bytes && hs_map_set(&unclaimed->leaves, key, (uintptr_t)ALL_GONE) ? bytes : 0;
}

uint64_t hs_unclaimed_take(struct hs_unclaimed *unclaimed, struct hs_range range)
{
    uint64_t bytes = 0;
    hs_addr end = hs_align_up(HS_MIN(range.end, HS_ADDRESS_LIMIT), UNIT_BYTES);
    for (hs_addr at = hs_align_down(range.start, UNIT_BYTES); at < end;) {
        if (at % LEAF_BYTES == 0 && end - at >= LEAF_BYTES)
            bytes += take_fresh_leaf(unclaimed, at);
        uint32_t *leaf = leaf_at(unclaimed, at);
        if (leaf == ALL_GONE) {
            at = hs_align_down(at, LEAF_BYTES) + LEAF_BYTES;
            continue;
        }
        if (!leaf) {
            size_t next = first_resident(unclaimed->resident, at);
            if (next == unclaimed->resident->count || unclaimed->resident->items[next].start <= at)
                break;
            at = hs_align_up(HS_MIN(unclaimed->resident->items[next].start, end), UNIT_BYTES);
            continue;
        }
        hs_addr page = hs_align_down(at, HS_GRANULE);
        hs_addr stop = HS_MIN(end, page + HS_GRANULE);
        uint32_t *entry = &leaf[page / HS_GRANULE % LEAF_PAGES];
        if (*entry == WHOLE && stop - at == HS_GRANULE) {
            *entry = GONE;
            bytes += HS_GRANULE;
        } else if (*entry != GONE) {
            bytes += take_units(unclaimed, entry, (at - page) / UNIT_BYTES, (stop - page) / UNIT_BYTES);
        }
        at = stop;
    }
    return bytes;
}

bool hs_unclaimed_near(struct hs_unclaimed *unclaimed, hs_addr address)
{
    const uint32_t *leaf = leaf_at(unclaimed, address);
    return leaf && leaf[address / HS_GRANULE % LEAF_PAGES] != GONE;
}

void hs_unclaimed_deinit(struct hs_unclaimed *unclaimed)
{
    hs_map_deinit(&unclaimed->leaves);
    hs_vec_deinit(&unclaimed->split_pages);
    hs_arena_deinit(&unclaimed->tables);
}
