/* The parts of base/ that exist for speed must change no result. */
#include <pthread.h>
#include <string.h>

#include "base/parallel.h"
#include "base/vec.h"
#include "support/unit.h"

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

HS_TEST(parallel, leaves_cores_to_the_job_where_there_are_more_than_two)
{
    static const size_t shares[][2] = {{1, 1}, {2, 2}, {3, 2}, {4, 3}, {16, 12}};
    for (size_t row = 0; row < HS_COUNT(shares); row++)
        ck_assert_uint_eq(hs_parallel_share(shares[row][0]), shares[row][1]);
}

HS_TEST(parallel, keeps_to_a_quota_unless_told_a_number)
{
    unsetenv("HEAPSCOPE_THREADS");
    hs_parallel_set_quota(1);
    ck_assert_uint_eq(hs_parallel_workers(), 1);
    setenv("HEAPSCOPE_THREADS", "5", true);
    ck_assert_uint_eq(hs_parallel_workers(), 5);
    setenv("HEAPSCOPE_THREADS", "1000", true);
    ck_assert_uint_eq(hs_parallel_workers(), HS_MOST_WORKERS);
    unsetenv("HEAPSCOPE_THREADS");
    hs_parallel_set_quota(0);
}

HS_TEST(alloc, a_spare_block_counts_against_the_budget_only_while_it_is_in_use)
{
    struct hs_spare_block spare = {0};
    hs_alloc_set_budget(20 * HS_MIB, NULL);
    hs_spare_block_give(&spare, hs_spare_block_take(&spare, 12 * HS_MIB));
    void *other = hs_alloc(12 * HS_MIB, 1);
    ck_assert_ptr_nonnull(other);
    ck_assert_ptr_null(hs_spare_block_take(&spare, 12 * HS_MIB));
    hs_spare_block_give(&spare, other);
    uint8_t *larger = hs_spare_block_take(&spare, 16 * HS_MIB);
    ck_assert_ptr_nonnull(larger);
    memset(larger, 1, 16 * HS_MIB);
    ck_assert_ptr_null(hs_alloc(12 * HS_MIB, 1));
    hs_free(larger);
    hs_alloc_set_budget(0, NULL);
}

static void fill_and_check(void *context)
{
    HS_AUTO_VEC HS_VEC(uint64_t) numbers = {0};
    for (uint64_t number = 0; number < 24 * HS_MIB / sizeof(number); number++)
        hs_vec_push(&numbers, number);
    for (size_t index = 0; index < numbers.count; index++)
        *(uint64_t *)context += numbers.items[index] == index;
}

HS_TEST(alloc, an_array_keeps_its_items_as_it_outgrows_the_budget)
{
    uint64_t intact = 0;
    hs_alloc_set_budget(5 * HS_MIB, hs_spool_folder());
    fill_and_check(&intact);
    hs_alloc_set_budget(0, NULL);
    ck_assert_uint_eq(intact, 24 * HS_MIB / sizeof(uint64_t));
}
