/* What a report says of one tensor or one autograd node. */
#include "torch/describe.h"

#include "torch/objects.h"

enum {
    /* For one node. A bound does no harm, since the counts only compare kept with released tensors. */
    MOST_SAVED = 256
};

static hs_node node_of_kind(const struct hs_graph *graph, hs_addr address, enum hs_kind kind)
{
    hs_node node = address ? hs_graph_find(graph, address) : HS_NO_NODE;
    return node != HS_NO_NODE && hs_graph_kind(graph, node) == kind ? node : HS_NO_NODE;
}

/* A Python tensor's TensorImpl is the end of its one hidden edge to such a node. */
static hs_node implementation(const struct hs_graph *graph, hs_node node)
{
    if (hs_graph_kind(graph, node) != HS_KIND_OBJECT || hs_graph_role(graph, node) != HS_ROLE_TENSOR)
        return hs_graph_kind(graph, node) == HS_KIND_TENSOR ? node : HS_NO_NODE;
    hs_graph_each_edge (edge, graph, node)
        if (hs_graph_kind(graph, graph->edge_targets.items[edge]) == HS_KIND_TENSOR)
            return graph->edge_targets.items[edge];
    return HS_NO_NODE;
}

hs_node hs_torch_storage_of(const struct hs_graph *graph, hs_node tensor)
{
    hs_node node = tensor == HS_NO_NODE ? tensor : implementation(graph, tensor);
    if (node == HS_NO_NODE)
        return node;
    hs_graph_each_edge (edge, graph, node)
        if (hs_graph_kind(graph, graph->edge_targets.items[edge]) == HS_KIND_STORAGE &&
            (graph->edge_labels.items[edge] & ~HS_EDGE_DROPPED) == hs_edge(HS_EDGE_HIDDEN, 0))
            return graph->edge_targets.items[edge];
    return HS_NO_NODE;
}

static void add_autograd_facts(struct hs_torch *torch, hs_addr meta, struct hs_tensor_facts *facts)
{
    const struct hs_torch_fields *fields = torch->fields;
    hs_addr grad_fn = meta ? hs_get(&torch->cursor, meta, fields->autograd.grad_fn) : 0;
    hs_addr grad = meta ? hs_get(&torch->cursor, meta, fields->autograd.grad) : 0;
    facts->grad_fn = node_of_kind(torch->graph, grad_fn, HS_KIND_AUTOGRAD);
    facts->grad = node_of_kind(torch->graph, grad, HS_KIND_TENSOR);
    facts->requires_grad = grad_fn || (meta && hs_get(&torch->cursor, meta, fields->autograd.requires_grad));
}

static bool read_facts(struct hs_torch *torch, hs_node node, bool with_autograd,
                       struct hs_tensor_facts *facts)
{
    const struct hs_torch_fields *fields = torch->fields;
    node = node == HS_NO_NODE ? node : implementation(torch->graph, node);
    if (node == HS_NO_NODE)
        return false;
    hs_addr tensor = hs_graph_address(torch->graph, node);
    uint8_t scratch[HS_LARGEST_CLASS];
    const uint8_t *bytes = hs_peek(torch->cursor.memory, tensor, fields->tensor.shape->size, scratch);
    if (!bytes)
        return false;
    uint64_t dtype = hs_get_in(bytes, fields->tensor.dtype);
    *facts = (struct hs_tensor_facts){
        .dtype = dtype < HS_MOST_DTYPES && fields->dtypes[dtype].name ? fields->dtypes[dtype].name : "tensor",
        .dimensions = (uint32_t)hs_get_in(bytes, fields->tensor.dimensions),
        .viewed_bytes = hs_torch_viewed_bytes(torch, tensor),
        .storage = hs_torch_storage_of(torch->graph, node),
    };
    add_autograd_facts(torch, with_autograd ? hs_get_in(bytes, fields->tensor.autograd) : 0, facts);
    return hs_read(torch->cursor.memory, hs_tensor_sizes(fields, tensor, bytes), facts->sizes,
                   HS_MIN(facts->dimensions, HS_MOST_DIMENSIONS) * sizeof(int64_t));
}

