/* Runs a walk: hands the queued nodes to their visitors, in batches on all cores. */
#pragma once

#include "base/progress.h"
#include "graph/graph.h"

/*
 * Adds a desk, at which one more thread can fill drafts (draft.h). The caller gives it walkers, with cursors
 * of their own that point to it. The graph owns it. NULL when out of memory.
 */
struct hs_graph *hs_graph_add_desk(struct hs_graph *graph);

/* Expands every queued node, and those that they queue. It can be called again after more are added. */
struct hs_error *hs_graph_expand(struct hs_graph *graph, const struct hs_progress *progress);
