#include "graph/draft.h"

#include <string.h>

enum {
    /*
     * A tensor and its graph were allocated together, as were a record and its fields. So what only one node
     * leads to is visited at once, while it is in the cache. These bound that, for one node and for a batch.
     */
    LONGEST_RUN = 1 << 10,
    MOST_VISITS = 32 * HS_BATCH_NODES,
    PREFETCH_DISTANCE = 8,
};

static void call_visitor(struct hs_graph *graph, hs_node node)
{
    const struct hs_walker *walker = &graph->walkers[hs_graph_kind(graph, node)];
    graph->nodes.items[node].is_expanded = true;
    if (walker->visit)
        walker->visit(walker->context, node);
}

static bool is_private(const struct hs_graph *graph, size_t node)
{
    return graph->nodes.items[node].references == 1;
}

void hs_graph_visit(struct hs_graph *graph, hs_node node)
{
    size_t first = graph->nodes.count;
    call_visitor(graph, node);
    for (size_t next = first; next < HS_MIN(graph->nodes.count, first + LONGEST_RUN); next++)
        if (is_private(graph, next))
            call_visitor(graph, (hs_node)next);
}

static void visit_part(struct hs_graph *graph, struct hs_part part, hs_node node)
{
    part.node = node;
    part.visit(graph->walkers[hs_graph_kind(graph, node)].context, &part);
}

/* `part` is NULL for a visit of the whole node. */
static void visit_in_draft(struct hs_draft *draft, struct hs_graph *desk, hs_node node,
                           const struct hs_part *part)
{
    uint64_t items_left = desk->items_left;
    desk->folded_objects = 0;
    desk->is_deferred = false;
    if (part)
        visit_part(desk, *part, node);
    else
        call_visitor(desk, node);
    if (desk->is_deferred)
        desk->items_left = items_left;
    hs_vec_push(&draft->visits,
                (struct hs_visit){node, (uint32_t)desk->blocks.count, (uint32_t)desk->opaque.count,
                                  (uint32_t)desk->notes.count, (uint32_t)desk->parts.count,
                                  (uint32_t)desk->folded.count, (uint32_t)desk->late_edges.count,
                                  (uint32_t)desk->folded_objects, desk->is_deferred});
}

/* The walkers point to the desk, so the draft's arrays are moved there. */
static bool set_up(struct hs_draft *draft, const struct hs_batch *batch, struct hs_graph *desk)
{
    struct hs_graph *own = &draft->graph;
    memcpy(own->walkers, desk->walkers, sizeof(own->walkers));
    own->index = desk->index;
    own->recent = desk->recent;
    own->is_draft = true;
    own->horizon = batch->horizon;
    own->types.items = batch->types;
    own->types.count = batch->type_count;
    own->items_left = batch->items_left;
    own->nodes.count = own->sorts.count = own->unlisted_bytes.count = 0;
    own->edge_targets.count = own->edge_labels.count = own->blocks.count = own->opaque.count = 0;
    own->folded.count = own->late_edges.count = 0;
    own->roots.count = own->notes.count = own->parts.count = draft->visits.count = 0;
    *desk = *own;
    for (const struct hs_node_info *info = batch->infos; info < batch->infos + batch->count; info++)
        if (hs_graph_add_node(desk, info->address, info->type, info->references) == HS_NO_NODE)
            return false;
    return true;
}

static void visit_nodes(struct hs_draft *draft, const struct hs_batch *batch, struct hs_graph *desk)
{
    size_t next = batch->count;
    for (hs_node node = 0; node < batch->count; node++) {
        visit_in_draft(draft, desk, node, NULL);
        for (; next < desk->nodes.count && draft->visits.count < MOST_VISITS; next++)
            if (is_private(desk, next))
                visit_in_draft(draft, desk, (hs_node)next, NULL);
    }
}

void hs_draft_fill(struct hs_draft *draft, const struct hs_batch *batch, struct hs_graph *desk)
{
    if (!set_up(draft, batch, desk))
        desk->nodes.count = 0;
    else if (batch->part.visit)
        /* Nothing else is visited, so that the edges of a container's parts follow each other. */
        visit_in_draft(draft, desk, 0, &batch->part);
    else
        visit_nodes(draft, batch, desk);
    draft->graph = *desk;
}

