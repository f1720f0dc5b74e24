/* What single chunks tell, with no walk of the heap. */
#include "allocator/glibc/glibc.h"

#include "allocator/glibc/arenas.h"
#include "allocator/glibc/heap.h"

/* Even a bare interpreter takes more than this from the malloc that serves it. */
#define IDLE_ARENA_BYTES (256 * HS_KIB)
#define SMALLEST_GUESSED_CHUNK (32 * HS_KIB)

enum {
    WORD = sizeof(uint64_t),
    NEVER_SET = 8, /* a bit of a chunk's size */
    MOST_HEADERS_TRIED = 4,
};

static void free_ranges(const struct hs_allocator *allocator, struct hs_memory *memory, uint64_t smallest,
                        hs_ranges *ranges)
{
    HS_AUTO_VEC hs_glibc_arenas arenas = {0};
    hs_glibc_read_arenas(memory, allocator->root, &arenas);
    hs_vec_each (arena, &arenas) {
        HS_AUTO_VEC hs_addresses chunks = {0};
        hs_glibc_list_binned(memory, arena, true, &chunks);
        hs_vec_push(&chunks, arena->top);
        hs_vec_each (chunk, &chunks) {
            struct hs_chunk_header header;
            struct hs_chunk_header next;
            uint64_t size = hs_read_chunk_header(memory, *chunk, &header) ? hs_chunk_size(header) : 0;
            if (size < smallest || size > HS_MIN(arena->system_bytes, HS_ADDRESS_LIMIT))
                continue;
            /* In a running target the header may be newer than the list. */
            if (*chunk == arena->top
                    ? (*chunk + size) % HS_GRANULE == 0
                    : hs_read_chunk_header(memory, *chunk + size, &next) && next.previous_size == size &&
                          !(next.size_and_flags & HS_PREVIOUS_IN_USE))
                hs_vec_push(ranges, (struct hs_range){*chunk + HS_FREE_CHUNK_HEADER, *chunk + size});
        }
    }
}

/* The size and flags in the word before `address`; 0 if that cannot be a chunk's. */
static uint64_t size_word(struct hs_memory *memory, hs_addr address)
{
    uint64_t word = 0;
    bool is_read = hs_read_u64(memory, address - WORD, &word);
    return is_read && !(word & NEVER_SET) && word >= HS_SMALLEST_CHUNK ? word : 0;
}

static uint64_t allocation_size(const struct hs_allocator *allocator, struct hs_memory *memory,
                                hs_addr address)
{
    (void)allocator;
    uint64_t word = address % HS_MALLOC_ALIGNMENT ? 0 : size_word(memory, address);
    uint64_t size = word & ~(uint64_t)HS_CHUNK_FLAGS;
    uint64_t next = 0;
    bool is_live = size && !(word & HS_IS_MAPPED) && hs_read_u64(memory, address + size - WORD, &next) &&
                   next & HS_PREVIOUS_IN_USE;
    return is_live ? size - WORD : 0;
}

static bool is_overrun(struct hs_memory *memory, struct hs_range data)
{
    uint64_t size = size_word(memory, data.start) & ~(uint64_t)HS_CHUNK_FLAGS;
    return size && size < hs_range_size(data);
}

/* The last chunk of a fastbin has its own address, shifted right, for a link. In a low heap that is small. */
static bool has_free_mark(struct hs_memory *memory, hs_addr address)
{
    uint64_t link = 0;
    return hs_read_u64(memory, address, &link) && link == address >> HS_SAFE_LINK_SHIFT;
}

/*
 * The next header confirms a chunk: it marks it as in use, or repeats its size. A pointer does neither,
 * although in a program at a low address it would pass every other test.
 */
static bool is_followed_by_header(const struct hs_search_window *window, struct hs_range chunk)
{
    struct hs_chunk_header next;
    return window->read(window->context, chunk.end, &next, sizeof(next)) &&
           (next.size_and_flags & HS_PREVIOUS_IN_USE || next.previous_size == hs_range_size(chunk)) &&
           !(next.size_and_flags & (HS_IS_MAPPED | NEVER_SET)) && next.size_and_flags >= HS_SMALLEST_CHUNK &&
           next.size_and_flags <= window->region_end - chunk.end + HS_MALLOC_ALIGNMENT;
}

static struct hs_block_guess guess_large_block(const struct hs_search_window *window, hs_addr start)
{
    int tried = 0;
    for (hs_addr chunk = HS_MAX(hs_align_down(start - WORD, HS_MALLOC_ALIGNMENT), window->range.start);
         chunk < window->range.end && tried < MOST_HEADERS_TRIED; chunk += HS_MALLOC_ALIGNMENT) {
        const uint8_t *header = window->bytes + (chunk - window->range.start);
        uint64_t word = hs_word(header, WORD);
        uint64_t size = hs_align_down(word, HS_MALLOC_ALIGNMENT);
        if (word & NEVER_SET || size < SMALLEST_GUESSED_CHUNK || size > window->region_end - chunk ||
            chunk + size < window->range.end + window->page_size)
            continue;
        struct hs_block_guess guess = {{chunk, chunk + size}, word & HS_IS_MAPPED};
        tried += !guess.is_own_mapping;
        if (guess.is_own_mapping
                ? guess.range.end % window->page_size == 0 && hs_word(header, 0) == chunk % window->page_size
                : is_followed_by_header(window, guess.range))
            return guess;
    }
    return (struct hs_block_guess){0};
}

static const struct hs_allocator_reader READER = {
    .walk = hs_glibc_walk,
    .free_ranges = free_ranges,
    .allocation_size = allocation_size,
    .is_overrun = is_overrun,
    .has_free_mark = has_free_mark,
    .guess_large_block = guess_large_block,
    .header_bytes = HS_CHUNK_HEADER,
    .free_header_bytes = HS_FREE_CHUNK_HEADER,
};

struct hs_allocator hs_glibc_detect(struct hs_target *target, bool *is_in_use)
{
    hs_addr bins = hs_glibc_find_main_bins(target);
    HS_AUTO_VEC hs_glibc_arenas arenas = {0};
    if (bins)
        hs_glibc_read_arenas(&target->memory, bins, &arenas);
    *is_in_use = hs_glibc_system_bytes(&arenas) > IDLE_ARENA_BYTES;
    return arenas.count ? (struct hs_allocator){.name = "glibc", .reader = &READER, .root = bins}
                        : (struct hs_allocator){0};
}
