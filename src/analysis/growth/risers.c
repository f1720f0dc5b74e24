/* Picks the deepest of the candidates that rose at every look, and names them. */
#include "analysis/growth/per_call.h"
#include "analysis/holders/source.h"
#include "analysis/inspect/chains.h"

enum {
    /* An lru_cache has its bound on the wrapper, which dominates its dict. */
    BOUND_SEARCH_DEPTH = 2,
    MOST_RISERS = 100,
};
static const struct hs_chain_limits best_chain = {.chains = 1, .nodes = SIZE_MAX};

typedef HS_VEC(struct hs_riser) riser_list;

static struct hs_kept gain_of(const struct hs_candidate *tracked)
{
    const struct hs_kept *first = &tracked->first;
    const struct hs_kept *last = &tracked->last;
    return (struct hs_kept){last->bytes - first->bytes, last->tensor_bytes - first->tensor_bytes,
                            last->tensors - first->tensors, last->graph_nodes - first->graph_nodes,
                            tracked->gains_items ? last->items - first->items : 0};
}

static struct hs_riser name_object(const struct hs_heap *heap, const struct hs_holders *holders, hs_node node,
                                   struct hs_report *report)
{
    struct hs_arena *arena = &report->arena;
    const struct hs_holder *row = &report->holders.items[heap->holder_of[node]];
    struct hs_riser riser = {.holder = {.root = row->root}};
    struct hs_holder *holder = &riser.holder;
    struct hs_contents contents = {0};
    hs_holder_describe(heap, node, arena, holder);
    hs_chains_find(heap, &holders->places, node, best_chain, arena, &contents);
    hs_vec_each (chain, &contents.kept_by)
        hs_vec_each (step, &chain->steps)
            holder->steps = hs_path_extend(arena, holder->steps, step->step);
    holder->steps = holder->steps.count ? holder->steps : row->steps;
    holder->path = hs_path_print(arena, holder->steps);
    hs_node above = heap->dominators.parent[node];
    for (int depth = 0; depth < BOUND_SEARCH_DEPTH && holder->capacity == HS_UNKNOWN; depth++) {
        if (hs_heap_role(heap, above) == HS_ROLE_FUNCTION)
            holder->capacity = hs_heap_capacity(heap, above);
        above = heap->dominators.parent[above];
    }
    hs_vec_each (binding, &holders->places.bindings) {
        if (binding->node != node || holder->location)
            continue;
        struct hs_source_line source = hs_source_of(heap, &holders->places, binding->place, arena);
        holder->location = source.location;
        holder->function = source.function;
    }
    return riser;
}

/* A container whose items were all replaced early on is full, and its bound does not stop what they keep. */
static void add_riser(riser_list *risers, struct hs_riser riser, int64_t calls)
{
    if (riser.holder.capacity <= calls / 2 && !riser.gain.items)
        riser.holder.capacity = HS_UNKNOWN;
    hs_vec_push(risers, riser);
}

/* For each row, whether one of `nodes` dominates a part of it. NULL when out of memory. */
static bool *rows_below(const struct hs_heap *heap, const struct hs_map *nodes,
                        const struct hs_report *report)
{
    HS_AUTO_FREE bool *is_below = hs_alloc(heap->graph.nodes.count, sizeof(bool));
    bool *rows = is_below ? hs_alloc(report->holders.count + 1, sizeof(bool)) : NULL;
    for (size_t index = 1; rows && index < heap->dominators.count; index++) {
        hs_node node = heap->dominators.order[index];
        is_below[node] = is_below[heap->dominators.parent[node]] || hs_map_find(nodes, node);
        rows[heap->holder_of[node]] |= is_below[node];
    }
    return rows;
}

static int compare_gains(const void *left, const void *right)
{
    const struct hs_candidate *a = left;
    const struct hs_candidate *b = right;
    int order = HS_ORDER(b->gains_items, a->gains_items);
    return order ? order : HS_ORDER(gain_of(b).bytes, gain_of(a).bytes);
}

struct hs_error *hs_tracker_publish(const struct hs_tracker *tracker,
                                    const struct hs_per_call_options *options, const struct hs_heap *heap,
                                    const struct hs_holders *holders, struct hs_report *report)
{
    report->per_call = hs_arena_alloc(&report->arena, 1, sizeof(*report->per_call));
    HS_AUTO_FREE bool *has_riser_below = hs_alloc(heap->graph.nodes.count, sizeof(bool));
    if (!report->per_call || !has_riser_below)
        return hs_error_no_memory();
    report->per_call->calls = options->calls * (int64_t)(tracker->looks - 1);
    hs_vec_each (object, &tracker->objects)
        for (hs_node node = heap->dominators.parent[object->index]; !has_riser_below[node];
             node = heap->dominators.parent[node])
            has_riser_below[node] = true;

    HS_AUTO_VEC riser_list risers = {0};
    HS_CLEANUP(hs_map_deinit) struct hs_map named = {0};
    hs_vec_sort(&tracker->objects, compare_gains);
    hs_vec_each (object, &tracker->objects) {
        hs_node node = object->index;
        /* What rose in a namespace is shared by several of its variables, which a row can name. */
        bool is_for_a_row = hs_map_find(&holders->places.place_of_split, node) && tracker->rows.count;
        if ((!object->gains_items && (has_riser_below[node] || is_for_a_row)) ||
            risers.count == MOST_RISERS || hs_map_find(&named, node) || !hs_map_set(&named, node, true))
            continue;
        struct hs_riser riser = name_object(heap, holders, node, report);
        riser.gain = gain_of(object);
        add_riser(&risers, riser, report->per_call->calls);
    }
    /* A bounded riser is excused later. It explains the rows that it reaches into, and must hide no other. */
    HS_AUTO_FREE bool *is_explained = rows_below(heap, &named, report);
    if (!is_explained)
        return hs_error_no_memory();
    bool needs_rows = true;
    hs_vec_each (riser, &risers)
        needs_rows &= riser->holder.capacity > 0;
    /* What two variables share, or only native code holds, has no object above it to rise. */
    hs_vec_each (row, &tracker->rows)
        if (needs_rows && !is_explained[row->index])
            add_riser(&risers, (struct hs_riser){report->holders.items[row->index], gain_of(row)},
                      report->per_call->calls);
    hs_list_copy(&report->arena, &report->per_call->risers, &risers);
    return NULL;
}
