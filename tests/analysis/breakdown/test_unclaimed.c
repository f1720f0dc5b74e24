#include "analysis/breakdown/unclaimed.h"
#include "support/unit.h"
#include "target/memory.h"

enum {
    UNIT = 16,
    PAGES = 64,
    UNITS = PAGES * HS_GRANULE / UNIT
};

HS_TEST(unclaimed, agrees_with_a_plain_table)
{
    /* It straddles two leaves. */
    const hs_addr base = 8 * HS_MIB - PAGES / 2 * HS_GRANULE;
    uint64_t seed = 1;
    for (int round = 0; round < 50; round++) {
        HS_AUTO_FREE bool *is_left = hs_alloc(UNITS, sizeof(bool));
        HS_AUTO_VEC hs_ranges resident = {0};
        for (uint64_t offset = 0; offset < PAGES * HS_GRANULE; offset += HS_GRANULE)
            if (hs_test_random(&seed, 4)) {
                hs_vec_push(&resident, (struct hs_range){base + offset, base + offset + HS_GRANULE});
                memset(is_left + offset / UNIT, true, HS_GRANULE / UNIT);
            }
        struct hs_unclaimed unclaimed = {.resident = &resident};
        for (int take = 0; take <= 60; take++) {
            uint64_t first = take == 60 ? 0 : hs_test_random(&seed, UNITS);
            uint64_t length = take == 60 ? UNITS : hs_test_random(&seed, take % 2 ? 20 : 900);
            uint64_t expected = 0;
            for (uint64_t unit = first; unit < HS_MIN(first + length, UNITS); unit++) {
                expected += is_left[unit] ? UNIT : 0;
                is_left[unit] = false;
            }
            struct hs_range range = {base + first * UNIT, base + (first + length) * UNIT};
            ck_assert_uint_eq(hs_unclaimed_take(&unclaimed, range), expected);
        }
        ck_assert_uint_eq(hs_unclaimed_take(&unclaimed, (struct hs_range){0, UINT64_MAX}), 0);
        hs_unclaimed_deinit(&unclaimed);
    }
}
