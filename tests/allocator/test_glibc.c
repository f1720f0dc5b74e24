/* The malloc walk on small heaps laid out as each generation of glibc would. Real ones are in pytest. */
#include <elf.h>

#include "allocator/blocks.h"
#include "support/unit.h"

#define LIBC UINT64_C(0x7f0000000000)
#define ARENA (LIBC + 0x400)
#define HEAP UINT64_C(0x550000000000)
#define MAPPED UINT64_C(0x7e0000000000)
enum {
    REGION_BYTES = 64 * 1024,
    BINS = 127,
    STATES = HS_BLOCK_STATE_COUNT,
};

static const struct generation {
    uint64_t top_offset, tcache_size, tcache_entries, mapped_header;
    bool counts_threads, is_safe_linked;
} GENERATIONS[] = {
    {88, 0, 0, 0, false, false},      /* 2.17 */
    {88, 0x250, 64, 0, true, false},  /* 2.26 */
    {96, 0x290, 128, 0, true, false}, /* 2.31 */
    {96, 0x290, 128, 0, true, true},  /* 2.36 */
    {8, 0x300, 152, 16, true, true},  /* 2.43 */
};

struct sample {
    struct hs_target *target;
    uint8_t libc[REGION_BYTES], heap[REGION_BYTES], mapped[REGION_BYTES];
    hs_addr end, last_binned, victim;
    uint64_t freed_before, expected[STATES];
};

static void put(struct sample *sample, hs_addr address, uint64_t value)
{
    uint8_t *region = address >= LIBC ? sample->libc : address >= MAPPED ? sample->mapped : sample->heap;
    memcpy(region + address % REGION_BYTES, &value, sizeof(value));
}

static hs_addr add(struct sample *sample, uint64_t size, enum hs_block_state state)
{
    hs_addr chunk = sample->end;
    put(sample, chunk, sample->freed_before);
    put(sample, chunk + 8, size | !sample->freed_before);
    sample->freed_before = state == HS_BLOCK_FREE ? size : 0;
    sample->end += size;
    sample->expected[state] += size;
    if (state == HS_BLOCK_FREE) {
        put(sample, sample->last_binned + 16, chunk);
        put(sample, chunk + 24, sample->last_binned);
        sample->last_binned = chunk;
    }
    return chunk;
}

/* Two chunks of the smallest size, the first linked to the second. */
static hs_addr add_list(struct sample *sample, const struct generation *glibc, enum hs_block_state state)
{
    uint64_t offset = state == HS_BLOCK_FREE_CACHED ? 16 : 0;
    hs_addr first = add(sample, 32, state);
    hs_addr second = add(sample, 32, state);
    put(sample, first + 16, (second + offset) ^ (glibc->is_safe_linked ? (first + 16) >> 12 : 0));
    put(sample, second + 16, glibc->is_safe_linked ? (second + 16) >> 12 : 0);
    return first + offset;
}

static void lay_out_heap(struct sample *sample, const struct generation *glibc)
{
    hs_addr top_field = ARENA + glibc->top_offset;
    for (hs_addr bin = top_field; bin < top_field + (uint64_t)BINS * 16; bin += 16) {
        put(sample, bin + 16, bin);
        put(sample, bin + 24, bin);
    }
    sample->end = HEAP;
    sample->last_binned = top_field;
    if (glibc->tcache_size) {
        hs_addr tcache = add(sample, glibc->tcache_size, HS_BLOCK_LIVE) + 16;
        put(sample, tcache, 2);
        put(sample, tcache + glibc->tcache_entries, add_list(sample, glibc, HS_BLOCK_FREE_CACHED));
    }
    if (glibc->top_offset > 80)
        put(sample, top_field - 80, add_list(sample, glibc, HS_BLOCK_FREE_FAST));
    add(sample, 48, HS_BLOCK_LIVE);
    sample->victim = add(sample, 64, HS_BLOCK_LIVE);
    add(sample, 96, HS_BLOCK_LIVE);
    add(sample, 8192, HS_BLOCK_FREE);
    add(sample, 160, HS_BLOCK_LIVE);
    add(sample, 256, HS_BLOCK_FREE);
    add(sample, 32, HS_BLOCK_LIVE);
    put(sample, top_field, add(sample, HEAP + REGION_BYTES - sample->end, HS_BLOCK_FREE_TOP));
    put(sample, sample->last_binned + 16, top_field);
    put(sample, top_field + 24, sample->last_binned);

    hs_addr next_field = top_field + 16 + (uint64_t)BINS * 16 + 16;
    put(sample, next_field, ARENA);
    put(sample, next_field + 16, glibc->counts_threads ? 1 : REGION_BYTES);
    put(sample, next_field + 24, REGION_BYTES);
    put(sample, MAPPED + 8, (REGION_BYTES - glibc->mapped_header) | 2);
    sample->expected[HS_BLOCK_LIVE_MAPPED] = REGION_BYTES;
}

static void map(struct hs_target *target, hs_addr start, const uint8_t *bytes, unsigned flags)
{
    struct hs_range range = {start, start + REGION_BYTES};
    ck_assert(hs_memory_place(&target->memory, range, bytes));
    hs_vec_push(&target->mappings,
                (struct hs_mapping){.range = range, .name = "", .flags = HS_MAPPING_WRITE | flags});
}

