#include "analysis/inspect/tensors.h"

#include "analysis/holders/holders.h"

/* A tensor that lies deeper, as in a long autograd graph, goes by the path of its holder. */
enum {
    MOST_STEPS = 32
};

/* How the search reached a node: by an edge of `from`, or as the object of a binding. */
struct way {
    hs_node from; /* or HS_NO_NODE */
    uint32_t edge_or_binding;
    uint32_t depth; /* 0 until it is reached */
};

struct listing {
    const struct hs_heap *heap;
    const struct hs_places *places;
    struct way *ways;
    struct hs_arena *arena;
};

static bool is_users_variable(const struct hs_places *places, const struct hs_binding *binding)
{
    const struct hs_place *place = &places->tree.items[binding->place];
    return place->is_users && !place->is_temporary && !place->is_unnamed;
}

/* One breadth-first search from all the user's variables, or from all the others, names every node. */
static void search(struct listing *listing, bool from_users)
{
    const struct hs_places *places = listing->places;
    const struct hs_binding *bindings = places->bindings.items;
    HS_AUTO_VEC hs_nodes queue = {0};
    for (uint32_t index = 0; index < places->bindings.count; index++) {
        struct way *way = &listing->ways[bindings[index].node];
        if (is_users_variable(places, &bindings[index]) != from_users || way->depth > 1)
            continue;
        if (!way->depth)
            hs_vec_push(&queue, bindings[index].node);
        else if (is_users_variable(places, &bindings[way->edge_or_binding]) != from_users ||
                 places->tree.items[bindings[way->edge_or_binding].place].cost <=
                     places->tree.items[bindings[index].place].cost)
            continue;
        *way = (struct way){HS_NO_NODE, index, 1};
    }
    for (size_t next = 0; next < queue.count; next++) {
        hs_node node = queue.items[next];
        hs_graph_each_edge (edge, &listing->heap->graph, node) {
            hs_node child = hs_heap_content(listing->heap, edge);
            if (child == HS_NO_NODE || listing->ways[child].depth ||
                hs_map_find(&places->place_of_split, child))
                continue;
            listing->ways[child] = (struct way){node, edge, listing->ways[node].depth + 1};
            hs_vec_push(&queue, child);
        }
    }
}

/* NULL if no short path leads there. */
static const char *path_to(const struct listing *listing, hs_node node)
{
    uint32_t edges[MOST_STEPS];
    size_t count = 0;
    const struct way *way = &listing->ways[node];
    if (!way->depth || way->depth > MOST_STEPS)
        return NULL;
    for (; way->from != HS_NO_NODE; way = &listing->ways[way->from])
        edges[count++] = way->edge_or_binding;
    const struct hs_binding *binding = &listing->places->bindings.items[way->edge_or_binding];
    bool has_edge = binding->edge != HS_NO_EDGE;
    if (has_edge)
        edges[count++] = binding->edge;
    uint32_t place = has_edge ? binding->parent : binding->place;
    struct hs_position position =
        has_edge ? listing->places->tree.items[place].position : hs_position_at(binding->node);
    HS_CLEANUP(hs_arena_deinit) struct hs_arena scratch = {0};
    HS_AUTO_TEXT struct hs_text path = {0};
    hs_text_append(&path, hs_place_path(listing->heap, listing->places, place, &scratch));
    while (count--) {
        hs_step_spell(listing->heap, position, edges[count], &path);
        position = hs_step_take(listing->heap, position, edges[count]);
    }
    return hs_arena_string(listing->arena, hs_text_string(&path));
}

/* The Python object of a TensorImpl, or the TensorImpl itself if only C++ has it. */
static hs_node python_half(const struct hs_heap *heap, hs_node tensor)
{
    hs_each_referrer (referrer, &heap->referrers, tensor)
        if (hs_heap_kind(heap, referrer->node) == HS_KIND_OBJECT &&
            hs_heap_role(heap, referrer->node) == HS_ROLE_TENSOR &&
            hs_heap_follow(heap, referrer->node, HS_EDGE_HIDDEN) == tensor)
            return referrer->node;
    return tensor;
}

static struct hs_tensor_row describe(const struct listing *listing, hs_node tensor,
                                     const struct hs_tensor_facts *facts, const struct hs_report *report)
{
    const struct hs_heap *heap = listing->heap;
    hs_node node = python_half(heap, tensor);
    struct hs_tensor_row row = {
        .address = hs_graph_address(&heap->graph, node),
        .path = path_to(listing, listing->ways[node].depth ? node : tensor),
        .holder = report->holders.items[heap->holder_of[tensor]].path,
        .type =
            node == tensor ? NULL : hs_arena_string(listing->arena, hs_graph_type(&heap->graph, node)->name),
        .dtype = hs_arena_string(listing->arena, facts->dtype),
        .bytes = (int64_t)facts->viewed_bytes,
        .storage_bytes = HS_UNKNOWN,
        .requires_grad = facts->requires_grad,
    };
    row.path = row.path ? row.path : row.holder;
    row.shape.items =
        hs_arena_alloc(listing->arena, HS_MIN(facts->dimensions, UINT8_MAX) + 1, sizeof(int64_t));
    for (; row.shape.items && row.shape.count < HS_MIN(facts->dimensions, UINT8_MAX); row.shape.count++)
        row.shape.items[row.shape.count] =
            row.shape.count < HS_MOST_DIMENSIONS ? facts->sizes[row.shape.count] : HS_UNKNOWN;
    if (facts->grad_fn != HS_NO_NODE)
        row.grad_fn = hs_arena_string(listing->arena, hs_graph_type(&heap->graph, facts->grad_fn)->name);
    struct hs_storage_facts storage;
    if (facts->storage != HS_NO_NODE && hs_torch_storage_facts(heap->torch, facts->storage, &storage)) {
        row.storage = hs_graph_address(&heap->graph, facts->storage);
        row.storage_bytes = (int64_t)storage.bytes;
        row.device = hs_arena_string(listing->arena, storage.device);
    }
    return row;
}

struct hs_error *hs_tensors_list(const struct hs_heap *heap, const struct hs_holders *holders,
                                 const struct hs_report *report, struct hs_tensor_list *list)
{
    HS_AUTO_FREE struct way *ways = hs_alloc(heap->graph.nodes.count, sizeof(*ways));
    if (!ways)
        return hs_error_no_memory();
    struct listing listing = {heap, &holders->places, ways, &list->arena};
    search(&listing, true);
    search(&listing, false);
    HS_AUTO_VEC HS_VEC(struct hs_tensor_row) rows = {0};
    struct hs_tensor_facts facts;
    for (hs_node node = 0; node < heap->graph.nodes.count; node++)
        if (hs_heap_kind(heap, node) == HS_KIND_TENSOR && hs_heap_tensor_facts(heap, node, &facts))
            hs_vec_push(&rows, describe(&listing, node, &facts, report));
    hs_list_copy(&list->arena, list, &rows);
    return NULL;
}
