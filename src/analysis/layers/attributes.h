/* Reads Python attributes from the graph, and finds the tensors that make up a tensor. */
#pragma once

#include "analysis/heap.h"

/* The value of an instance's own attribute, or HS_NO_NODE. `object` may be HS_NO_NODE. */
hs_node hs_attribute(const struct hs_heap *heap, hs_node object, const char *name);
bool hs_has_type(const struct hs_heap *heap, hs_node node, const char *name);

/* The TensorImpl of a Python tensor, or `node` itself if it is one. Else HS_NO_NODE. */
hs_node hs_tensor_impl(const struct hs_heap *heap, hs_node node);
/* The node that owns a storage's data: itself, or the storage or array that it borrows from. Or HS_NO_NODE.
 */
hs_node hs_data_owner(const struct hs_heap *heap, hs_node storage);
/*
 * Appends the TensorImpls that have a tensor's data. For most that is its own. A sparse tensor has indices
 * and values, and a wrapper such as DTensor has tensors as attributes.
 */
void hs_tensor_parts(const struct hs_heap *heap, hs_node tensor, hs_nodes *parts);
/* Appends the edges to the tensors that are attributes of a Python object. */
typedef HS_VEC(uint32_t) hs_edges;
void hs_tensor_attributes(const struct hs_heap *heap, hs_node object, hs_edges *edges);
