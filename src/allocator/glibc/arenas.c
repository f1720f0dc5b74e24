#include "allocator/glibc/arenas.h"

#include "target/modules.h"

/*
 * A malloc_state is a lock and flags, the fastbins, the top chunk, the last remainder, the bins, their
 * bitmap, the next arena, and a few counters. Only what precedes the top chunk, and the counters, have ever
 * changed.
 */
enum {
    WORD = sizeof(uint64_t),
    FLAGS_OFFSET = 4,
    NONCONTIGUOUS_FLAG = 2,
    FASTBINS_BYTES = 10 * WORD,
    TOP_TO_BINS = 2 * WORD,
    BIN_BYTES = 2 * WORD,
    BIN_COUNT = 127,
    FIRST_LARGE_BIN = 63,
    BINS_TO_NEXT = BIN_COUNT * BIN_BYTES + 16,
    MOST_BROKEN_BINS = 16,
    MOST_ARENAS = 1 << 14,
    MOST_THREADS = 1 << 16,
    MOST_BINNED_CHUNKS = 1 << 28,
};
#define MOST_LIBC_DATA (4 * HS_MIB)

/* The offset of the top chunk in glibc 2.27 to 2.42, up to 2.26, and from 2.43, which has no fastbins. */
static const uint64_t TOP_OFFSETS[] = {96, 88, 8};

/* A bin is linked as if it were a chunk whose links are the bin's two words. */
static hs_addr bin_as_chunk(hs_addr bins, size_t bin)
{
    return bins + bin * BIN_BYTES - HS_CHUNK_HEADER;
}

static bool is_empty_bin(struct hs_memory *memory, hs_addr head)
{
    struct hs_chunk_links links;
    return hs_read_chunk_links(memory, head, &links) && links.forward == head && links.back == head;
}

static bool are_bins(struct hs_memory *memory, hs_addr bins)
{
    /* No size leads to the last bin, so it is always empty; the bitmap that follows never looks so. */
    if (!is_empty_bin(memory, bin_as_chunk(bins, BIN_COUNT - 1)) ||
        is_empty_bin(memory, bin_as_chunk(bins, BIN_COUNT)))
        return false;
    size_t broken = 0;
    for (size_t bin = 0; bin < BIN_COUNT; bin++) {
        hs_addr head = bin_as_chunk(bins, bin);
        struct hs_chunk_links links;
        struct hs_chunk_links first;
        if (!hs_read_chunk_links(memory, head, &links) || !links.forward)
            broken++;
        else if (hs_read_chunk_links(memory, links.forward, &first))
            broken += first.back != head;
    }
    return broken <= MOST_BROKEN_BINS;
}

static bool read_arena(struct hs_memory *memory, hs_addr address, uint64_t top_offset,
                       struct hs_glibc_arena *arena, hs_addr *next)
{
    hs_addr top_field = address + top_offset;
    *arena = (struct hs_glibc_arena){
        .fastbins = top_offset > FASTBINS_BYTES ? top_field - FASTBINS_BYTES : 0,
        .bins = top_field + TOP_TO_BINS,
    };
    struct {
        hs_addr next, next_free;
        uint64_t counters[2];
    } tail;
    uint32_t flags = 0;
    if (!are_bins(memory, arena->bins) || !hs_read_u64(memory, top_field, &arena->top) ||
        !hs_read_u32(memory, address + FLAGS_OFFSET, &flags) ||
        !hs_read(memory, arena->bins + BINS_TO_NEXT, &tail, sizeof(tail)))
        return false;
    /* 2.23 put a count of threads before the arena's size and its peak, and distributions backported that. */
    bool counts_threads = tail.counters[0] < MOST_THREADS && tail.counters[0] < tail.counters[1] &&
                          (tail.counters[0] % HS_GRANULE || !tail.counters[0]);
    arena->system_bytes = tail.counters[counts_threads];
    arena->range.start = address;
    arena->range.end = arena->bins + BINS_TO_NEXT + sizeof(tail) + (counts_threads ? WORD : 0);
    arena->is_contiguous = !(flags & NONCONTIGUOUS_FLAG);
    *next = tail.next;
    return true;
}