static struct sample *create_sample(const struct generation *glibc)
{
    struct sample *sample = hs_alloc(1, sizeof(*sample));
    ck_assert_ptr_null(hs_target_create(HS_SOURCE_CORE, NULL, NULL, NULL, &sample->target));
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr data;
    } image = {
        {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
         .e_type = ET_DYN,
         .e_phoff = sizeof(Elf64_Ehdr),
         .e_phentsize = sizeof(Elf64_Phdr),
         .e_phnum = 1},
        {.p_type = PT_LOAD, .p_flags = PF_R | PF_W, .p_memsz = HS_GRANULE},
    };
    memcpy(sample->libc, &image, sizeof(image));
    lay_out_heap(sample, glibc);
    map(sample->target, HEAP, sample->heap, 0);
    map(sample->target, MAPPED, sample->mapped, 0);
    map(sample->target, LIBC, sample->libc, HS_MAPPING_FILE);
    hs_vec_push(&sample->target->modules,
                (struct hs_module){.path = "/lib/libc.so.6", .range = {LIBC, LIBC + REGION_BYTES}});
    return sample;
}

static void destroy_sample(struct sample *sample)
{
    hs_target_destroy(sample->target);
    hs_free(sample);
}

static void walk(struct sample *sample, uint64_t bytes[STATES])
{
    struct hs_block_list heap;
    hs_block_list_init(&heap, sample->target, &sample->target->warnings);
    for (size_t chunk = 0; chunk < hs_block_count(&heap); chunk++) {
        struct hs_range range = hs_block_range(&heap, chunk);
        ck_assert_uint_lt(range.start, range.end);
        ck_assert_uint_eq(hs_block_find(&heap, range.end - 1, 0),
                          hs_block_state(&heap, chunk) == HS_BLOCK_GAP ? HS_NO_BLOCK : chunk);
        bytes[hs_block_state(&heap, chunk)] += range.end - range.start;
    }
    hs_block_list_deinit(&heap);
}

HS_TEST(glibc, reads_each_generation_of_glibc)
{
    for (size_t index = 0; index < HS_COUNT(GENERATIONS); index++) {
        struct sample *sample = create_sample(&GENERATIONS[index]);
        uint64_t bytes[STATES] = {0};
        walk(sample, bytes);
        for (size_t state = HS_BLOCK_LIVE; state < STATES; state++)
            ck_assert_uint_eq(bytes[state], sample->expected[state]);
        ck_assert_uint_eq(sample->target->warnings.count, 0);
        destroy_sample(sample);
    }
}

HS_TEST(glibc, needs_nothing_inside_free_chunks)
{
    struct sample *sample = create_sample(&GENERATIONS[3]);
    HS_AUTO_VEC hs_ranges insides = {0};
    struct hs_heap_view view = {&sample->target->memory, &sample->target->mappings, &sample->target->copied};
    hs_allocators_free_ranges(hs_allocators_of(sample->target), &view, HS_KIB, &insides, NULL);
    ck_assert_uint_eq(insides.count, 2);
    hs_vec_each (inside, &insides)
        memset(sample->heap + (inside->start - HEAP), 0xff, inside->end - inside->start);
    uint64_t bytes[STATES] = {0};
    walk(sample, bytes);
    ck_assert_mem_eq(bytes + 1, sample->expected + 1, sizeof(bytes) - sizeof(*bytes));
    destroy_sample(sample);
}

HS_TEST(glibc, a_bad_size_costs_only_the_chunks_up_to_the_next_free_one)
{
    const uint64_t sizes[] = {0, 0x4141414141414141, 64 + 16 + 1, 64 + 2 + 1};
    for (size_t index = 0; index < HS_COUNT(sizes); index++) {
        struct sample *sample = create_sample(&GENERATIONS[3]);
        put(sample, sample->victim + 8, sizes[index]);
        uint64_t bytes[STATES] = {0};
        walk(sample, bytes);
        ck_assert_uint_eq(bytes[HS_BLOCK_FREE], sample->expected[HS_BLOCK_FREE]);
        ck_assert_uint_lt(bytes[HS_BLOCK_LIVE], sample->expected[HS_BLOCK_LIVE]);
        ck_assert_uint_ge(bytes[HS_BLOCK_LIVE], sample->expected[HS_BLOCK_LIVE] - 48 - 64 - 96);
        ck_assert_uint_eq(sample->target->warnings.count, 1);
        destroy_sample(sample);
    }
}

HS_TEST(glibc, a_size_that_swallows_a_free_chunk_is_not_believed)
{
    struct sample *sample = create_sample(&GENERATIONS[3]);
    put(sample, sample->victim + 8, (64 + 96 + 8192 + 160) | 1);
    uint64_t bytes[STATES] = {0};
    walk(sample, bytes);
    ck_assert_uint_lt(bytes[HS_BLOCK_LIVE], sample->expected[HS_BLOCK_LIVE]);
    ck_assert_uint_eq(sample->target->warnings.count, 1);
    destroy_sample(sample);
}

HS_TEST(glibc, damage_never_adds_to_the_binned_bytes)
{
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        struct sample *sample = create_sample(&GENERATIONS[hs_test_random(&seed, HS_COUNT(GENERATIONS))]);
        for (int damage = 0; damage < 8; damage++) {
            hs_addr place = (damage % 2 ? HEAP : ARENA) + 8 * hs_test_random(&seed, 280);
            put(sample, place, (hs_test_random(&seed, 2) ? HEAP : 0) + hs_test_random(&seed, 2048));
        }
        uint64_t bytes[STATES] = {0};
        walk(sample, bytes);
        ck_assert_uint_le(bytes[HS_BLOCK_FREE], sample->expected[HS_BLOCK_FREE]);
        destroy_sample(sample);
    }
}
