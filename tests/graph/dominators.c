#include "support/unit.h"

#include "graph/dominators.h"
#include "sample.h"

enum {
    MOST_NODES = 40
};

/* What the top reaches when `removed` is taken away, as a bit set. */
static uint64_t reached_without(const struct hs_graph *graph, hs_node removed)
{
    uint64_t reached = 1;
    for (uint64_t before = 0; before != reached;) {
        before = reached;
        for (hs_node node = 0; node < graph->nodes.count; node++)
            hs_graph_each_edge (edge, graph, node)
                if (reached >> node & 1 && graph->edge_targets.items[edge] != removed)
                    reached |= UINT64_C(1) << graph->edge_targets.items[edge];
    }
    return reached;
}

static void solve(const struct hs_graph *graph, struct hs_dominators *dominators)
{
    struct hs_referrers referrers;
    ck_assert_ptr_null(hs_dominators_init(dominators, graph, &referrers));
    hs_referrers_deinit(&referrers);
}

static uint64_t subtree(const struct hs_dominators *dominators, hs_node root)
{
    uint64_t nodes = UINT64_C(1) << root;
    for (size_t index = 1; index < dominators->count; index++)
        nodes |= (nodes >> dominators->parent[dominators->order[index]] & 1) << dominators->order[index];
    return nodes;
}

HS_TEST(dominators, a_node_dominates_what_is_lost_without_it)
{
    for (uint64_t seed = 0; seed < 2000; seed++) {
        uint64_t state = seed << 32;
        uint32_t count = 1 + (uint32_t)hs_test_random(&state, MOST_NODES);
        struct hs_graph graph;
        sample_graph(&graph, count, 1);
        for (uint64_t edges = count + hs_test_random(&state, 2 * (uint64_t)count); edges; edges--) {
            hs_node from = (hs_node)hs_test_random(&state, count + 1);
            bool is_next = from < count && hs_test_random(&state, 2);
            sample_edge(&graph, from, is_next ? from + 1 : 1 + (hs_node)hs_test_random(&state, count));
        }
        struct hs_dominators dominators;
        solve(&graph, &dominators);
        uint64_t all = reached_without(&graph, HS_NO_NODE);
        ck_assert_uint_eq(dominators.count, (size_t)__builtin_popcountll(all));
        for (hs_node node = 1; node <= count; node++)
            if (all >> node & 1 && subtree(&dominators, node) != (all & ~reached_without(&graph, node)))
                ck_abort_msg("node %u of seed %u", node, (unsigned)seed);
        hs_dominators_deinit(&dominators);
        hs_graph_deinit(&graph);
    }
}

HS_TEST(dominators, a_deep_chain_that_shares_its_leaves_with_a_list)
{
    const hs_node links = 200000;
    const hs_node list = 2 * links + 1;
    struct hs_graph graph;
    sample_graph(&graph, list, 1);
    sample_edge(&graph, HS_TOP_NODE, 1);
    sample_edge(&graph, HS_TOP_NODE, list);
    for (hs_node link = 1; link <= links; link++) {
        sample_edge(&graph, link, HS_MIN(link + 1, links));
        sample_edge(&graph, link, links + link);
    }
    for (hs_node link = 1; link <= links; link++)
        sample_edge(&graph, list, links + link);

    struct hs_dominators dominators;
    solve(&graph, &dominators);
    ck_assert_uint_eq(dominators.parent[links], links - 1);
    ck_assert_uint_eq(dominators.parent[list - 1], HS_TOP_NODE);
    hs_dominators_deinit(&dominators);
    hs_graph_deinit(&graph);
}
