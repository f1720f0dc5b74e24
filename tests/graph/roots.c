#include "support/unit.h"

#include "graph/referrers.h"
#include "graph/roots.h"
#include "sample.h"

static struct hs_root_check settle(struct hs_graph *graph)
{
    struct hs_root_check check;
    hs_graph_add_root(graph, 1, HS_ROOT_MODULE, "module");
    ck_assert_ptr_null(hs_graph_settle_roots(graph, &check));
    return check;
}

HS_TEST(roots, a_cycle_is_garbage_and_does_not_share_what_is_named)
{
    struct hs_graph graph;
    sample_graph(&graph, 5, 1);
    graph.nodes.items[2].references = 2;
    sample_edge(&graph, 1, 2);
    sample_edge(&graph, 4, 5);
    sample_edge(&graph, 5, 4);
    sample_edge(&graph, 5, 3);
    sample_edge(&graph, 5, 2);
    ck_assert_uint_eq(settle(&graph).overcounted, 0);
    ck_assert_uint_eq(graph.roots.count, 2);
    ck_assert_uint_eq(graph.roots.items[1].root, HS_ROOT_GARBAGE);
    ck_assert_uint_eq(graph.roots.items[1].node, 4);
    ck_assert_uint_eq(hs_graph_edge_between(&graph, 5, 2), HS_NO_EDGE);
    ck_assert_uint_ne(hs_graph_edge_between(&graph, 5, 3), HS_NO_EDGE);
    hs_graph_deinit(&graph);
}

HS_TEST(roots, an_unexplained_reference_is_native_only_where_no_name_reaches)
{
    struct hs_graph graph;
    sample_graph(&graph, 3, 2);
    sample_edge(&graph, 1, 2);
    settle(&graph);
    ck_assert_uint_eq(graph.roots.count, 2);
    ck_assert_uint_eq(graph.roots.items[1].root, HS_ROOT_NATIVE);
    ck_assert_uint_eq(graph.roots.items[1].node, 3);
    hs_graph_deinit(&graph);
}

HS_TEST(roots, guesses_give_way_to_counts_and_certain_edges_are_checked)
{
    struct hs_graph graph;
    sample_graph(&graph, 4, 1);
    hs_graph_add_edge(&graph, 1, 2, HS_EDGE_GUESSED);
    hs_graph_add_edge(&graph, 1, 3, HS_EDGE_GUESSED);
    sample_edge(&graph, 2, 3);
    sample_edge(&graph, 2, 4);
    sample_edge(&graph, 1, 4);
    struct hs_root_check check = settle(&graph);
    ck_assert_uint_ne(hs_graph_edge_between(&graph, 1, 2), HS_NO_EDGE);
    ck_assert_uint_eq(hs_graph_edge_between(&graph, 1, 3), HS_NO_EDGE);
    ck_assert_uint_eq(check.overcounted, 1);
    ck_assert_uint_eq(check.example, 4);
    hs_graph_deinit(&graph);
}
