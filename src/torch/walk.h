/* Follows reference maps. What has one owner becomes blocks of its node, and what is shared gets a node. */
#pragma once

#include "torch/classes.h"

/* Adds to `node` the edges and blocks of the object, and of all that it alone owns. */
void hs_torch_trace(struct hs_torch *torch, hs_node node, hs_addr object, const struct hs_ref_map *map);
/* Adds an object's blocks, and scans the bytes that its class's map leaves out. `control` may be 0. */
void hs_torch_add_object(struct hs_torch *torch, hs_node node, const struct hs_class *class, hs_addr object,
                         hs_addr control, hs_edge_label label);
