/*
 * glibc's malloc heap, from 2.17 on, read without debug symbols.
 *
 * The main arena is found in libc's data by the shape of its bins, and the others from it. Then every heap
 * is walked chunk by chunk. It needs only each chunk's first HS_MALLOC_HEADER_BYTES, the whole of chunks
 * under 1 KiB, and libc's data. What does not add up is left out, with a warning on the target.
 */
#pragma once

#include "target/target.h"

enum {
    HS_MALLOC_HEADER_BYTES = 32, /* two sizes, and a free chunk's two links */
    HS_MALLOC_DATA_OFFSET = 16,  /* from a chunk to what malloc returned */
    HS_MALLOC_ALIGNMENT = 16,
};

enum hs_chunk_state {
    HS_CHUNK_NONE,     /* not malloc's, or not understood */
    HS_CHUNK_IN_USE,   /* in an arena */
    HS_CHUNK_MAPPED,   /* in use, with a mapping of its own */
    HS_CHUNK_METADATA, /* arena and heap headers, and fenceposts */
    HS_CHUNK_BINNED,   /* free, like all that follow */
    HS_CHUNK_FAST,
    HS_CHUNK_CACHED, /* in a thread's tcache */
    HS_CHUNK_TOP,
};

struct hs_malloc_heap {
    /* Sorted. Each is a chunk's address plus its state; a chunk ends where the next starts. The last is NONE.
     */
    HS_VEC(uint64_t) chunks;
    size_t arena_count; /* 0 if glibc's malloc was not found */
    uint64_t arena_bytes;
};

/* Leaves the heap empty if the target does not use glibc's malloc. */
void hs_malloc_heap_init(struct hs_malloc_heap *heap, struct hs_target *target);
void hs_malloc_heap_deinit(struct hs_malloc_heap *heap);

#define HS_NO_CHUNK SIZE_MAX
/* The chunk that `address` lies in, or HS_NO_CHUNK. It is quickest when chunk `near` is close by. */
size_t hs_malloc_find(const struct hs_malloc_heap *heap, hs_addr address, size_t near);

static inline enum hs_chunk_state hs_chunk_state(const struct hs_malloc_heap *heap, size_t chunk)
{
    return (enum hs_chunk_state)(heap->chunks.items[chunk] % HS_MALLOC_ALIGNMENT);
}

static inline bool hs_chunk_is_free(const struct hs_malloc_heap *heap, size_t chunk)
{
    return hs_chunk_state(heap, chunk) >= HS_CHUNK_BINNED;
}

/* For any chunk but the last. */
static inline struct hs_range hs_chunk_range(const struct hs_malloc_heap *heap, size_t chunk)
{
    return (struct hs_range){hs_align_down(heap->chunks.items[chunk], HS_MALLOC_ALIGNMENT),
                             hs_align_down(heap->chunks.items[chunk + 1], HS_MALLOC_ALIGNMENT)};
}

/*
 * Appends, in no order, the insides of the free chunks of at least `smallest` bytes (1 KiB or more): bytes
 * that nothing needs. It follows only the large bins and never warns, so it suits a running target; ask again
 * of the copy to learn which are still free.
 */
void hs_malloc_free_insides(struct hs_target *target, uint64_t smallest, hs_ranges *insides);
