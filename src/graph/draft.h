/*
 * A draft is a small graph in which one thread visits a batch of nodes, while the whole graph goes on
 * growing. Its first nodes are the batch's. What they lead to and the whole graph lacked comes after them,
 * perhaps several times over: merging sorts that out.
 *
 * A draft sees the whole graph as it was when the batch was made, and merges come in the order of the
 * batches. So the graph is the same whichever thread does what, and however many there are.
 */
#pragma once

#include "graph/graph.h"

enum {
    HS_BATCH_NODES = 256
};

/* Where a draft's arrays ended after one visit. */
struct hs_visit {
    hs_node node;
    uint32_t blocks, opaque, notes, parts, folded, late_edges;
    uint32_t folded_objects; /* of this visit alone */
    bool is_deferred;
};

/* Some nodes of the whole graph, or one part of a container. */
struct hs_batch {
    size_t count;
    hs_node nodes[HS_BATCH_NODES];
    struct hs_node_info infos[HS_BATCH_NODES];
    struct hs_part part; /* its `visit` is NULL if the batch is no part */

    /* The whole graph, when the batch was made. */
    hs_node horizon;
    struct hs_type *types;
    size_t type_count;
    uint64_t items_left;
};

/* What a batch gave. A zeroed one is empty, and one that has been merged can be used again. */
struct hs_draft {
    struct hs_graph graph;
    HS_VEC(struct hs_visit) visits;
    hs_nodes numbers; /* for each of its nodes, that in the whole graph */
};

/* Visits `node` on the whole graph, and then some of the nodes that only it leads to. */
void hs_graph_visit(struct hs_graph *graph, hs_node node);
/* Fills `draft`, through the walkers of `desk`, which is one of the whole graph's `desks`. */
void hs_draft_fill(struct hs_draft *draft, const struct hs_batch *batch, struct hs_graph *desk);
/* Adds it to the whole graph, and runs the visits that were deferred. */
void hs_draft_merge(struct hs_draft *draft, const struct hs_batch *batch, struct hs_graph *graph);
void hs_draft_deinit(struct hs_draft *draft);
