#include "support/unit.h"

#include "native/scan/blocks.h"
#include "native/scan/claims.h"

static uint32_t find_slowly(const struct hs_native_blocks *blocks, hs_addr address)
{
    for (uint32_t index = 0; index < blocks->list.count; index++)
        if (hs_range_contains(hs_native_block_range(&blocks->list.items[index]), address))
            return index;
    return HS_NO_NATIVE;
}

HS_TEST(native_blocks, the_index_agrees_with_a_search_of_every_block)
{
    static const uint64_t scales[] = {16, 16, 16, 300, 5000, 9 * HS_MIB};
    uint64_t seed = 1;
    struct hs_native_blocks blocks = {0};
    hs_addr end = 4 * HS_GIB - 100 * HS_MIB;
    for (int count = 0; count < 600; count++) {
        hs_addr start = end + 8 * hs_test_random(&seed, scales[hs_test_random(&seed, HS_COUNT(scales))] / 8);
        end = start + 8 + 8 * hs_test_random(&seed, scales[hs_test_random(&seed, HS_COUNT(scales))] / 8);
        hs_vec_push(&blocks.list, (struct hs_native_block){.start = start, .size = end - start});
    }
    hs_native_blocks_index(&blocks);
    hs_vec_each (block, &blocks.list) {
        struct hs_range range = hs_native_block_range(block);
        const hs_addr probes[] = {range.start - 1, range.start, range.start + block->size / 2, range.end - 1,
                                  range.end};
        for (size_t index = 0; index < HS_COUNT(probes); index++)
            ck_assert_uint_eq(hs_native_blocks_find(&blocks, probes[index]),
                              find_slowly(&blocks, probes[index]));
    }
    ck_assert_uint_eq(hs_native_blocks_find(&blocks, UINT64_MAX), HS_NO_NATIVE);
    hs_native_blocks_deinit(&blocks);
}

HS_TEST(native_blocks, a_large_block_that_lends_a_small_part_is_not_claimed)
{
    struct hs_graph graph;
    struct hs_starts starts = {0};
    struct hs_claims claims = {.starts = &starts};
    ck_assert_ptr_null(hs_graph_init(&graph));
    hs_graph_add_block(&graph, HS_TOP_NODE, 10 * HS_MIB + 16, 24, HS_BLOCK_PYTHON);
    hs_graph_add_block(&graph, HS_TOP_NODE, 20 * HS_MIB, HS_MIB, HS_BLOCK_ARRAY);
    hs_claims_update(&claims, &graph);
    ck_assert(hs_claims_cover(&claims, (struct hs_range){10 * HS_MIB, 10 * HS_MIB + 48}));
    ck_assert(!hs_claims_cover(&claims, (struct hs_range){10 * HS_MIB + 48, 10 * HS_MIB + 96}));
    ck_assert(hs_claims_cover(&claims, (struct hs_range){20 * HS_MIB - 64, 21 * HS_MIB + 64}));
    ck_assert(!hs_claims_cover(&claims, (struct hs_range){18 * HS_MIB, 22 * HS_MIB}));
    hs_claims_deinit(&claims);
    hs_starts_deinit(&starts);
    hs_graph_deinit(&graph);
}
