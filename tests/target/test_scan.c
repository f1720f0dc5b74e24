/* The scanner must find just what a plain test of each word finds. */
#include "support/unit.h"
#include "target/scan.h"

#define BASE UINT64_C(0x7000000)
enum {
    GRANULES = 3,
    WORDS = GRANULES * HS_GRANULE / sizeof(uint64_t),
};

static bool is_wanted(const struct hs_scan *scan, const uint64_t *words, hs_addr at)
{
    uint64_t word = words[(at - BASE) / sizeof(word)];
    bool is_in_hole = scan->memory && (at - BASE) / HS_GRANULE == 1;
    return at >= scan->rest.start && at + sizeof(word) <= scan->rest.end && !is_in_hole &&
           at % scan->stride == scan->phase && hs_range_contains(scan->values, word) &&
           (!scan->filter || (word >> 16) % HS_SCAN_FILTER_SIZE == 0);
}

HS_TEST(scan, finds_what_a_test_of_each_word_finds)
{
    static uint64_t words[WORDS];
    static struct hs_scan_filter filter;
    const uint8_t *bytes = (const uint8_t *)words;
    hs_scan_filter_add(&filter, (struct hs_range){UINT64_C(7) << 32, (UINT64_C(7) << 32) + 100});
    struct hs_memory memory;
    ck_assert(hs_memory_init(&memory, NULL, NULL));
    ck_assert(hs_memory_place(&memory, (struct hs_range){BASE, BASE + sizeof(words)}, bytes));
    ck_assert(hs_memory_place(&memory, (struct hs_range){BASE + HS_GRANULE, BASE + 2 * HS_GRANULE}, NULL));
    uint64_t seed = 1;
    size_t found = 0;
    for (int round = 0; round < 1000; round++) {
        /* The range straddles a multiple of 2 to the 32nd, and some words match in their low half alone. */
        struct hs_range values = {(UINT64_C(7) << 32) - 40, (UINT64_C(7) << 32) + hs_test_random(&seed, 80)};
        memset(words, 0, sizeof(words));
        for (int planted = 0; planted < 40; planted++)
            words[hs_test_random(&seed, WORDS)] =
                ((6 + hs_test_random(&seed, 3)) << 32) - 60 + hs_test_random(&seed, 160);
        struct hs_scan scan = hs_scan_copy(BASE, bytes, hs_test_random(&seed, sizeof(words) + 1), values);
        scan.rest.start += hs_test_random(&seed, 200);
        scan.memory = hs_test_random(&seed, 2) ? &memory : NULL;
        scan.stride >>= hs_test_random(&seed, 2);
        scan.phase = 8 * hs_test_random(&seed, 2) % scan.stride;
        scan.filter = hs_test_random(&seed, 3) ? NULL : &filter;
        scan.values.start -= hs_test_random(&seed, 4) ? 0 : UINT64_C(1) << 32;
        const struct hs_scan wanted = scan;
        for (hs_addr at = BASE; at < BASE + sizeof(words); at += sizeof(*words)) {
            if (!is_wanted(&wanted, words, at))
                continue;
            ck_assert(hs_scan_next(&scan) && scan.address == at && scan.word == hs_word(bytes, at - BASE));
            found++;
        }
        ck_assert(!hs_scan_next(&scan));
    }
    ck_assert_uint_gt(found, 1000);
    hs_memory_deinit(&memory);
}
