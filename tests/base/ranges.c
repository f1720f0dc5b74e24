#include "base/ranges.h"

#include "support/unit.h"

/* A set of addresses below 64 is also a word with those bits set. */
static uint64_t bits_of(struct hs_range range)
{
    return range.start < range.end ? (UINT64_C(1) << range.end) - (UINT64_C(1) << range.start) : 0;
}

static uint64_t random_set(uint64_t *seed, hs_ranges *set)
{
    uint64_t bits = 0;
    for (uint64_t count = hs_test_random(seed, 8); count; count--) {
        hs_addr start = hs_test_random(seed, 50);
        hs_vec_push(set, (struct hs_range){start, start + hs_test_random(seed, 12)});
        bits |= bits_of(*hs_vec_last(set));
    }
    hs_ranges_order(set);
    return bits;
}

static void assert_is(const hs_ranges *set, uint64_t bits)
{
    uint64_t found = 0;
    hs_vec_each (range, set) {
        ck_assert(range->start < range->end && (range == set->items || range[-1].end < range->start));
        found |= bits_of(*range);
    }
    ck_assert_uint_eq(found, bits);
    struct hs_range middle = {10, 40};
    ck_assert_uint_eq(hs_ranges_overlap(set, middle), __builtin_popcountll(bits & bits_of(middle)));
}

HS_TEST(ranges, agree_with_bit_sets)
{
    uint64_t seed = 1;
    for (int round = 0; round < 1000; round++) {
        HS_AUTO_VEC hs_ranges set = {0};
        HS_AUTO_VEC hs_ranges added = {0};
        HS_AUTO_VEC hs_ranges removed = {0};
        HS_AUTO_VEC hs_ranges kept = {0};
        uint64_t bits = random_set(&seed, &set) | random_set(&seed, &added);
        hs_ranges_unite(&set, &added);
        assert_is(&set, bits);
        bits &= ~random_set(&seed, &removed);
        hs_ranges_subtract(&set, &removed);
        assert_is(&set, bits);
        bits &= random_set(&seed, &kept);
        hs_ranges_intersect(&set, &kept);
        assert_is(&set, bits);
    }
}