bool hs_torch_tensor_facts(struct hs_torch *torch, hs_node node, struct hs_tensor_facts *facts)
{
    return read_facts(torch, node, true, facts);
}

bool hs_torch_tensor_shape(struct hs_torch *torch, hs_node node, struct hs_tensor_facts *facts)
{
    return read_facts(torch, node, false, facts);
}

static void count_saved(struct hs_torch *torch, hs_addr saved, struct hs_autograd_facts *facts)
{
    uint32_t version = (uint32_t)hs_get(&torch->cursor, saved, torch->fields->saved.version);
    facts->newest_saved_version = HS_MAX(facts->newest_saved_version, version);
    hs_addr data = hs_get(&torch->cursor, saved, torch->fields->saved.data);
    if ((data && data != torch->library->undefined_tensor) ||
        hs_get(&torch->cursor, saved, torch->fields->saved.hooks))
        facts->saved_count++;
    else if (!hs_get(&torch->cursor, saved, torch->fields->saved.is_empty))
        facts->freed_count++;
}

static void count_all_saved(struct hs_torch *torch, const struct hs_ref_map *map, hs_addr object,
                            struct hs_autograd_facts *facts)
{
    for (uint32_t index = 0; map && index < map->ref_count; index++) {
        const struct hs_ref *ref = &map->refs[index];
        if (ref->kind == HS_REF_SAVED)
            count_saved(torch, object + ref->data, facts);
        if (ref->kind != HS_REF_VECTOR || ref->element != torch->fields->saved.shape)
            continue;
        hs_addr saved = hs_cursor_word(&torch->cursor, object + ref->data);
        hs_addr end = saved ? hs_cursor_word(&torch->cursor, object + ref->state) : 0;
        for (uint32_t left = MOST_SAVED; saved < end && left; saved += ref->element->size, left--)
            count_saved(torch, saved, facts);
    }
}

void hs_torch_note_autograd_facts(struct hs_torch *torch, hs_node node)
{
    const struct hs_class *class = hs_graph_type(torch->graph, node)->info;
    hs_addr object = hs_graph_address(torch->graph, node);
    struct hs_autograd_facts found = {
        .sequence_number = hs_get(&torch->cursor, object, torch->fields->node.sequence_number),
        .is_accumulator = class->is_accumulator,
    };
    count_all_saved(torch, class->map, object, &found);
    hs_addr function =
        class->is_python_node ? hs_get(&torch->cursor, object, torch->fields->function_object) : 0;
    if (function) {
        count_all_saved(torch, hs_ref_map_of(&torch->cache->maps, torch->fields->python_function), function,
                        &found);
        /* A custom function forgets how many it had. */
        found.freed_count += hs_get(&torch->cursor, function, torch->fields->function_is_freed) != 0;
    }
    _Static_assert(sizeof(found) <= HS_NOTE_BYTES, "the facts must fit in a note");
    hs_graph_add_note(torch->graph, node, &found, sizeof(found));
}

void hs_torch_keep_autograd_facts(void *context, hs_node node, const void *facts)
{
    struct hs_torch_memo *memo = ((struct hs_torch *)context)->memo;
    while (memo->positions.count <= node)
        if (!hs_vec_push(&memo->positions, 0))
            return;
    if (hs_vec_push(&memo->autograd, *(const struct hs_autograd_facts *)facts))
        memo->positions.items[node] = (uint32_t)memo->autograd.count;
}

bool hs_torch_autograd_facts(struct hs_torch *torch, hs_node node, struct hs_autograd_facts *facts)
{
    const struct hs_torch_memo *memo = torch->memo;
    uint32_t position = node < memo->positions.count ? memo->positions.items[node] : 0;
    if (position)
        *facts = memo->autograd.items[position - 1];
    return position;
}
