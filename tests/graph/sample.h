/* Small graphs for the tests of graph/. */
#pragma once

#include "graph/graph.h"

/* A graph of the top and `count` nodes, numbered from 1, each of which records `references`. */
static inline void sample_graph(struct hs_graph *graph, uint32_t count, uint32_t references)
{
    ck_assert_ptr_null(hs_graph_init(graph));
    for (uint32_t node = 1; node <= count; node++)
        ck_assert(hs_graph_add_node(graph, (hs_addr)node * 16, 0, references) == node);
}

static inline void sample_edge(struct hs_graph *graph, hs_node from, hs_node to)
{
    hs_graph_add_edge(graph, from, to, hs_edge(HS_EDGE_HIDDEN, 0));
}
