/* Visits the nodes of C++ objects, in an order that suits the processor's caches. */
#include "base/ranges.h"
#include "torch/nodes.h"
#include "torch/objects.h"
#include "torch/storages.h"
#include "torch/torch.h"
#include "torch/walk.h"
#include "torch/wrappers.h"

enum {
    MOST_DIMENSIONS = 1 << 16,
    LONGEST_RUN = 256,
};

static void add_outer_sizes(struct hs_torch *torch, hs_node node, hs_addr tensor)
{
    uint64_t dimensions = hs_get(&torch->cursor, tensor, torch->fields->tensor.dimensions);
    if (dimensions > torch->fields->tensor.inline_dimensions && dimensions < MOST_DIMENSIONS)
        hs_graph_add_block(torch->graph, node, hs_get(&torch->cursor, tensor, torch->fields->tensor.sizes),
                           dimensions * 2 * sizeof(int64_t), HS_BLOCK_TORCH);
}

static void visit(struct hs_torch *torch, hs_node node)
{
    const struct hs_class *class = hs_graph_type(torch->graph, node)->info;
    if (!class)
        return;
    hs_addr object = hs_graph_address(torch->graph, node);
    const uint64_t *control =
        class->kind == HS_KIND_NATIVE ? hs_map_find(&torch->walk->controls, node) : NULL;
    hs_torch_add_object(torch, node, class, object,
                        control ? *control : hs_torch_node_control(torch, class, object),
                        hs_edge(HS_EDGE_MEMBER, 0));
    hs_torch_trace(torch, node, object, class->map);
    if (class->kind == HS_KIND_STORAGE)
        hs_torch_visit_storage(torch, node, object);
    if (class->kind == HS_KIND_TENSOR)
        add_outer_sizes(torch, node, object);
    if (class->kind == HS_KIND_TENSOR && class->is_opaque_tensor)
        hs_torch_visit_opaque_tensor(torch, node, object);
}

static bool is_torch_kind(enum hs_kind kind)
{
    return kind == HS_KIND_TENSOR || kind == HS_KIND_STORAGE || kind == HS_KIND_AUTOGRAD ||
           kind == HS_KIND_NATIVE;
}

/* The graph visits nodes in order, so runs that end before `node` need not be searched again. */
static bool was_visited_early(struct hs_torch *torch, hs_node node)
{
    while (torch->walk->next_run < torch->walk->early_runs.count &&
           torch->walk->early_runs.items[torch->walk->next_run].end <= node)
        torch->walk->next_run++;
    return torch->walk->next_run < torch->walk->early_runs.count &&
           hs_range_contains(torch->walk->early_runs.items[torch->walk->next_run], node);
}

/*
 * A tensor and its graph were allocated together. Breadth first, a list of losses would be crossed once for
 * each level of its graphs, so what a node queues is visited at once, while it is still in the cache.
 */
static void visit_run(void *context, hs_node node)
{
    struct hs_torch *torch = context;
    struct hs_graph *graph = torch->graph;
    if (was_visited_early(torch, node))
        return;
    struct hs_range run = {graph->nodes.count, graph->nodes.count};
    visit(torch, node);
    for (; run.end < graph->nodes.count && run.end - run.start < LONGEST_RUN; run.end++)
        if (is_torch_kind(hs_graph_type(graph, (hs_node)run.end)->kind))
            visit(torch, (hs_node)run.end);
    hs_ranges_append(&torch->walk->early_runs, run);
}

struct hs_error *hs_torch_begin(struct hs_torch *torch, struct hs_graph *graph)
{
    static const enum hs_kind kinds[] = {HS_KIND_TENSOR, HS_KIND_STORAGE, HS_KIND_AUTOGRAD, HS_KIND_NATIVE};
    torch->graph = graph;
    torch->walk->items_left = hs_target_most_items(torch->target);
    for (size_t index = 0; index < HS_COUNT(kinds); index++)
        hs_graph_set_visitor(graph, kinds[index], visit_run, torch);
    hs_torch_extend_python(torch);
    return NULL;
}
