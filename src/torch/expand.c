/* Expands the nodes of C++ objects, in an order that suits the processor's caches. */
#include "base/ranges.h"
#include "torch/state.h"

enum {
    MOST_DIMENSIONS = 1 << 16,
    LONGEST_RUN = 256,
};

static void add_outer_sizes(struct hs_torch *torch, hs_node node, hs_addr tensor)
{
    uint64_t dimensions = hs_number_at(torch->memory, tensor, torch->fields.tensor.dimensions);
    if (dimensions > torch->fields.tensor.inline_dimensions && dimensions < MOST_DIMENSIONS)
        hs_graph_add_block(torch->graph, node,
                           hs_number_at(torch->memory, tensor, torch->fields.tensor.sizes),
                           dimensions * 2 * sizeof(int64_t), HS_BLOCK_TORCH);
}

static void expand(struct hs_torch *torch, hs_node node)
{
    const struct hs_class *class = hs_graph_type(torch->graph, node)->plan;
    if (!class)
        return;
    hs_addr object = hs_graph_address(torch->graph, node);
    const uint64_t *control = class->kind == HS_KIND_NATIVE ? hs_map_find(&torch->controls, node) : NULL;
    hs_torch_add_object(torch, node, class, object,
                        control ? *control : hs_torch_node_control(torch, class, object),
                        hs_edge(HS_EDGE_MEMBER, 0));
    hs_torch_walk(torch, node, object, class->plan);
    if (class->kind == HS_KIND_STORAGE)
        hs_torch_expand_storage(torch, node, object);
    if (class->kind == HS_KIND_TENSOR)
        add_outer_sizes(torch, node, object);
    if (class->kind == HS_KIND_TENSOR && class->is_opaque_tensor)
        hs_torch_expand_opaque_tensor(torch, node, object);
}

static bool is_torch_kind(enum hs_kind kind)
{
    return kind == HS_KIND_TENSOR || kind == HS_KIND_STORAGE || kind == HS_KIND_AUTOGRAD ||
           kind == HS_KIND_NATIVE;
}

/* The graph hands nodes over in order, so a run that it has passed is finished with. */
static bool was_expanded_early(struct hs_torch *torch, hs_node node)
{
    while (torch->next_run < torch->early_runs.count && torch->early_runs.items[torch->next_run].end <= node)
        torch->next_run++;
    return torch->next_run < torch->early_runs.count &&
           hs_range_contains(torch->early_runs.items[torch->next_run], node);
}

/*
 * A tensor and its graph were allocated together. Breadth first, a list of losses would be crossed once for
 * each level of its graphs, so what a node queues is expanded at once, while it is still in the cache.
 */
void hs_torch_expand(void *context, hs_node node)
{
    struct hs_torch *torch = context;
    struct hs_graph *graph = torch->graph;
    if (was_expanded_early(torch, node))
        return;
    struct hs_range run = {graph->nodes.count, graph->nodes.count};
    expand(torch, node);
    for (; run.end < graph->nodes.count && run.end - run.start < LONGEST_RUN; run.end++)
        if (is_torch_kind(hs_graph_type(graph, (hs_node)run.end)->kind))
            expand(torch, (hs_node)run.end);
    hs_ranges_append(&torch->early_runs, run);
}
