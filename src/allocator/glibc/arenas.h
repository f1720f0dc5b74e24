/* glibc's arenas, their free lists and its chunk headers, for the files that walk its heap. */
#pragma once

#include "allocator/allocator.h"

enum {
    HS_CHUNK_HEADER = 16,      /* two sizes; what malloc returns comes next */
    HS_FREE_CHUNK_HEADER = 32, /* a free chunk has two links as well */
    HS_SMALLEST_CHUNK = 32,
    HS_SAFE_LINK_SHIFT = 12,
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

struct hs_glibc_arena {
    struct hs_range range; /* of its malloc_state */
    hs_addr fastbins;      /* 0 in a glibc that has none */
    hs_addr bins, top;
    uint64_t system_bytes;
    bool is_contiguous;
};

typedef HS_VEC(struct hs_glibc_arena) hs_glibc_arenas;
typedef HS_VEC(hs_addr) hs_addresses;

/* The bins of the main arena, or 0. */
hs_addr hs_glibc_find_main_bins(struct hs_target *target);
/* Appends the main arena and then the others. False if their ring is broken, so that some may be missing. */
bool hs_glibc_read_arenas(struct hs_memory *memory, hs_addr main_bins, hs_glibc_arenas *arenas);
uint64_t hs_glibc_system_bytes(const hs_glibc_arenas *arenas);
/* Appends the chunks in the arena's bins, or only in those that can hold 1 KiB or more. */
void hs_glibc_list_binned(struct hs_memory *memory, const struct hs_glibc_arena *arena, bool only_large,
                          hs_addresses *chunks);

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
    return hs_read(memory, chunk + HS_CHUNK_HEADER, links, sizeof(*links));
}
