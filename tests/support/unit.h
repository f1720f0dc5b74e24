/*
 * Check tests that register themselves, so that a test which is written is a test which runs.
 *
 *     HS_TEST(vec, grows_past_its_capacity) { ... ck_assert(...); }
 *
 * The first argument is the test case: CK_RUN_CASE=vec ./unit-tests runs that one alone.
 */
#pragma once

#include <check.h>
#include <stdint.h>

void hs_test_register(const char *group, const TTest *test);

#define HS_TEST(group, name)                                            \
    static void group##_##name##_body(void);                            \
    START_TEST(group##_##name)                                          \
    {                                                                   \
        group##_##name##_body();                                        \
    }                                                                   \
    END_TEST                                                            \
    __attribute__((constructor)) static void group##_##name##_add(void) \
    {                                                                   \
        hs_test_register(#group, group##_##name);                       \
    }                                                                   \
    static void group##_##name##_body(void)

/* The next number of a seeded sequence, below `bound`. */
uint64_t hs_test_random(uint64_t *state, uint64_t bound);