/* Appends the arenas on the ring that starts at `first`. True if it leads back there. */
static bool follow_ring(struct hs_memory *memory, hs_addr first, uint64_t top_offset, hs_glibc_arenas *arenas)
{
    struct hs_glibc_arena arena;
    hs_addr next = first;
    while (arenas->count < MOST_ARENAS && read_arena(memory, next, top_offset, &arena, &next)) {
        hs_vec_each (known, arenas)
            if (known->range.start == arena.range.start)
                return false;
        if (!hs_vec_push(arenas, arena) || next == first)
            return true;
    }
    return false;
}

/* Only the right offset closes the ring. Failing that, the one that gets furthest is right. */
bool hs_glibc_read_arenas(struct hs_memory *memory, hs_addr main_bins, hs_glibc_arenas *arenas)
{
    uint64_t best = TOP_OFFSETS[0];
    size_t furthest = 0;
    for (size_t index = 0; index < HS_COUNT(TOP_OFFSETS); index++) {
        uint64_t offset = TOP_OFFSETS[index];
        if (follow_ring(memory, main_bins - TOP_TO_BINS - offset, offset, arenas))
            return true;
        if (arenas->count > furthest) {
            furthest = arenas->count;
            best = offset;
        }
        arenas->count = 0;
    }
    return follow_ring(memory, main_bins - TOP_TO_BINS - best, best, arenas);
}

uint64_t hs_glibc_system_bytes(const hs_glibc_arenas *arenas)
{
    uint64_t bytes = 0;
    hs_vec_each (arena, arenas)
        bytes += arena->system_bytes;
    return bytes;
}

hs_addr hs_glibc_find_main_bins(struct hs_target *target)
{
    const struct hs_module *libc = hs_module_named(target, "libc.so");
    if (!libc)
        libc = hs_module_named(target, "libc-2.");
    HS_AUTO_VEC hs_ranges data = {0};
    if (libc)
        hs_module_data_ranges(target, libc, &data);
    hs_vec_each (range, &data) {
        /* The search goes downwards, because an empty bin before a used one looks like the last bin. */
        uint64_t size = HS_MIN(hs_range_size(*range), MOST_LIBC_DATA);
        for (uint64_t back = BINS_TO_NEXT; back < size; back += WORD) {
            hs_addr bins = hs_align_down(range->end - back, WORD);
            if (are_bins(&target->memory, bins))
                return bins;
        }
    }
    return 0;
}

/* Each step checks the link that leads back, so no chunk is met twice. */
static bool follow_bin(struct hs_memory *memory, hs_addr head, bool backwards, hs_addresses *chunks)
{
    struct hs_chunk_links links;
    if (!hs_read_chunk_links(memory, head, &links))
        return false;
    for (hs_addr previous = head; chunks->count < MOST_BINNED_CHUNKS;) {
        hs_addr chunk = backwards ? links.back : links.forward;
        if (chunk == head)
            return true;
        if (chunk % HS_MALLOC_ALIGNMENT || !hs_read_chunk_links(memory, chunk, &links) ||
            (backwards ? links.forward : links.back) != previous || !hs_vec_push(chunks, chunk))
            return false;
        previous = chunk;
    }
    return false;
}

void hs_glibc_list_binned(struct hs_memory *memory, const struct hs_glibc_arena *arena, bool only_large,
                          hs_addresses *chunks)
{
    /* The first bin is the unsorted one, which holds any size. */
    for (size_t bin = 0; bin < BIN_COUNT; bin = only_large && !bin ? FIRST_LARGE_BIN : bin + 1)
        if (!follow_bin(memory, bin_as_chunk(arena->bins, bin), false, chunks))
            follow_bin(memory, bin_as_chunk(arena->bins, bin), true, chunks);
}
