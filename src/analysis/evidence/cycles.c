/* Describes the unreachable reference cycles: how they close, and whether Python's collector can see that. */
#include "analysis/evidence/survey.h"

/* Every job has hundreds of smaller kinds of garbage, and each search takes time. */
#define SMALLEST_TRACED ((int64_t)HS_MIB)
enum {
    LONGEST_SEARCH = 10000,
    LONGEST_SPELLING = 8
};

/* A Python object and its C++ half refer to each other, and that is no cycle of the user's. */
static bool joins_two_halves(const struct hs_heap *heap, hs_node node, hs_node child,
                             const struct hs_map *came_from)
{
    if (hs_heap_kind(heap, node) == HS_KIND_OBJECT)
        return !came_from->count && hs_heap_kind(heap, child) == HS_KIND_AUTOGRAD &&
               hs_graph_edge_between(&heap->graph, child, node) != HS_NO_EDGE;
    const uint64_t *previous = hs_map_find(came_from, node);
    return previous && *previous == child && hs_heap_kind(heap, child) == HS_KIND_OBJECT;
}

/* Breadth first from `start` back to itself; `came_from` then leads round the shortest cycle, backwards. */
static bool search_for_cycle(const struct hs_heap *heap, hs_node start, struct hs_map *came_from)
{
    const struct hs_map nowhere = {0};
    HS_AUTO_VEC hs_nodes queue = {0};
    hs_vec_push(&queue, start);
    for (size_t next = 0; next < queue.count && next < LONGEST_SEARCH; next++) {
        hs_node node = queue.items[next];
        hs_graph_each_edge (edge, &heap->graph, node) {
            hs_node child = heap->graph.edge_targets.items[edge];
            if (heap->graph.edge_labels.items[edge] & HS_EDGE_DROPPED ||
                joins_two_halves(heap, node, child, next ? came_from : &nowhere) ||
                hs_map_find(came_from, child) || !hs_map_set(came_from, child, node))
                continue;
            if (child == start)
                return true;
            hs_vec_push(&queue, child);
        }
    }
    return false;
}

/*
 * The collector frees a cycle only if it sees every reference into it. Of those that autograd nodes hold,
 * torch shows it one: from a tensor's own grad_fn to that function's ctx.
 */
static bool has_hidden_referrer(const struct hs_heap *heap, hs_node node)
{
    hs_each_referrer (referrer, &heap->referrers, node) {
        if (hs_heap_kind(heap, referrer->node) != HS_KIND_AUTOGRAD)
            continue;
        uint32_t edge = hs_graph_edge_between(&heap->graph, referrer->node, node);
        if (hs_heap_kind(heap, node) != HS_KIND_OBJECT ||
            hs_edge_spelling(heap->graph.edge_labels.items[edge]) != HS_EDGE_HIDDEN)
            return true;
    }
    return false;
}

static void trace_cycle(const struct hs_survey *survey, hs_node start, struct hs_garbage_cycles *cycles)
{
    const struct hs_heap *heap = survey->heap;
    HS_AUTO_TEXT struct hs_text route = {0};
    HS_CLEANUP(hs_map_deinit) struct hs_map came_from = {0};
    HS_AUTO_VEC hs_nodes way = {0};
    if (!search_for_cycle(heap, start, &came_from))
        return;
    hs_node node = start;
    do {
        hs_vec_push(&way, node);
        node = (hs_node)*hs_map_find(&came_from, node);
    } while (node != start);
    hs_vec_each (member, &way)
        cycles->is_hidden_from_gc |= has_hidden_referrer(heap, *member);

    hs_text_append(&route, hs_graph_type(&heap->graph, start)->name);
    struct hs_position position = hs_position_at(start);
    for (int step = 0; way.count && step < LONGEST_SPELLING; step++) {
        uint32_t edge = hs_graph_edge_between(&heap->graph, position.node, hs_vec_pop(&way));
        if (edge == HS_NO_EDGE)
            break;
        hs_step_spell(heap, position, edge, &route);
        position = hs_step_take(heap, position, edge);
    }
    cycles->route =
        hs_arena_printf(&survey->report->arena, "%s%s", hs_text_string(&route), way.count ? "..." : "");
}

/*
 * backward(create_graph=True) gives a leaf a .grad whose graph leads back to the leaf. The largest cycle of
 * its holder may be a shorter one, such as that of the tensor's Python and C++ halves, so each tensor is
 * asked. They are the cause if they stand for half of the holder's cycles.
 */
static void find_gradient_cycles(const struct hs_survey *survey)
{
    const struct hs_heap *heap = survey->heap;
    HS_AUTO_FREE int64_t *counts = hs_alloc(survey->variables.count, sizeof(*counts));
    for (hs_node node = 0; counts && node < heap->graph.nodes.count; node++) {
        struct hs_surveyed *owner =
            hs_heap_kind(heap, node) == HS_KIND_TENSOR ? hs_survey_owner(survey, node) : NULL;
        struct hs_tensor_facts facts;
        if (owner && owner->measures.cycles.count && hs_heap_tensor_facts(heap, node, &facts) &&
            facts.grad != HS_NO_NODE && hs_heap_has_history(heap, facts.grad) &&
            2 * ++counts[owner - survey->variables.items] >= owner->measures.cycles.count)
            owner->measures.cycles.passes_through_grad = owner->measures.cycles.is_hidden_from_gc = true;
    }
}

void hs_survey_cycles(const struct hs_survey *survey)
{
    bool has_graphs = false;
    hs_vec_each (variable, &survey->variables) {
        if (variable->measures.root != HS_ROOT_GARBAGE || variable->node == HS_TOP_NODE ||
            hs_variable_bytes(&variable->measures) < SMALLEST_TRACED)
            continue;
        hs_node largest = variable->node;
        hs_each_binding (binding, survey->places, variable->place) {
            variable->measures.cycles.count++;
            if (survey->heap->retained[binding->node] > survey->heap->retained[largest])
                largest = binding->node;
        }
        trace_cycle(survey, largest, &variable->measures.cycles);
        has_graphs |= variable->measures.graph_nodes > 0;
    }
    if (has_graphs)
        find_gradient_cycles(survey);
}
