#include "allocator/glibc/usage.h"

#include "base/ranges.h"
#include "target/live.h"
#include "target/modules.h"

enum {
    WORD = sizeof(uint64_t),
    BIN_BYTES = 2 * WORD,
    BIN_COUNT = 127,
    FIRST_FOLLOWED_BIN = 111, /* for chunks from 10.5 KiB */
    LARGEST_ARENA_STATE = 4096,
    MOST_FREE_CHUNKS = 1 << 14,
};
/* Most threads' arenas stay this small, and following their lists would only slow the reading. */
#define LEAST_ARENA_BYTES HS_MIB
#define MOST_LIBC_DATA (4 * HS_MIB)

/* The part of malloc_par that every release has. */
struct mapping_counts {
    int32_t count, most_allowed, highest_count, is_threshold_fixed;
    uint64_t bytes, highest_bytes;
    hs_addr heap_start;
};

static bool are_mapping_counts(const struct hs_target *target, const struct mapping_counts *counts)
{
    const struct hs_mapping *heap = hs_target_mapping_at(target, counts->heap_start);
    return heap && strcmp(heap->name, "[heap]") == 0 && counts->count >= 0 &&
           counts->count <= counts->highest_count && counts->highest_count <= counts->most_allowed &&
           (uint32_t)counts->is_threshold_fixed <= 1 && counts->bytes <= counts->highest_bytes &&
           (counts->bytes | counts->highest_bytes) % HS_GRANULE == 0 && !counts->count == !counts->bytes &&
           (counts->most_allowed || counts->is_threshold_fixed);
}

/* From glibc 2.35 an int comes before the counts, which moves them down and leaves padding after them. */
static bool read_mapping_counts(struct hs_target *target, hs_addr at, struct mapping_counts *counts)
{
    return hs_read(&target->memory, at, counts, sizeof(*counts)) &&
           (are_mapping_counts(target, counts) ||
            (hs_read(&target->memory, at - sizeof(int32_t), counts, offsetof(struct mapping_counts, bytes)) &&
             are_mapping_counts(target, counts)));
}

static hs_addr find_mapped_bytes(struct hs_target *target, hs_addr main_arena)
{
    const struct hs_module *libc = hs_module_at(target, main_arena);
    HS_AUTO_VEC hs_ranges data = {0};
    if (libc)
        hs_module_data_ranges(target, libc, &data);
    hs_vec_each (range, &data) {
        struct mapping_counts counts;
        for (hs_addr at = range->start; at < HS_MIN(range->end, range->start + MOST_LIBC_DATA); at += WORD)
            if (read_mapping_counts(target, at, &counts))
                return at + offsetof(struct mapping_counts, bytes);
    }
    return 0;
}

bool hs_glibc_usage_init(struct hs_glibc_usage *usage, struct hs_target *target)
{
    *usage = (struct hs_glibc_usage){0};
    const struct hs_allocator *malloc = &hs_allocators_of(target)->items[0];
    if (!malloc->name || strcmp(malloc->name, "glibc") != 0 || !malloc->root)
        return false;
    hs_glibc_read_arenas(&target->memory, malloc->root, &usage->arenas);
    usage->mapped_bytes =
        usage->arenas.count ? find_mapped_bytes(target, usage->arenas.items[0].range.start) : 0;
    return usage->mapped_bytes;
}

void hs_glibc_usage_deinit(struct hs_glibc_usage *usage)
{
    hs_vec_deinit(&usage->arenas);
}

/* Adds the sizes of one bin's chunks. Each must link back to the one before it, as a stale one would not. */
static bool add_bin(struct hs_target *target, hs_addr head, hs_addr first, uint64_t *bytes, size_t *chunks)
{
    struct {
        struct hs_chunk_header header;
        struct hs_chunk_links links;
    } chunk;
    for (hs_addr previous = head, at = first; at != head; previous = at, at = chunk.links.forward) {
        if (++*chunks > MOST_FREE_CHUNKS || !hs_read_now(target, at, &chunk, sizeof(chunk)) ||
            chunk.links.back != previous || hs_chunk_size(chunk.header) >= HS_ADDRESS_LIMIT)
            return false;
        *bytes += hs_chunk_size(chunk.header);
    }
    return true;
}

static int64_t read_arena(struct hs_target *target, const struct hs_glibc_arena *arena)
{
    uint8_t state[LARGEST_ARENA_STATE];
    uint8_t afterwards[LARGEST_ARENA_STATE];
    size_t size = hs_range_size(arena->range);
    size_t bins = arena->bins - arena->range.start;
    if (size > sizeof(state) || !hs_read_now(target, arena->range.start, state, size))
        return HS_UNKNOWN;
    /* The state starts with its lock, has the top chunk two words before the bins, and ends with two sizes.
     */
    uint64_t system_bytes = hs_word(state, size - 2 * (size_t)WORD);
    if (system_bytes < LEAST_ARENA_BYTES)
        return 0;
    struct hs_chunk_header top;
    if ((uint32_t)hs_word(state, 0) ||
        !hs_read_now(target, hs_word(state, bins - BIN_BYTES), &top, sizeof(top)))
        return HS_UNKNOWN;
    uint64_t free_bytes = hs_chunk_size(top);
    size_t chunks = 0;
    /* The first bin is the unsorted one, which holds any size. */
    for (size_t bin = 0; bin < BIN_COUNT; bin = bin ? bin + 1 : FIRST_FOLLOWED_BIN)
        if (!add_bin(target, arena->bins + bin * BIN_BYTES - HS_CHUNK_HEADER,
                     hs_word(state, bins + bin * BIN_BYTES), &free_bytes, &chunks))
            return HS_UNKNOWN;
    bool is_steady =
        hs_read_now(target, arena->range.start, afterwards, size) && memcmp(state, afterwards, size) == 0;
    return is_steady && free_bytes <= system_bytes && system_bytes < HS_ADDRESS_LIMIT
               ? (int64_t)(system_bytes - free_bytes)
               : HS_UNKNOWN;
}

int64_t hs_glibc_usage_read(const struct hs_glibc_usage *usage, struct hs_target *target)
{
    uint64_t mapped = 0;
    uint64_t afterwards = 0;
    if (!hs_read_now(target, usage->mapped_bytes, &mapped, sizeof(mapped)) || mapped >= HS_ADDRESS_LIMIT)
        return HS_UNKNOWN;
    int64_t total = (int64_t)mapped;
    hs_vec_each (arena, &usage->arenas) {
        int64_t bytes = read_arena(target, arena);
        if (bytes == HS_UNKNOWN)
            return HS_UNKNOWN;
        total += bytes;
    }
    return hs_read_now(target, usage->mapped_bytes, &afterwards, sizeof(afterwards)) && afterwards == mapped
               ? total
               : HS_UNKNOWN;
}