/* A node that the whole graph has gained meanwhile is marked as outer. Its visit here is dropped. */
static void merge_nodes(struct hs_draft *draft, const struct hs_batch *batch, struct hs_graph *graph)
{
    const struct hs_graph *own = &draft->graph;
    hs_node *numbers = draft->numbers.items;
    memcpy(numbers, batch->nodes, batch->count * sizeof(*numbers));
    for (size_t node = batch->count; node < own->nodes.count; node++) {
        const struct hs_node_info *info = &own->nodes.items[node];
        if (node + PREFETCH_DISTANCE < own->nodes.count)
            hs_graph_prefetch(graph, info[PREFETCH_DISTANCE].address);
        hs_node known = hs_graph_find(graph, info->address);
        numbers[node] = known == HS_NO_NODE
                            ? hs_graph_add_node(graph, info->address, info->type, info->references)
                            : known | HS_OUTER_NODE;
    }
    hs_vec_each (root, &own->roots)
        if (!(numbers[root->node] & HS_OUTER_NODE))
            hs_graph_add_root(graph, numbers[root->node], root->root, root->name);
}

static void merge_edges(const struct hs_draft *draft, hs_node node, struct hs_graph *graph)
{
    const struct hs_graph *own = &draft->graph;
    const hs_node *numbers = draft->numbers.items;
    size_t count = own->nodes.items[node].edge_count;
    if (!count || !hs_graph_open_edges(graph, numbers[node], count))
        return;
    size_t end = graph->edge_targets.count - count;
    hs_graph_each_edge (edge, own, node) {
        hs_node target = own->edge_targets.items[edge];
        target = target & HS_OUTER_NODE ? target : numbers[target];
        graph->edge_targets.items[end] = target & ~HS_OUTER_NODE;
        graph->edge_labels.items[end] = own->edge_labels.items[edge];
        end += target != HS_NO_NODE;
    }
    graph->nodes.items[numbers[node]].edge_count -= (uint32_t)(graph->edge_targets.count - end);
    graph->edge_targets.count = graph->edge_labels.count = end;
}

/* Appends the items of one of a draft's arrays that a visit added, as those of `number`. */
#define MERGE_ITEMS(array, member)                                      \
    for (uint32_t index = before->array; index < visit->array; index++) \
        if (hs_vec_push(&graph->array, own->array.items[index]))        \
    hs_vec_last(&graph->array)->member = number

static void merge_visit(const struct hs_draft *draft, const struct hs_visit *before,
                        const struct hs_visit *visit, struct hs_graph *graph)
{
    const struct hs_graph *own = &draft->graph;
    hs_node number = draft->numbers.items[visit->node];
    graph->nodes.items[number].is_expanded = true;
    graph->unlisted_bytes.items[number] += own->unlisted_bytes.items[visit->node];
    graph->folded_objects += visit->folded_objects;
    merge_edges(draft, visit->node, graph);
    MERGE_ITEMS(blocks, owner);
    MERGE_ITEMS(opaque, owner);
    MERGE_ITEMS(parts, node);
    MERGE_ITEMS(folded, owner);
    MERGE_ITEMS(late_edges, from);
    for (uint32_t index = before->notes; index < visit->notes; index++)
        hs_graph_add_note(graph, number, own->notes.items[index].bytes, HS_NOTE_BYTES);
}

void hs_draft_merge(struct hs_draft *draft, const struct hs_batch *batch, struct hs_graph *graph)
{
    if (!draft->graph.nodes.count || !hs_vec_reserve(&draft->numbers, draft->graph.nodes.count))
        return;
    merge_nodes(draft, batch, graph);
    graph->items_left -= HS_MIN(graph->items_left, batch->items_left - draft->graph.items_left);
    const struct hs_visit *before = &(struct hs_visit){0};
    hs_vec_each (visit, &draft->visits) {
        hs_node number = draft->numbers.items[visit->node];
        if (visit->is_deferred && batch->part.visit)
            visit_part(graph, batch->part, number);
        else if (visit->is_deferred && !(number & HS_OUTER_NODE))
            hs_graph_visit(graph, number);
        else if (!(number & HS_OUTER_NODE))
            merge_visit(draft, before, visit, graph);
        before = visit;
    }
}

void hs_draft_deinit(struct hs_draft *draft)
{
    hs_graph_deinit_arrays(&draft->graph);
    hs_vec_deinit(&draft->visits);
    hs_vec_deinit(&draft->numbers);
}
