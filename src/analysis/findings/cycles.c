/* Reference cycles that nothing uses: those that wait for the collector, and those that it can never free. */
#include "analysis/findings/rules.h"

#define NOTABLE_BYTES (8 * (int64_t)HS_MIB)
/* With the collector on, some garbage is always waiting. */
#define NOTABLE_WHILE_COLLECTING (48 * (int64_t)HS_MIB)
enum {
    LONGEST_SEARCH = 10000,
    LONGEST_SPELLING = 8
};

struct cycle {
    struct hs_text spelling;
    bool is_beyond_collector;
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

static void trace_cycle(const struct hs_heap *heap, hs_node start, struct cycle *cycle)
{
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
        cycle->is_beyond_collector |= has_hidden_referrer(heap, *member);

    hs_text_printf(&cycle->spelling, " (%s", hs_graph_type(&heap->graph, start)->name);
    struct hs_position position = hs_position_at(start);
    for (int step = 0; way.count && step < LONGEST_SPELLING; step++) {
        uint32_t edge = hs_graph_edge_between(&heap->graph, position.node, hs_vec_pop(&way));
        if (edge == HS_NO_EDGE)
            break;
        hs_step_spell(heap, position, edge, &cycle->spelling);
        position = hs_step_take(heap, position, edge);
    }
    hs_text_append(&cycle->spelling,
                   way.count ? "... leads back to the start)" : " leads back to the start)");
}

/* Gives their number. The largest speaks for them all. */
static int64_t find_largest_cycle(const struct hs_inquiry *inquiry, const struct hs_suspect *suspect,
                                  hs_node *largest)
{
    int64_t count = 0;
    *largest = suspect->head;
    hs_vec_each (head, &inquiry->holders->places.bindings) {
        count += head->place == suspect->place;
        if (head->place == suspect->place &&
            inquiry->heap->retained[head->node] > inquiry->heap->retained[*largest])
            *largest = head->node;
    }
    return count;
}

static const char *fix_for(const struct hs_heap *heap, const struct hs_suspect *suspect, bool is_collecting)
{
    if (hs_heap_role(heap, suspect->head) == HS_ROLE_EXCEPTION)
        return "Do not keep the exception in a local of the frame that caught it, or del that local when "
               "done.";
    return is_collecting ? "Break the cycle, with weakref or by clearing that attribute when done, or call "
                           "gc.collect() now and then."
                         : "Break the cycle, with weakref or by clearing that attribute when done, or call "
                           "gc.collect() or gc.enable().";
}

void hs_find_cycles(struct hs_inquiry *inquiry)
{
    const struct hs_heap *heap = inquiry->heap;
    bool is_collecting = hs_python_collector_enabled(heap->python);
    hs_vec_each (suspect, &inquiry->suspects) {
        int64_t bytes = hs_suspect_bytes(suspect);
        if (suspect->root != HS_ROOT_GARBAGE || suspect->head == HS_TOP_NODE || bytes < NOTABLE_BYTES)
            continue;
        struct cycle cycle = {0};
        hs_node largest = HS_NO_NODE;
        int64_t count = find_largest_cycle(inquiry, suspect, &largest);
        trace_cycle(heap, largest, &cycle);
        const char *plural = count == 1 ? "" : "s";
        if (cycle.is_beyond_collector)
            hs_accuse(
                inquiry, suspect, "cycle-native", bytes,
                "Keep a tensor out of its own hooks and its function's ctx (use ctx.save_for_backward()), "
                "detach() in pack hooks, and use torch.autograd.grad() for create_graph=True.",
                "%s is kept by %s unreachable cycle%s of %s through the autograd graph%s. Python's "
                "collector does not "
                "see into that graph, so gc.collect() is no cure.",
                hs_bytes_label(bytes).text, hs_count_label(count).text, plural, suspect->holder->type,
                hs_text_string(&cycle.spelling));
        else if (!is_collecting || bytes >= NOTABLE_WHILE_COLLECTING)
            hs_accuse(inquiry, suspect, "cycle-garbage", bytes, fix_for(heap, suspect, is_collecting),
                      "%s is kept by %s unreachable cycle%s of %s%s. Only the garbage collector can free it, "
                      "and %s.",
                      hs_bytes_label(bytes).text, hs_count_label(count).text, plural, suspect->holder->type,
                      hs_text_string(&cycle.spelling),
                      is_collecting ? "that runs by the count of objects, not by their size"
                                    : "that is switched off");
        hs_text_deinit(&cycle.spelling);
    }
}
