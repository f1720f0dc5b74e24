/* Cursors, on one thread and on several. */
#include <sched.h>

#include "layout/accessor.h"
#include "support/unit.h"

/* Each granule is far enough from the last that it needs a new leaf, and some need a new branch. */
#define SPACING (64 * HS_MIB)
enum {
    GRANULES = 256,
    THREADS = 4,
};

struct source {
    uint64_t words[GRANULES][HS_GRANULE / sizeof(uint64_t)];
    int requests[GRANULES];
};

static const uint8_t *page_in(void *context, hs_addr granule)
{
    struct source *source = context;
    size_t index = granule / SPACING - 1;
    if (granule % SPACING || index >= GRANULES)
        return NULL;
    source->requests[index]++;
    sched_yield(); /* lets the other threads reach this granule */
    source->words[index][0] = index + 1;
    return (const uint8_t *)source->words[index];
}

struct reader {
    pthread_t thread;
    struct hs_cursor cursor;
    hs_addr wild; /* or 0 */
    uint64_t sum;
};

static void *read_all(void *context)
{
    struct reader *reader = context;
    for (size_t index = 0; index < GRANULES; index++)
        reader->sum += hs_cursor_word(&reader->cursor, (index + 1) * SPACING);
    for (hs_addr step = 0; reader->wild && step < 2; step++)
        reader->sum += hs_cursor_word(&reader->cursor, reader->wild + step * HS_GRANULE);
    return NULL;
}

HS_TEST(memory, threads_page_each_granule_in_once_and_keep_their_own_first_fault)
{
    static struct source source;
    struct hs_memory memory;
    ck_assert(hs_memory_init(&memory, page_in, &source));
    struct reader readers[THREADS];
    for (size_t index = 0; index < THREADS; index++) {
        readers[index] = (struct reader){.cursor = {&memory}, .wild = index * HS_MIB};
        ck_assert_int_eq(pthread_create(&readers[index].thread, NULL, read_all, &readers[index]), 0);
    }
    for (size_t index = 0; index < THREADS; index++) {
        pthread_join(readers[index].thread, NULL);
        ck_assert_uint_eq(readers[index].sum, GRANULES * (GRANULES + 1) / 2);
        ck_assert_int_eq(readers[index].cursor.has_fault, index > 0);
        ck_assert_uint_eq(readers[index].cursor.fault, index * HS_MIB);
    }
    for (size_t index = 0; index < GRANULES; index++)
        ck_assert_int_eq(source.requests[index], 1);
    hs_memory_deinit(&memory);
}

HS_TEST(accessor, reads_the_same_from_the_target_and_from_a_copy)
{
    static const struct hs_shape byte = {HS_SHAPE_INTEGER, "", 1, .is_signed = true};
    static const struct hs_shape half = {HS_SHAPE_INTEGER, "", 4, .is_signed = false};
    static const struct hs_shape pointer = {HS_SHAPE_UNIQUE_PTR, "", 16, .data_offset = 8};
    static const struct hs_field fields[] = {
        {"small", &byte, .offset = 1},   {"bits", &half, 2, .bit_offset = 6, .bit_size = 3},
        {"count", &half, .offset = 4},   {"owner", &pointer, .offset = 8},
        {"beyond", &half, .offset = 22},
    };
    static const struct hs_shape shape = {HS_SHAPE_STRUCT, "", 24, .fields = fields, .field_count = 5};
    static const uint64_t words[HS_GRANULE / sizeof(uint64_t)] = {UINT64_C(0xfffffff0ff7ffe00), 1, 0x1234};
    const struct {
        const char *path;
        int64_t value;
    } expected[] = {{"small", -2},     {"bits", 5},   {"gone|count", 0xfffffff0},
                    {"owner", 0x1234}, {"beyond", 0}, {"gone", 0}};
    struct hs_memory memory;
    ck_assert(hs_memory_init(&memory, NULL, NULL));
    ck_assert(
        hs_memory_place(&memory, (struct hs_range){HS_GRANULE, 2 * HS_GRANULE}, (const uint8_t *)words));
    struct hs_cursor cursor = {.memory = &memory};
    for (size_t row = 0; row < HS_COUNT(expected); row++) {
        struct hs_accessor field = hs_accessor_find(&shape, expected[row].path);
        ck_assert_int_eq(field.is_present, expected[row].value != 0);
        ck_assert_int_eq(hs_get_in((const uint8_t *)words, field), expected[row].value);
        ck_assert_int_eq(hs_get(&cursor, HS_GRANULE, field), expected[row].value);
        ck_assert_int_eq(hs_get_integer(&cursor, HS_GRANULE, field), expected[row].value);
    }
    ck_assert(!cursor.has_fault);
    ck_assert_uint_eq(hs_get(&cursor, 2 * HS_GRANULE, hs_accessor_find(&shape, "owner")), 0);
    ck_assert_uint_eq(cursor.fault, 2 * HS_GRANULE + 16);
    hs_memory_deinit(&memory);
}
