/*
 * What jemalloc, tcmalloc and mimalloc have in common. They put no header before a block. They cut their
 * memory into spans, which are runs of pages, and describe each span elsewhere. A span is free, or one large
 * block, or a slab of equal blocks. A reader only lists spans, and this module turns them into blocks.
 */
#pragma once

#include "allocator/blocks.h"

struct hs_span {
    struct hs_range range;
    enum hs_block_state state; /* LIVE if it has blocks; else METADATA or FREE_PAGES */
    uint32_t block_count;      /* those that were ever handed out; the rest of a slab is free */
    uint32_t used_count;       /* as the allocator counts them, which includes those in caches */
    hs_addr first_block;
    uint64_t block_size;
    /* Any of these may be 0. Each block in a list starts with the address of the next. */
    hs_addr free_bitmap;      /* a set bit for each free block */
    hs_addr free_lists[2];    /* blocks that are not in `used_count` */
    hs_addr remote_free_list; /* blocks that other threads have freed, which are still in `used_count` */
};

/* One reader's search of one target. */
struct hs_span_search {
    const struct hs_heap_view *view;
    const struct hs_span_reader *reader;
    const void *tables; /* or NULL */
    HS_VEC(struct hs_span) spans;
    uint64_t lost_bytes;     /* of its heaps, where the descriptions did not add up */
    HS_VEC(hs_addr) caches;  /* where the reader will look for cached blocks */
    HS_VEC(hs_addr) globals; /* pointers that may lead into the allocator's own binary */
    uint64_t steps;          /* see hs_span_search_step */
};

struct hs_span_reader {
    const char *name;
    /* Adds the spans of the heap whose header is at `address`, and gives the heap's end; 0 if there is none.
     */
    hs_addr (*probe)(struct hs_span_search *search, hs_addr address);
    uint64_t alignment; /* of the addresses to probe */
    /* In place of `probe`, for an allocator whose heap is found from tables that detection has found. */
    void (*follow_tables)(struct hs_span_search *search, const void *tables);
    /* Marks the blocks in caches, which their spans count as used. False if some could not be found. */
    bool (*mark_cached)(struct hs_span_search *search, struct hs_block_list *list); /* or NULL */
};

/* Counts a turn of a loop over the target's data. False once there were more than any real heap needs. */
static inline bool hs_span_search_step(struct hs_span_search *search)
{
    return search->steps++ < UINT64_C(1) << 26;
}

void hs_span_search_deinit(struct hs_span_search *search);
/* Adds a span that has no blocks. */
void hs_span_add_plain(struct hs_span_search *search, struct hs_range range, enum hs_block_state state);
/* Adds any span. One whose blocks do not fit in it is counted as lost. */
void hs_span_add(struct hs_span_search *search, const struct hs_span *span);

/* Fills an empty list with the blocks of the spans, up to about `most_blocks`. */
void hs_spans_list_blocks(struct hs_span_search *search, uint64_t most_blocks, struct hs_block_list *list);
/* As hs_allocators_free_ranges: the free spans and the insides of free blocks, and apart the live blocks. */
void hs_spans_free_ranges(struct hs_span_search *search, uint64_t smallest, hs_ranges *ranges,
                          hs_ranges *live);

/* Marks as cached the live block that starts at `address` and has `size` bytes (0 for any). False if none
 * does. */
bool hs_span_mark_cached(struct hs_block_list *list, hs_addr address, uint64_t size);
/* The same for a linked list of blocks, up to its end or to `last`. False if it is broken. */
bool hs_span_mark_cached_list(struct hs_block_list *list, struct hs_memory *memory, hs_addr first,
                              hs_addr last, uint64_t size);
