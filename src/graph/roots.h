/*
 * Settles why each node is alive, once the walk is over.
 *
 * An object that records more references than the walk found is held by native code; what no root reaches is
 * garbage. Both kinds get roots here. A weaker kind of root counts only for what no stronger kind reaches, so
 * its edges into the rest are marked HS_EDGE_DROPPED, as are guesses that the counts have no room for.
 * Afterwards HS_TOP_NODE has an edge to each root, and reaches every node.
 */
#pragma once

#include "graph/graph.h"

struct hs_root_check {
    uint64_t overcounted; /* nodes with more certain edges than references: torn, or misread */
    hs_node example;      /* one of them */
};

struct hs_error *hs_graph_settle_roots(struct hs_graph *graph, struct hs_root_check *check);
