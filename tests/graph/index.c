#include "graph/graph.h"
#include "support/unit.h"

HS_TEST(index, finds_each_node_at_its_address_alone_however_dense_they_lie)
{
    enum {
        WORDS = 8 * 512
    };
    const hs_addr base = UINT64_C(0x7f00ffffc000);
    for (uint64_t seed = 1, tries = 8; tries <= WORDS; tries *= 2) {
        struct hs_graph graph;
        ck_assert_ptr_null(hs_graph_init(&graph));
        hs_node expected[WORDS] = {0};
        for (uint64_t tried = 0; tried < tries; tried++) {
            uint64_t word = hs_test_random(&seed, WORDS);
            hs_node node = hs_graph_add_node(&graph, base + word * sizeof(hs_addr), 0, 1);
            ck_assert_int_eq(node == HS_NO_NODE, expected[word] || expected[word ^ 1]);
            if (node != HS_NO_NODE)
                expected[word] = node;
        }
        size_t wrong = 0;
        for (uint64_t offset = 0; offset < WORDS * sizeof(hs_addr); offset++) {
            hs_node node = offset % sizeof(hs_addr) ? 0 : expected[offset / sizeof(hs_addr)];
            wrong += hs_graph_find(&graph, base + offset) != (node ? node : HS_NO_NODE);
        }
        ck_assert_uint_eq(wrong, 0);
        hs_graph_deinit(&graph);
    }
}
