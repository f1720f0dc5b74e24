/* The parts of base/ that exist for speed must change no result. */
#include <pthread.h>
#include <string.h>

#include "base/prefault.h"
#include "base/scan.h"
#include "base/vec.h"
#include "support/unit.h"

HS_TEST(scan, finds_what_a_test_of_each_word_finds)
{
    uint64_t seed = 1;
    size_t found = 0;
    for (int round = 0; round < 2000; round++) {
        /* The range straddles a multiple of 2 to the 32nd, and some words match in their low half alone. */
        struct hs_range values = {(UINT64_C(7) << 32) - 40, (UINT64_C(7) << 32) + hs_test_random(&seed, 80)};
        if (round % 10 == 0)
            values.end += UINT64_C(1) << 32;
        uint64_t words[100] = {0};
        for (int planted = 0; planted < 6; planted++)
            words[hs_test_random(&seed, HS_COUNT(words))] =
                ((6 + hs_test_random(&seed, 3)) << 32) - 60 + hs_test_random(&seed, 160);
        size_t size = hs_test_random(&seed, sizeof(words) + 1);
        size_t start = hs_test_random(&seed, 20) * sizeof(*words);
        size_t expected = start;
        while (expected + sizeof(*words) <= size &&
               !hs_range_contains(values, words[expected / sizeof(*words)]))
            expected += HS_SCAN_STRIDE;
        expected = expected + sizeof(*words) <= size ? expected : size;
        found += expected < size;
        ck_assert_uint_eq(hs_scan_words((const uint8_t *)words, size, start, values), expected);
    }
    ck_assert_uint_gt(found, 200);
}

static void note_first_thread(void *context)
{
    ((pthread_t *)context)[0] = pthread_self();
}

static void note_second_thread(void *context)
{
    ((pthread_t *)context)[1] = pthread_self();
}

HS_TEST(parallel, runs_both_of_a_pair_and_the_first_on_the_calling_thread)
{
    pthread_t threads[2] = {0};
    hs_parallel_pair(note_first_thread, note_second_thread, threads);
    ck_assert(pthread_equal(threads[0], pthread_self()));
    ck_assert(threads[1]);
}

static void fill_and_check(void *context)
{
    HS_AUTO_VEC HS_VEC(uint64_t) numbers = {0};
    for (uint64_t number = 0; number < 24 * HS_MIB / sizeof(number); number++)
        hs_vec_push(&numbers, number);
    for (size_t index = 0; index < numbers.count; index++)
        *(uint64_t *)context += numbers.items[index] == index;
}

HS_TEST(prefault, changes_no_byte_of_an_array_that_grows_and_moves)
{
    uint64_t intact = 0;
    hs_prefault_during(fill_and_check, &intact);
    ck_assert_uint_eq(intact, 24 * HS_MIB / sizeof(uint64_t));
}

HS_TEST(alloc, an_array_keeps_its_items_as_it_outgrows_the_budget)
{
    uint64_t intact = 0;
    hs_alloc_set_budget(5 * HS_MIB, hs_spool_folder());
    fill_and_check(&intact);
    hs_alloc_set_budget(0, NULL);
    ck_assert_uint_eq(intact, 24 * HS_MIB / sizeof(uint64_t));
}
