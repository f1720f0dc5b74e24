#include "analysis/layers/attributes.h"

#include "analysis/holders/steps.h"

enum {
    MOST_BORROWINGS = 4,
    MOST_WRAPPED_TENSORS = 64,
};

static hs_node named_child(const struct hs_heap *heap, hs_node node, const char *name)
{
    hs_graph_each_edge (edge, &heap->graph, node)
        if (hs_heap_content(heap, edge) != HS_NO_NODE && hs_step_is_named(heap, edge, name))
            return hs_heap_content(heap, edge);
    return HS_NO_NODE;
}

hs_node hs_attribute(const struct hs_heap *heap, hs_node object, const char *name)
{
    if (object == HS_NO_NODE)
        return HS_NO_NODE;
    hs_node dict = hs_heap_follow(heap, object, HS_EDGE_ATTRIBUTES);
    hs_node value = dict == HS_NO_NODE ? dict : named_child(heap, dict, name);
    return value == HS_NO_NODE ? named_child(heap, object, name) : value;
}

bool hs_has_type(const struct hs_heap *heap, hs_node node, const char *name)
{
    return node != HS_NO_NODE && strcmp(hs_graph_type(&heap->graph, node)->name, name) == 0;
}

static hs_node child_of_kind(const struct hs_heap *heap, hs_node node, enum hs_kind kind)
{
    hs_graph_each_edge (edge, &heap->graph, node) {
        hs_node child = heap->graph.edge_targets.items[edge];
        if (hs_edge_spelling(heap->graph.edge_labels.items[edge]) == HS_EDGE_HIDDEN &&
            hs_heap_kind(heap, child) == kind && hs_heap_role(heap, child) == HS_ROLE_TENSOR)
            return child;
    }
    return HS_NO_NODE;
}

hs_node hs_tensor_impl(const struct hs_heap *heap, hs_node node)
{
    if (node == HS_NO_NODE || hs_heap_role(heap, node) != HS_ROLE_TENSOR)
        return HS_NO_NODE;
    if (hs_heap_kind(heap, node) == HS_KIND_OBJECT)
        return child_of_kind(heap, node, HS_KIND_TENSOR);
    return hs_heap_kind(heap, node) == HS_KIND_TENSOR ? node : HS_NO_NODE;
}

/* The walker gives a storage that borrows its data an uncounted edge to the data's owner. */
static hs_node lender_of(const struct hs_heap *heap, hs_node storage)
{
    hs_node lender = HS_NO_NODE;
    hs_graph_each_edge (edge, &heap->graph, storage) {
        hs_node child = heap->graph.edge_targets.items[edge];
        if (hs_heap_payload(heap, child))
            return child;
        if (hs_heap_kind(heap, child) == HS_KIND_STORAGE)
            lender = child;
    }
    return lender;
}

hs_node hs_data_owner(const struct hs_heap *heap, hs_node storage)
{
    for (int count = 0; storage != HS_NO_NODE && count < MOST_BORROWINGS; count++) {
        if (hs_heap_payload(heap, storage))
            return storage;
        storage = lender_of(heap, storage);
    }
    return HS_NO_NODE;
}

static void add_tensor_edges(const struct hs_heap *heap, hs_node node, hs_edges *edges)
{
    hs_graph_each_edge (edge, &heap->graph, node) {
        hs_node child = hs_heap_content(heap, edge);
        if (hs_tensor_impl(heap, child) != HS_NO_NODE && hs_heap_kind(heap, child) == HS_KIND_OBJECT)
            hs_vec_push(edges, edge);
    }
}

void hs_tensor_attributes(const struct hs_heap *heap, hs_node object, hs_edges *edges)
{
    if (object == HS_NO_NODE || hs_heap_kind(heap, object) != HS_KIND_OBJECT)
        return;
    add_tensor_edges(heap, object, edges);
    hs_node dict = hs_heap_follow(heap, object, HS_EDGE_ATTRIBUTES);
    if (dict != HS_NO_NODE)
        add_tensor_edges(heap, dict, edges);
}

static void add_wrapped(const struct hs_heap *heap, hs_node tensor, hs_node impl, hs_nodes *pending)
{
    HS_AUTO_VEC hs_edges edges = {0};
    hs_tensor_attributes(heap, tensor == impl ? child_of_kind(heap, impl, HS_KIND_OBJECT) : tensor, &edges);
    hs_graph_each_edge (edge, &heap->graph, impl)
        if (hs_heap_kind(heap, heap->graph.edge_targets.items[edge]) == HS_KIND_TENSOR &&
            !hs_step_is_named(heap, edge, "grad") && !hs_step_is_named(heap, edge, "_base"))
            hs_vec_push(&edges, edge);
    hs_vec_each (edge, &edges)
        hs_vec_push(pending, heap->graph.edge_targets.items[*edge]);
}

void hs_tensor_parts(const struct hs_heap *heap, hs_node tensor, hs_nodes *parts)
{
    HS_AUTO_VEC hs_nodes pending = {0};
    for (size_t next = 0; next < MOST_WRAPPED_TENSORS; tensor = pending.items[next++]) {
        hs_node impl = hs_tensor_impl(heap, tensor);
        if (impl != HS_NO_NODE &&
            hs_data_owner(heap, child_of_kind(heap, impl, HS_KIND_STORAGE)) != HS_NO_NODE)
            hs_vec_push(parts, impl);
        else if (impl != HS_NO_NODE)
            add_wrapped(heap, tensor, impl, &pending);
        if (next == pending.count)
            return;
    }
}
