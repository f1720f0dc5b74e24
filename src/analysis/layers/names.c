#include "analysis/layers/names.h"

#include "analysis/layers/attributes.h"

enum {
    MOST_REFERRERS = 256,
    /* Finding an item's index takes a pass over its list, which is too slow for a huge list of models. */
    MOST_EDGES_SEARCHED = 1 << 26,
};

struct spelling {
    struct hs_text path, pattern;
};

static void spelling_deinit(struct spelling *spelling)
{
    hs_text_deinit(&spelling->path);
    hs_text_deinit(&spelling->pattern);
}

static void add_words(struct spelling *spelling, const char *words)
{
    hs_text_append(&spelling->path, words);
    hs_text_append(&spelling->pattern, words);
}

static bool is_index(const struct hs_heap *heap, struct hs_position from, uint32_t edge)
{
    if (from.slot != HS_SLOT_SUBMODULES)
        return hs_edge_spelling(heap->graph.edge_labels.items[edge]) == HS_EDGE_INDEX;
    HS_AUTO_TEXT struct hs_text key = {0};
    return hs_step_name(heap, edge, &key) && strspn(hs_text_string(&key), "0123456789") == key.count;
}

static void add_step(struct spelling *spelling, const struct hs_heap *heap, struct hs_position from,
                     uint32_t edge)
{
    size_t start = spelling->path.count;
    hs_step_spell(heap, from, edge, &spelling->path);
    hs_text_append(&spelling->pattern,
                   is_index(heap, from, edge) ? "[*]" : hs_text_string(&spelling->path) + start);
}

static void add_place(struct spelling *spelling, const struct hs_module_namer *namer, uint32_t place)
{
    const struct hs_place *places = namer->places->tree.items;
    HS_AUTO_VEC HS_VEC(uint32_t) way = {0};
    for (; !places[place].name; place = places[place].parent)
        hs_vec_push(&way, place);
    add_words(spelling, places[place].name);
    while (way.count) {
        const struct hs_place *step = &places[hs_vec_pop(&way)];
        add_step(spelling, namer->tree->heap, places[step->parent].position, step->edge);
    }
}

static uint32_t place_of(struct hs_module_namer *namer, hs_node node)
{
    const uint64_t *place = hs_map_find(&namer->places->place_of_split, node);
    if (!place && !namer->variables.count)
        hs_vec_each (binding, &namer->places->bindings)
            if (!hs_map_find(&namer->variables, binding->node))
                hs_map_set(&namer->variables, binding->node, binding->place);
    place = place ? place : hs_map_find(&namer->variables, node);
    return place ? (uint32_t)*place : HS_NO_PLACE;
}

/* A node on the way up from a model, and the entry of the search that it refers to. */
struct ascent {
    hs_node node;
    uint32_t below;
};

static void add_way_down(struct spelling *spelling, struct hs_module_namer *namer, const struct ascent *found,
                         uint32_t top, uint32_t place)
{
    const struct hs_heap *heap = namer->tree->heap;
    struct hs_position position = namer->places->tree.items[place].position;
    if (position.node != found[top].node)
        position = hs_position_at(found[top].node);
    add_place(spelling, namer, place);
    for (; top; top = found[top].below) {
        namer->edges_searched += heap->graph.nodes.items[position.node].edge_count;
        uint32_t edge = namer->edges_searched < MOST_EDGES_SEARCHED
                            ? hs_graph_edge_between(&heap->graph, position.node, found[found[top].below].node)
                            : HS_NO_EDGE;
        if (edge == HS_NO_EDGE) {
            add_words(spelling, "[*]");
            return;
        }
        add_step(spelling, heap, position, edge);
        position = hs_step_take(heap, position, edge);
    }
}

/* Holders' paths stop at a long list, so a model in one is spelled from the nearest node that has a path. */
static void add_model(struct spelling *spelling, struct hs_module_namer *namer, hs_node model)
{
    const struct hs_heap *heap = namer->tree->heap;
    struct ascent found[MOST_REFERRERS] = {{model, 0}};
    for (uint32_t next = 0, count = 1; next < count; next++) {
        uint32_t place = place_of(namer, found[next].node);
        if (place != HS_NO_PLACE) {
            add_way_down(spelling, namer, found, next, place);
            return;
        }
        hs_each_referrer (referrer, &heap->referrers, found[next].node) {
            if (count == MOST_REFERRERS)
                break;
            if (!referrer->is_internal)
                found[count++] = (struct ascent){referrer->node, next};
        }
    }
    add_words(spelling, "<");
    add_words(spelling, hs_graph_type(&heap->graph, model)->name);
    add_words(spelling, ">");
}

/* After `ddp = DDP(model)`, the user still thinks of `model`. A loop's variable is no such name. */
static bool keeps_own_name(const struct hs_module_namer *namer, uint32_t module)
{
    const struct hs_nn_module *modules = namer->tree->modules.items;
    const struct hs_nn_module *parent = &modules[modules[module].parent];
    const uint64_t *own = hs_map_find(&namer->places->place_of_split, modules[module].node);
    const struct hs_place *place = own ? &namer->places->tree.items[*own] : NULL;
    bool is_wrapped = parent->parent == HS_NO_LAYER && modules[module].parent + 1 == module &&
                      parent->end == modules[module].end;
    return is_wrapped && place && place->is_users && !place->is_temporary && place->model == *own &&
           !hs_heap_has_flag(namer->tree->heap, parent->node, HS_TYPE_INDEXED);
}

struct hs_module_name hs_module_name(struct hs_module_namer *namer, uint32_t module, struct hs_arena *arena)
{
    const struct hs_heap *heap = namer->tree->heap;
    const struct hs_nn_module *own = &namer->tree->modules.items[module];
    HS_CLEANUP(spelling_deinit) struct spelling spelling = {0};
    bool is_whole = own->parent == HS_NO_LAYER || keeps_own_name(namer, module);
    if (is_whole) {
        add_model(&spelling, namer, own->node);
    } else {
        hs_node parent = namer->tree->modules.items[own->parent].node;
        struct hs_position table = {hs_attribute(heap, parent, "_modules"), parent, HS_SLOT_SUBMODULES};
        add_step(&spelling, heap, table, own->edge);
    }
    return (struct hs_module_name){hs_arena_string(arena, hs_text_string(&spelling.path)),
                                   hs_arena_string(arena, hs_text_string(&spelling.pattern)), is_whole};
}

void hs_module_namer_deinit(struct hs_module_namer *namer)
{
    hs_map_deinit(&namer->variables);
}
