/*
 * Finds the blocks that several objects keep together, and gives each a node, so that the graph's analysis
 * names all their holders. A second pointer counts only with evidence that it is not stale: it is as near as
 * the first, or the block starts with a reference count above one.
 */
#pragma once

#include "native/cpp_types.h"
#include "native/scan/owners.h"

/* An edge that the graph is to get. */
struct hs_new_edge {
    hs_node from, to;
    bool is_scanned; /* it leads to a node that a walker made */
};
typedef HS_VEC(struct hs_new_edge) hs_new_edges;

/* Sets `node_of` for each block that an object owns: that object, or the node of a shared block. */
void hs_sharing_assign(const struct hs_block_owners *owners, struct hs_cpp_types *types,
                       struct hs_graph *graph, hs_node *node_of, hs_new_edges *edges);
