/*
 * Every block of every allocator that can be read: which one an address is in, its extent, and whether it is
 * free. Blocks are numbered from 0 in address order, so a caller can keep an array with an item for each, and
 * visits them by counting up to hs_block_count. A stretch between heaps is a block too, in the state GAP.
 *
 * What does not add up is left as a gap, with a warning on the target. Once made, a list is only read, so
 * any number of threads may ask it. CPython's pools of small objects lie in the gaps: see pymalloc.h.
 */
#pragma once

#include "allocator/allocator.h"
#include "base/map.h"

enum hs_block_state {
    HS_BLOCK_GAP,          /* no allocator's, or not understood */
    HS_BLOCK_LIVE,         /* allocated */
    HS_BLOCK_LIVE_MAPPED,  /* allocated, with a mapping of its own */
    HS_BLOCK_METADATA,     /* the allocator's own records and padding */
    HS_BLOCK_FREE,         /* free, like all that follow; in one of glibc's bins */
    HS_BLOCK_FREE_FAST,    /* in one of glibc's fastbins */
    HS_BLOCK_FREE_CACHED,  /* in a thread's cache */
    HS_BLOCK_FREE_TOP,     /* at the growing end of a heap */
    HS_BLOCK_FREE_IN_SLAB, /* among the live blocks of one size */
    HS_BLOCK_FREE_PAGES,   /* whole pages that the allocator keeps for later */
    HS_BLOCK_STATE_COUNT,
};

/* An entry holds a block's start, its allocator's index, and its state in the lowest byte. */
enum {
    HS_ENTRY_START_SHIFT = 16,
    HS_ENTRY_ALLOCATOR_SHIFT = 8,
};

struct hs_block_list {
    struct hs_allocators allocators; /* those of hs_allocators_of, and those that the walk found */
    HS_VEC(uint64_t) entries;        /* sorted; a block ends where the next starts, and the last is a gap */
    hs_warnings *warnings;           /* where the walk tells of what it had to leave out */
    bool is_partial;                 /* an allocator, or a part of its heap, could not be read */
    /* For each stretch of addresses in which blocks start: where its pages' first blocks are in
     * `page_blocks`. */
    struct hs_map stretches;
    HS_VEC(uint32_t) page_blocks;
};

#define HS_NO_BLOCK SIZE_MAX

/* Walks the heaps of all of the target's allocators. */
void hs_block_list_init(struct hs_block_list *list, struct hs_target *target, hs_warnings *warnings);
void hs_block_list_deinit(struct hs_block_list *list);

/* The block that `address` lies in, or HS_NO_BLOCK, as in a gap. It is quickest when `near` is close by. */
size_t hs_block_find(const struct hs_block_list *list, hs_addr address, size_t near);

static inline size_t hs_block_count(const struct hs_block_list *list)
{
    return list->entries.count ? list->entries.count - 1 : 0;
}

static inline enum hs_block_state hs_block_state(const struct hs_block_list *list, size_t block)
{
    return (enum hs_block_state)(uint8_t)list->entries.items[block];
}

static inline bool hs_block_is_live(const struct hs_block_list *list, size_t block)
{
    return hs_block_state(list, block) == HS_BLOCK_LIVE ||
           hs_block_state(list, block) == HS_BLOCK_LIVE_MAPPED;
}

static inline bool hs_block_is_free(const struct hs_block_list *list, size_t block)
{
    return hs_block_state(list, block) >= HS_BLOCK_FREE;
}

/* For any block but a gap. */
static inline const struct hs_allocator *hs_block_allocator(const struct hs_block_list *list, size_t block)
{
    return &list->allocators.items[(uint8_t)(list->entries.items[block] >> HS_ENTRY_ALLOCATOR_SHIFT)];
}

/* All that the block takes, with any header. */
static inline struct hs_range hs_block_range(const struct hs_block_list *list, size_t block)
{
    return (struct hs_range){list->entries.items[block] >> HS_ENTRY_START_SHIFT,
                             list->entries.items[block + 1] >> HS_ENTRY_START_SHIFT};
}

/*
 * Of a live block, what its owner may use: the start is what malloc returned, though an aligned allocation
 * may begin further in. Of a free block, the part that holds nothing at all.
 */
struct hs_range hs_block_data(const struct hs_block_list *list, size_t block);

/* The rest is for the readers, each of which fills a list of its own. */

/* Adds a block after the last. One that is out of order, empty or out of bounds is dropped. */
static inline void hs_block_append_tagged(struct hs_block_list *list, struct hs_range range, uint16_t tags)
{
    __typeof__(list->entries) *entries = &list->entries;
    hs_addr reached = entries->count ? *hs_vec_last(entries) >> HS_ENTRY_START_SHIFT : 0;
    if (range.start < reached || range.end <= range.start || range.end >= HS_ADDRESS_LIMIT ||
        !hs_vec_reserve(entries, entries->count + 2))
        return;
    entries->count -= entries->count && range.start == reached;
    entries->items[entries->count++] = range.start << HS_ENTRY_START_SHIFT | tags;
    entries->items[entries->count++] = range.end << HS_ENTRY_START_SHIFT | HS_BLOCK_GAP;
}

static inline void hs_block_append(struct hs_block_list *list, struct hs_range range,
                                   enum hs_block_state state)
{
    hs_block_append_tagged(list, range, (uint16_t)state);
}

/* Makes hs_block_find quick for any address. No block may be added afterwards. */
void hs_block_list_index(struct hs_block_list *list);

static inline void hs_block_set_state(struct hs_block_list *list, size_t block, enum hs_block_state state)
{
    list->entries.items[block] = (list->entries.items[block] & ~(uint64_t)UINT8_MAX) | state;
}
