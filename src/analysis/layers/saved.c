#include "analysis/layers/saved.h"

#include "analysis/layers/attributes.h"

enum {
    MOST_OBJECTS = 1 << 12,
    MOST_CALLABLE_PARTS = 64,
    /* A custom function's ctx is one step from its node, and what a hook packed for it is two. */
    DEEPEST_INSTANCE = 2,
};

struct pending {
    hs_node node;
    uint32_t depth;
    bool is_in_checkpoint;
};
typedef HS_VEC(struct pending) pending_list;

static const char *field_of(const struct hs_heap *heap, uint32_t edge)
{
    hs_edge_label label = heap->graph.edge_labels.items[edge];
    return hs_edge_spelling(label) == HS_EDGE_FIELD ? hs_edge_field_name(label) : NULL;
}

/* A node's other fields are its inputs, its hooks and its metadata. */
static bool leads_to_saved(const struct hs_heap *heap, uint32_t edge)
{
    hs_node child = hs_heap_content(heap, edge);
    if (child == HS_NO_NODE || hs_heap_kind(heap, child) == HS_KIND_AUTOGRAD)
        return false;
    const char *field = field_of(heap, edge);
    return !field || !(strstr(field, "hook") || strstr(field, "metadata") || strcmp(field, "variable") == 0);
}

bool hs_may_have_saved(const struct hs_heap *heap, hs_node node)
{
    hs_graph_each_edge (edge, &heap->graph, node)
        if (leads_to_saved(heap, edge))
            return true;
    return false;
}

static void add_tensor(struct hs_saved_finder *finder, hs_node tensor, const char *field, bool is_checkpoints)
{
    const struct hs_heap *heap = finder->tree->heap;
    hs_nodes *parts = &finder->parts;
    parts->count = 0;
    hs_tensor_parts(heap, tensor, parts);
    /* A weight that FSDP has resharded has no data, but it still tells whose node this is. */
    if (!parts->count)
        hs_vec_push(parts, hs_tensor_impl(heap, tensor));
    hs_vec_each (part, parts)
        hs_vec_push(&finder->tensors, (struct hs_saved_tensor){*part, field, is_checkpoints});
}

/* The callable is a module, or a method, a partial or a closure that leads to some. */
static void find_checkpointed(struct hs_saved_finder *finder, hs_node callable)
{
    const struct hs_heap *heap = finder->tree->heap;
    hs_node parts[MOST_CALLABLE_PARTS] = {callable};
    for (size_t next = 0, count = 1; next < count; next++) {
        enum hs_role role = hs_heap_role(heap, parts[next]);
        finder->checkpointed =
            hs_common_module(finder->tree, finder->checkpointed, hs_module_number(finder->tree, parts[next]));
        if (role != HS_ROLE_FUNCTION && role != HS_ROLE_CELL && role != HS_ROLE_SEQUENCE)
            continue;
        hs_graph_each_edge (edge, &heap->graph, parts[next])
            if (count < MOST_CALLABLE_PARTS && hs_heap_content(heap, edge) != HS_NO_NODE)
                parts[count++] = hs_heap_content(heap, edge);
    }
}

static bool is_checkpoints_function(const struct hs_heap *heap, hs_node function)
{
    struct hs_code_place place;
    return hs_python_place(heap->python, function, &place) && place.file &&
           hs_ends_with(place.file, "torch/utils/checkpoint.py");
}

/* A hook or a ctx can lead to the whole program, so the search enters only what is known to be the node's. */
static bool may_enter(const struct hs_heap *heap, struct pending *object)
{
    if (hs_heap_has_flag(heap, object->node, HS_TYPE_MODEL | HS_TYPE_OPTIMIZER))
        return false;
    switch (hs_heap_role(heap, object->node)) {
    case HS_ROLE_FUNCTION:
        return object->is_in_checkpoint = is_checkpoints_function(heap, object->node);
    case HS_ROLE_CELL:
    case HS_ROLE_MAPPING:
    case HS_ROLE_SEQUENCE:
        return true;
    case HS_ROLE_INSTANCE:
    case HS_ROLE_OTHER:
        if (hs_has_type(heap, object->node, "CheckpointFunctionBackward"))
            object->is_in_checkpoint = true;
        return object->depth <= DEEPEST_INSTANCE || hs_heap_kind(heap, object->node) == HS_KIND_NATIVE ||
               hs_has_type(heap, object->node, "_CheckpointFrame") ||
               hs_has_type(heap, object->node, "SavedTensor") ||
               hs_has_type(heap, object->node, "WeakKeyDictionary");
    default:
        return false;
    }
}

/* True if the edge is one of a checkpoint's own parts, which this has then dealt with. */
static bool follow_checkpoint_part(struct hs_saved_finder *finder, uint32_t edge, pending_list *pending)
{
    const struct hs_heap *heap = finder->tree->heap;
    hs_node child = hs_heap_content(heap, edge);
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_step_name(heap, edge, &text);
    const char *name = hs_text_string(&text);
    struct hs_tensor_facts facts;
    if (strcmp(name, "fn") == 0 || strcmp(name, "function") == 0 || strcmp(name, "run_function") == 0)
        find_checkpointed(finder, child);
    else if (strcmp(name, "input_saver") == 0 && hs_heap_tensor_facts(heap, child, &facts) &&
             facts.grad_fn != HS_NO_NODE)
        hs_vec_push(pending, (struct pending){facts.grad_fn, 0, true});
    else
        return hs_starts_with(name, "fwd_"); /* The random generators' states are no activations. */
    return true;
}

static void search_edges(struct hs_saved_finder *finder, struct pending from, pending_list *pending)
{
    const struct hs_heap *heap = finder->tree->heap;
    hs_graph_each_edge (edge, &heap->graph, from.node) {
        if (!leads_to_saved(heap, edge) ||
            (from.is_in_checkpoint && follow_checkpoint_part(finder, edge, pending)))
            continue;
        struct pending to = {hs_heap_content(heap, edge), from.depth + 1, from.is_in_checkpoint};
        const char *field = field_of(heap, edge);
        /* An object that is a plain attribute of a ctx is context, such as FSDP's state. */
        if (from.depth && !field)
            to.depth += DEEPEST_INSTANCE;
        if (hs_tensor_impl(heap, to.node) != HS_NO_NODE)
            add_tensor(finder, to.node, field, from.is_in_checkpoint);
        else if (pending->count < MOST_OBJECTS && !hs_map_find(&finder->searched, to.node) &&
                 hs_map_set(&finder->searched, to.node, true) && may_enter(heap, &to))
            hs_vec_push(pending, to);
    }
}

void hs_saved_find(struct hs_saved_finder *finder, hs_node node)
{
    finder->tensors.count = 0;
    finder->checkpointed = HS_NO_LAYER;
    HS_AUTO_VEC pending_list pending = {0};
    search_edges(finder, (struct pending){.node = node}, &pending);
    for (size_t next = 0; next < HS_MIN(pending.count, MOST_OBJECTS); next++)
        search_edges(finder, pending.items[next], &pending);
}

void hs_saved_finder_deinit(struct hs_saved_finder *finder)
{
    hs_map_deinit(&finder->searched);
    hs_vec_deinit(&finder->tensors);
    hs_vec_deinit(&finder->parts);
}
