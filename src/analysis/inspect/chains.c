#include "analysis/inspect/chains.h"

#include "base/units.h"

/* Of a longer chain, the middle is left out. */
enum {
    STEPS_AT_EACH_END = 6
};

/* A place that leads into the searched part of the graph, and the node at which it does. */
struct entry {
    uint32_t cost, place;
    hs_node node;
    bool is_root; /* the node is a nameless root, and so is the place itself */
};

struct search {
    const struct hs_heap *heap;
    const struct hs_places *places;
    struct hs_arena *arena;
    struct hs_map onward; /* from each node found to the next one on its way to the object */
    HS_VEC(struct entry) entries;
    HS_VEC(struct hs_chain_step) steps;
};

static void add_entry(struct search *search, uint32_t place, hs_node node, bool is_root)
{
    hs_vec_push(&search->entries,
                (struct entry){search->places->tree.items[place].cost, place, node, is_root});
}

static void add_root_entries(struct search *search)
{
    hs_vec_each (binding, &search->places->bindings)
        if (search->places->tree.items[binding->place].edge == HS_NO_EDGE &&
            !search->places->tree.items[binding->place].is_split &&
            hs_map_find(&search->onward, binding->node))
            add_entry(search, binding->place, binding->node, true);
}

static void search_backwards(struct search *search, hs_node object, size_t most_nodes)
{
    HS_AUTO_VEC hs_nodes queue = {0};
    bool has_root = false;
    hs_map_set(&search->onward, object, HS_NO_NODE);
    hs_vec_push(&queue, object);
    for (size_t next = 0; next < queue.count; next++) {
        hs_node node = queue.items[next];
        hs_node previous = HS_NO_NODE;
        hs_each_referrer (referrer, &search->heap->referrers, node) {
            if (referrer->is_internal || referrer->node == previous)
                continue;
            previous = referrer->node;
            const uint64_t *place = hs_map_find(&search->places->place_of_split, previous);
            if (previous == HS_TOP_NODE)
                has_root = true;
            else if (place && previous != object)
                add_entry(search, (uint32_t)*place, node, false);
            else if (queue.count < most_nodes && !hs_map_find(&search->onward, previous) &&
                     hs_map_set(&search->onward, previous, node))
                hs_vec_push(&queue, previous);
        }
    }
    if (has_root)
        add_root_entries(search);
}

static void add_step(struct search *search, struct hs_path_step step, hs_node to)
{
    const char *type = hs_heap_type_name(search->heap, to);
    if (step.kind != HS_PATH_SILENT)
        hs_vec_push(&search->steps, (struct hs_chain_step){step, hs_arena_string(search->arena, type)});
}

static struct hs_position add_edge(struct search *search, struct hs_position from, uint32_t edge)
{
    add_step(search, hs_step_make(search->heap, from, edge, search->arena),
             search->heap->graph.edge_targets.items[edge]);
    return hs_step_take(search->heap, from, edge);
}

static void add_place(struct search *search, uint32_t place)
{
    const struct hs_place *tree = search->places->tree.items;
    HS_AUTO_VEC HS_VEC(uint32_t) way = {0};
    for (; !tree[place].name; place = tree[place].parent)
        hs_vec_push(&way, place);
    add_step(search, hs_path_step_make(search->arena, HS_PATH_ROOT, tree[place].name),
             tree[place].position.node);
    while (way.count) {
        const struct hs_place *step = &tree[hs_vec_pop(&way)];
        add_edge(search, tree[step->parent].position, step->edge);
    }
}

static hs_node onward_from(const struct search *search, hs_node node)
{
    const uint64_t *next = hs_map_find(&search->onward, node);
    return next ? (hs_node)*next : HS_NO_NODE;
}

static void add_way_onward(struct search *search, struct hs_position position, uint32_t first_edge)
{
    if (first_edge != HS_NO_EDGE)
        position = add_edge(search, position, first_edge);
    size_t length = 0;
    for (hs_node node = onward_from(search, position.node); node != HS_NO_NODE;
         node = onward_from(search, node))
        length++;
    size_t skipped = length > (size_t)3 * STEPS_AT_EACH_END ? length - (size_t)2 * STEPS_AT_EACH_END : 0;
    for (size_t index = 0; index < length; index++) {
        hs_node next = onward_from(search, position.node);
        if (index < STEPS_AT_EACH_END || index >= STEPS_AT_EACH_END + skipped) {
            position =
                add_edge(search, position, hs_graph_edge_between(&search->heap->graph, position.node, next));
            continue;
        }
        position = hs_position_at(next);
        if (index + 1 == STEPS_AT_EACH_END + skipped)
            add_step(search,
                     hs_path_step_make(
                         search->arena, HS_PATH_UNNAMED,
                         hs_arena_printf(search->arena, "%s steps", hs_count_label((int64_t)skipped).text)),
                     next);
    }
}

static struct hs_chain make_chain(struct search *search, const struct entry *entry, uint32_t edge)
{
    const struct hs_place *place = &search->places->tree.items[entry->place];
    struct hs_chain chain = {.root = hs_root_name(place->root)};
    search->steps.count = 0;
    add_place(search, entry->place);
    add_way_onward(search, entry->is_root ? hs_position_at(entry->node) : place->position, edge);
    hs_list_copy(search->arena, &chain.steps, &search->steps);
    return chain;
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    if (a->cost != b->cost)
        return HS_ORDER(a->cost, b->cost);
    return a->place != b->place ? HS_ORDER(a->place, b->place) : HS_ORDER(a->node, b->node);
}

void hs_chains_find(const struct hs_heap *heap, const struct hs_places *places, hs_node node,
                    struct hs_chain_limits limits, struct hs_arena *arena, struct hs_contents *contents)
{
    struct search search = {.heap = heap, .places = places, .arena = arena};
    const uint64_t *own_place = hs_map_find(&places->place_of_split, node);
    if (own_place && places->tree.items[*own_place].edge == HS_NO_EDGE)
        add_entry(&search, (uint32_t)*own_place, node, true);
    else if (node != HS_TOP_NODE)
        search_backwards(&search, node, limits.nodes);
    hs_vec_sort(&search.entries, compare_entries);

    HS_AUTO_VEC HS_VEC(struct hs_chain) chains = {0};
    hs_vec_each (entry, &search.entries) {
        if (entry->is_root && chains.count < limits.chains)
            hs_vec_push(&chains, make_chain(&search, entry, HS_NO_EDGE));
        if (entry->is_root || chains.count >= limits.chains)
            continue;
        hs_graph_each_edge (edge, &heap->graph, places->tree.items[entry->place].position.node)
            if (hs_heap_content(heap, edge) == entry->node && chains.count < limits.chains)
                hs_vec_push(&chains, make_chain(&search, entry, edge));
    }
    hs_list_copy(arena, &contents->kept_by, &chains);
    hs_map_deinit(&search.onward);
    hs_vec_deinit(&search.entries);
    hs_vec_deinit(&search.steps);
}
