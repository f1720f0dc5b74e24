/*
 * The allocators of a target, and the questions about them that need no walk of a heap (blocks.h has that).
 *
 * A process has one malloc, and may have more allocators that a library brings for itself. detect.c names
 * those that have symbols, and the walk finds the rest by their heaps. Nothing here warns or changes state,
 * so the questions suit a running target and several threads.
 */
#pragma once

#include "target/target.h"

enum {
    HS_MOST_ALLOCATORS = 16,
    HS_MALLOC_ALIGNMENT = 16, /* of every allocation of that size or more, on 64-bit systems */
};

struct hs_allocator {
    const char *name; /* "glibc", "jemalloc", "tcmalloc", "mimalloc", "tbbmalloc", "musl"; NULL if unknown */
    const char *library;                      /* the path of the binary that it is part of, or NULL */
    const struct hs_allocator_reader *reader; /* NULL until its heap has been recognised */
    hs_addr root;                             /* glibc's main arena */
    const void *tables;                       /* what detection has found for a reader of spans, or NULL */
};

struct hs_allocators {
    struct hs_allocator items[HS_MOST_ALLOCATORS]; /* the first is the one that serves malloc() */
    size_t count;
    const struct hs_block_list *blocks; /* or NULL: see hs_allocators_use_blocks */
};

/* Detects them on the first call, which must not race with another. The target owns the result. */
const struct hs_allocators *hs_allocators_of(struct hs_target *target);

/*
 * Only glibc's malloc tells an allocation's size from its address. With any other, hs_allocation_size needs
 * the list of blocks, which must then stay in place until this is called again with NULL.
 */
void hs_allocators_use_blocks(struct hs_target *target, const struct hs_block_list *blocks);

/* The usable bytes of the live allocation that starts at `address`. 0 if there is none, or nothing tells. */
uint64_t hs_allocation_size(const struct hs_allocators *allocators, struct hs_memory *memory,
                            hs_addr address);
/* Whether `data` starts at an allocation that is plainly too small for it. */
bool hs_allocation_is_overrun(const struct hs_allocators *allocators, struct hs_memory *memory,
                              struct hs_range data);
/* Whether the first word at `address` is one that free() leaves there, though it may pass for a count. */
bool hs_allocation_has_free_mark(const struct hs_allocators *allocators, struct hs_memory *memory,
                                 hs_addr address);

/* Whether a block of mimalloc 2 may start at `address`. Free-threaded CPython has all its objects in those.
 */
bool hs_is_in_mimalloc_segment(struct hs_memory *memory, hs_addr address);

/* Where to look for heaps. */
struct hs_heap_view {
    struct hs_memory *memory;
    const hs_mappings *mappings;
    const hs_ranges *written; /* ordered: the pages that hold anything; empty if any may */
};

/*
 * Appends, in no order, free ranges of at least `smallest` bytes (1 KiB or more) whose contents nothing
 * needs, not even the walk of the heap. On a running target the answer is a guess; ask again while it is
 * paused. `live`, unless NULL, gets the live blocks of that size, of the allocators that have no headers.
 */
void hs_allocators_free_ranges(const struct hs_allocators *allocators, const struct hs_heap_view *view,
                               uint64_t smallest, hs_ranges *ranges, hs_ranges *live);

/* Bytes that a search has just read from a running target. */
struct hs_search_window {
    struct hs_range range;
    const uint8_t *bytes;
    hs_addr region_end; /* of the adjacent writable mappings around it */
    uint64_t page_size;
    bool (*read)(const void *context, hs_addr address, void *out, size_t size); /* for bytes past it */
    const void *context;
};

struct hs_block_guess {
    struct hs_range range; /* empty if none was found */
    bool is_own_mapping;   /* such a guess is seldom wrong */
};

/* Looks in the window, from `start` on, for the header of a large block that runs on past the window. */
struct hs_block_guess hs_allocators_guess_large_block(const struct hs_allocators *allocators,
                                                      const struct hs_search_window *window, hs_addr start);

/* An allocator with headers in its blocks; spans/span.h has the others. Any function may be NULL. */
struct hs_allocator_reader {
    /* Adds every block to `list` (blocks.h), and warns of what it had to leave out. */
    void (*walk)(const struct hs_allocator *allocator, struct hs_target *target, struct hs_block_list *list);
    void (*free_ranges)(const struct hs_allocator *allocator, struct hs_memory *memory, uint64_t smallest,
                        hs_ranges *ranges);
    uint64_t (*allocation_size)(const struct hs_allocator *allocator, struct hs_memory *memory,
                                hs_addr address);
    bool (*is_overrun)(struct hs_memory *memory, struct hs_range data);
    bool (*has_free_mark)(struct hs_memory *memory, hs_addr address);
    struct hs_block_guess (*guess_large_block)(const struct hs_search_window *window, hs_addr start);
    uint32_t header_bytes;      /* from the start of a block to the address that malloc returned */
    uint32_t free_header_bytes; /* what the allocator keeps at the start of a free block */
};
