#include "support/unit.h"

#include <stdio.h>

#include "base/arena.h"
#include "base/map.h"
#include "base/vec.h"

enum {
    MANY = 300000
};

static void check_vector_keeps_its_items(void)
{
    HS_AUTO_VEC HS_VEC(uint64_t) numbers = {0};
    for (uint64_t number = 0; number < MANY; number++)
        hs_vec_push(&numbers, number);
    uint64_t sum = 0;
    hs_vec_each (number, &numbers)
        sum += *number;
    ck_assert_uint_eq(sum, (uint64_t)MANY * (MANY - 1) / 2);
}

HS_TEST(alloc, a_vector_grows_from_malloc_into_a_mapping)
{
    check_vector_keeps_its_items();
}

HS_TEST(alloc, a_vector_over_the_budget_moves_to_the_spool)
{
    hs_alloc_set_budget(HS_MIB, P_tmpdir);
    check_vector_keeps_its_items();
    hs_alloc_set_budget(0, NULL);
}

HS_TEST(alloc, failures_are_counted)
{
    uint64_t failures = hs_alloc_failures();
    ck_assert_ptr_null(hs_alloc(SIZE_MAX / 2, 4));
    hs_alloc_set_budget(HS_MIB, "/nonexistent");
    ck_assert_ptr_null(hs_alloc(2, HS_MIB));
    hs_alloc_set_budget(0, NULL);
    ck_assert_uint_eq(hs_alloc_failures(), failures + 2);
}

HS_TEST(map, finds_what_was_set_and_nothing_else)
{
    struct hs_map map = {0};
    for (uint64_t key = 0; key < 1000; key += 2)
        hs_map_set(&map, key << 40, key);
    for (uint64_t key = 0; key < 1000; key++) {
        const uint64_t *value = hs_map_find(&map, key << 40);
        ck_assert(key % 2 ? !value : value && *value == key);
    }
    hs_map_deinit(&map);
}

HS_TEST(map, string_keys_are_compared_by_content)
{
    struct hs_arena arena = {0};
    struct hs_string_map map = {0};
    for (int round = 0; round < 3000; round++)
        ++*hs_string_map_insert(&map, hs_arena_printf(&arena, "key %d", round % 1000));
    ck_assert_uint_eq(map.count, 1000);
    ck_assert_uint_eq(*hs_string_map_find(&map, "key 999"), 3);
    ck_assert_ptr_null(hs_string_map_find(&map, "key 1000"));
    hs_string_map_deinit(&map);
    hs_arena_deinit(&arena);
}
