/* Gives roots of their own to the blocks that no object owns: one for each library and C++ type, and one for
 * the lost. */
#pragma once

#include "native/cpp_types.h"
#include "native/scan/owners.h"
#include "native/scan/result.h"

/*
 * Sets `node_of` for those blocks, and fills native->roots. A block stays without a node if an unknown
 * mapping keeps it, or if it seems lost in a scan that did not look everywhere. `labels` is what
 * hs_label_blocks gave, and is overwritten.
 */
void hs_native_rows_assign(const struct hs_block_owners *owners, struct hs_cpp_types *types, uint32_t *labels,
                           struct hs_graph *graph, hs_node *node_of, struct hs_native *native);
