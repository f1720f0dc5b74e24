/* The graph's edges turned round: for each node, the nodes that refer to it. Dropped edges are left out. */
#pragma once

#include "graph/graph.h"

struct hs_referrer {
    hs_node node : 31;
    uint32_t is_internal : 1;
};

struct hs_referrers {
    uint32_t *first; /* one more than there are nodes */
    struct hs_referrer *items;
};

struct hs_error *hs_referrers_init(struct hs_referrers *referrers, const struct hs_graph *graph);
void hs_referrers_deinit(struct hs_referrers *referrers);

#define hs_each_referrer(referrer, referrers, node)                                          \
    for (const struct hs_referrer *referrer = (referrers)->items + (referrers)->first[node]; \
         (referrer) < (referrers)->items + (referrers)->first[(node) + 1]; (referrer)++)

static inline uint32_t hs_referrer_count(const struct hs_referrers *referrers, hs_node node)
{
    return referrers->first[node + 1] - referrers->first[node];
}

#define HS_NO_EDGE UINT32_MAX
/* The first edge between two nodes that is not dropped, or HS_NO_EDGE. Linear in `from`'s edges. */
uint32_t hs_graph_edge_between(const struct hs_graph *graph, hs_node from, hs_node to);
