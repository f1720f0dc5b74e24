/*
 * The addresses at which known allocations start, as a bit for each 16 bytes. It also knows where pymalloc's
 * pools are. A walk marks most small objects here, in place of listing them.
 */
#pragma once

#include "allocator/pymalloc.h"
#include "target/address_table.h"

enum {
    HS_START_UNIT = 16,
    HS_START_WORD_BITS = 64,
};

struct hs_starts_leaf {
    bool is_pool[HS_LEAF_SPAN / HS_GRANULE];
    _Atomic uint64_t bits[HS_LEAF_SPAN / HS_START_UNIT / HS_START_WORD_BITS];
    _Atomic uint64_t
        folded[HS_LEAF_SPAN / HS_START_UNIT / HS_START_WORD_BITS]; /* the containers that got no node */
};

/* A zeroed one is empty. */
struct hs_starts {
    struct hs_address_table table;
};

void hs_starts_add_pools(struct hs_starts *starts, const hs_pools *pools);
/* The leaf for `address`, added if new; NULL when out of memory. No other thread may be using `starts`. */
struct hs_starts_leaf *hs_starts_make_leaf(struct hs_starts *starts, hs_addr address);
void hs_starts_deinit(struct hs_starts *starts);

static inline size_t hs_starts_word(hs_addr address)
{
    return address % HS_LEAF_SPAN / HS_START_UNIT / HS_START_WORD_BITS;
}

static inline uint64_t hs_starts_bit(hs_addr address)
{
    return UINT64_C(1) << address / HS_START_UNIT % HS_START_WORD_BITS;
}

/* Marks `address` from the only thread that is using `starts`. */
static inline void hs_starts_mark(struct hs_starts *starts, hs_addr address)
{
    struct hs_starts_leaf *leaf = hs_address_table_find(&starts->table, address);
    leaf = HS_LIKELY(leaf) ? leaf : hs_starts_make_leaf(starts, address);
    if (leaf)
        atomic_store_explicit(&leaf->bits[hs_starts_word(address)],
                              leaf->bits[hs_starts_word(address)] | hs_starts_bit(address),
                              memory_order_relaxed);
}

/* The leaf for `address` if that lies in a pool; else NULL. */
static inline struct hs_starts_leaf *hs_starts_pool_leaf(const struct hs_starts *starts, hs_addr address)
{
    struct hs_starts_leaf *leaf = hs_address_table_find(&starts->table, address);
    return leaf && leaf->is_pool[address % HS_LEAF_SPAN / HS_GRANULE] ? leaf : NULL;
}

/* Marks `address` if it lies in a pool. Any number of threads may do so at once. */
static inline bool hs_starts_mark_in_pool(const struct hs_starts *starts, hs_addr address)
{
    struct hs_starts_leaf *leaf = hs_starts_pool_leaf(starts, address);
    if (leaf)
        atomic_fetch_or_explicit(&leaf->bits[hs_starts_word(address)], hs_starts_bit(address),
                                 memory_order_relaxed);
    return leaf;
}

/* The same for the address of a container that is folded into another. */
static inline void hs_starts_mark_folded(const struct hs_starts *starts, hs_addr address)
{
    struct hs_starts_leaf *leaf = hs_starts_pool_leaf(starts, address);
    if (leaf)
        atomic_fetch_or_explicit(&leaf->folded[hs_starts_word(address)], hs_starts_bit(address),
                                 memory_order_relaxed);
}

static inline bool hs_starts_is_folded(const struct hs_starts *starts, hs_addr address)
{
    const struct hs_starts_leaf *leaf = hs_starts_pool_leaf(starts, address);
    return leaf && leaf->folded[hs_starts_word(address)] & hs_starts_bit(address);
}

/* The marks from unit `*unit` to the end of their word or to `end`. It moves `*unit` past them. */
static inline uint64_t hs_starts_next_bits(const struct hs_starts *starts, uint64_t *unit, uint64_t end)
{
    uint64_t first = *unit;
    uint64_t count = HS_MIN(end - first, HS_START_WORD_BITS - first % HS_START_WORD_BITS);
    struct hs_starts_leaf *leaf = hs_address_table_find(&starts->table, first * HS_START_UNIT);
    *unit += count;
    return leaf ? leaf->bits[hs_starts_word(first * HS_START_UNIT)] >> first % HS_START_WORD_BITS
                                                                           << (HS_START_WORD_BITS - count)
                : 0;
}

static inline bool hs_starts_any_in(const struct hs_starts *starts, struct hs_range range)
{
    for (uint64_t unit = range.start / HS_START_UNIT, end = range.end / HS_START_UNIT; unit < end;)
        if (hs_starts_next_bits(starts, &unit, end))
            return true;
    return false;
}

uint64_t hs_starts_count_in(const struct hs_starts *starts, struct hs_range range);
