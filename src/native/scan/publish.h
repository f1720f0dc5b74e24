/* Adds the scan's result to the graph. `node_of` gives each native block's owner there, or HS_NO_NODE. */
#pragma once

#include "native/scan/result.h"
#include "native/scan/sharing.h"
#include "native/scan/sources.h"

/* Adds `edges`, and those from objects' native memory to other nodes. It fills native->is_pointed_to. */
void hs_publish_edges(const struct hs_block_owners *owners, const hs_node *node_of,
                      hs_node_pointers *from_objects, hs_new_edges *edges, struct hs_graph *graph,
                      struct hs_native *native);
/* It fills native->kinds. */
void hs_publish_blocks(const struct hs_native_blocks *blocks, const hs_node *node_of,
                       const struct hs_claims *claims, const struct hs_cpp_types *types,
                       struct hs_graph *graph, struct hs_native *native);
