/* glibc's arenas, their free lists and its chunk headers, for the files that walk its heap. */
#pragma once

#include "native/malloc.h"

enum {
    HS_SMALLEST_CHUNK = 32,
    HS_PREVIOUS_IN_USE = 1,
    HS_IS_MAPPED = 2,
    HS_NOT_MAIN_ARENA = 4,
    HS_CHUNK_FLAGS = 7,
};

struct hs_chunk_header {
    uint64_t previous_size; /* of a free chunk before it; in a mapped chunk, the offset into its mapping */
    uint64_t size_and_flags;
};

struct hs_chunk_links {
    hs_addr forward, back;
};

struct hs_malloc_arena {
    struct hs_range range; /* of its malloc_state */
    hs_addr fastbins;      /* 0 in a glibc that has none */
    hs_addr bins, top;
    uint64_t system_bytes;
    bool is_contiguous;
};

typedef HS_VEC(struct hs_malloc_arena) hs_malloc_arenas;
typedef HS_VEC(hs_addr) hs_addresses;

/* Appends the main arena and then the others. False if their ring is broken, so that some may be missing. */
bool hs_malloc_find_arenas(struct hs_target *target, hs_malloc_arenas *arenas);
/* Appends the chunks in the arena's bins, or only in those that can hold 1 KiB or more. */
void hs_malloc_list_binned(struct hs_memory *memory, const struct hs_malloc_arena *arena, bool only_large,
                           hs_addresses *chunks);
/* Marks the chunks in fastbins and tcaches, which look in use from their headers. False if a list is broken.
 */
bool hs_malloc_mark_cached(struct hs_malloc_heap *heap, struct hs_memory *memory,
                           const hs_malloc_arenas *arenas);

static inline uint64_t hs_chunk_size(struct hs_chunk_header header)
{
    return header.size_and_flags & ~(uint64_t)HS_CHUNK_FLAGS;
}

static inline bool hs_read_chunk_header(struct hs_memory *memory, hs_addr chunk,
                                        struct hs_chunk_header *header)
{
    return hs_read(memory, chunk, header, sizeof(*header));
}

static inline bool hs_read_chunk_links(struct hs_memory *memory, hs_addr chunk, struct hs_chunk_links *links)
{
    return hs_read(memory, chunk + HS_MALLOC_DATA_OFFSET, links, sizeof(*links));
}

static inline void hs_chunk_set_state(struct hs_malloc_heap *heap, size_t chunk, enum hs_chunk_state state)
{
    heap->chunks.items[chunk] = hs_align_down(heap->chunks.items[chunk], HS_MALLOC_ALIGNMENT) + state;
}
