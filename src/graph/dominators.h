/*
 * The dominator tree: a node's dominator is the nearest node that every path from the top to it passes
 * through, so a node keeps alive exactly what it dominates. Near-linear time, and no recursion.
 */
#pragma once

#include "graph/referrers.h"

struct hs_dominators {
    hs_node *parent; /* the immediate dominator; HS_TOP_NODE for the top and what it cannot reach */
    hs_node *order;  /* the nodes that the top reaches, each after its dominator */
    size_t count;    /* of `order` */
};

/* It needs the referrers, and makes them on another core meanwhile. Deinit both whatever it gives. */
struct hs_error *hs_dominators_init(struct hs_dominators *dominators, const struct hs_graph *graph,
                                    struct hs_referrers *referrers);
void hs_dominators_deinit(struct hs_dominators *dominators);
