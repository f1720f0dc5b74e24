#include "analysis/holders/source.h"

enum {
    MOST_FUNCTIONS = 400,
    MOST_FRAMES = 4096,
    MOST_GLOBALS = 8192,
    MOST_CLASSES = 6,
    MOST_NAMES = 4
};

struct search {
    const struct hs_heap *heap;
    const char *name;
    uint32_t functions_seen;
    bool needs_change; /* code that only mentions the name may mean another object's attribute */
    bool is_users;
    int score, line;
    hs_node code;
};

static void consider(struct search *search, hs_node node)
{
    struct hs_code_place place = {0};
    bool changes = false;
    if (++search->functions_seen > MOST_FUNCTIONS || !hs_python_place(search->heap->python, node, &place))
        return;
    int line = hs_python_line_changing(search->heap->python, node, search->name, &changes);
    bool is_set_up = !place.function || hs_ends_with(place.function, "__init__") ||
                     hs_ends_with(place.function, "<module>") || hs_ends_with(place.function, "reset");
    bool is_users = hs_is_users_file(place.file);
    int score = !line ? 0 : 1 + 2 * changes + (changes && !is_set_up) + 4 * is_users;
    if (score > search->score && (!search->needs_change || (changes && is_users))) {
        search->is_users = is_users;
        search->score = score;
        search->line = line;
        search->code = node;
    }
}

/* The functions that a class or a module defines. */
static void consider_functions_of(struct search *search, hs_node owner)
{
    const struct hs_heap *heap = search->heap;
    hs_node dict = hs_heap_follow(heap, owner, HS_EDGE_ATTRIBUTES);
    if (dict == HS_NO_NODE)
        return;
    hs_graph_each_edge (edge, &heap->graph, dict) {
        if (edge - heap->graph.nodes.items[dict].first_edge == MOST_GLOBALS)
            return;
        hs_node child = hs_heap_content(heap, edge);
        if (child != HS_NO_NODE && hs_heap_role(heap, child) == HS_ROLE_FUNCTION)
            consider(search, child);
    }
}

/* The methods of an object's class, and of the classes that that derives from. */
static void consider_methods(struct search *search, hs_node owner)
{
    const struct hs_graph *graph = &search->heap->graph;
    hs_node classes[MOST_CLASSES] = {owner};
    for (size_t next = 0, count = 1; next < count; next++) {
        if (hs_heap_role(search->heap, classes[next]) == HS_ROLE_CLASS)
            consider_functions_of(search, classes[next]);
        hs_graph_each_edge (edge, graph, classes[next]) {
            hs_node above = graph->edge_targets.items[edge];
            if (count < MOST_CLASSES && graph->edge_labels.items[edge] & HS_EDGE_INTERNAL &&
                hs_heap_role(search->heap, above) == HS_ROLE_CLASS)
                classes[count++] = above;
        }
    }
}

static void consider_running_code(struct search *search, const struct hs_places *places, hs_node globals)
{
    const hs_nodes *code = &places->running_code;
    for (size_t index = 0; index < HS_MIN(code->count, MOST_FRAMES); index++)
        if (globals == HS_NO_NODE ||
            hs_graph_edge_between(&search->heap->graph, code->items[index], globals) != HS_NO_EDGE)
            consider(search, code->items[index]);
}

/* Looks in the code that can see the variables of `owner`. */
static void consider_code_of(struct search *search, const struct hs_places *places, hs_node owner,
                             hs_node holder)
{
    const struct hs_heap *heap = search->heap;
    enum hs_role role = hs_heap_role(heap, owner);
    if (role == HS_ROLE_MODULE ||
        (holder != owner && hs_heap_is_running_code(heap, owner) && hs_heap_is_collection(heap, holder))) {
        consider_running_code(search, places, holder);
        consider_functions_of(search, owner);
    } else if (role == HS_ROLE_FUNCTION || hs_heap_is_running_code(heap, owner)) {
        consider(search, owner);
    } else {
        HS_AUTO_TEXT struct hs_text attribute = {0};
        hs_text_printf(&attribute, ".%s", search->name);
        search->name = hs_text_string(&attribute);
        consider_methods(search, owner);
        search->needs_change = true;
        consider_running_code(search, places, HS_NO_NODE);
        search->name = NULL;
    }
}

/* The last variable or attribute on the path: for history['loss'], that is history. */
static uint32_t last_named_place(const struct hs_heap *heap, const struct hs_places *places, uint32_t index,
                                 struct hs_text *name)
{
    const struct hs_place *tree = places->tree.items;
    for (; !tree[index].name || tree[index].pattern.count; index = tree[index].parent) {
        enum hs_spelling spelling = hs_edge_spelling(heap->graph.edge_labels.items[tree[index].edge]);
        bool is_key = spelling == HS_EDGE_ITEM && tree[tree[index].parent].position.slot == HS_SLOT_VALUE;
        if (!is_key && spelling != HS_EDGE_FIELD && tree[index].position.slot == HS_SLOT_VALUE &&
            hs_step_name(heap, tree[index].edge, name))
            break;
    }
    return index;
}

/* Looks for the last name on the path to `*place`, and moves that to the namespace which has the name. */
static struct search search_last_name(const struct hs_heap *heap, const struct hs_places *places,
                                      uint32_t *place)
{
    const struct hs_place *tree = places->tree.items;
    HS_AUTO_TEXT struct hs_text name = {0};
    const struct hs_place *named = &tree[last_named_place(heap, places, *place, &name)];
    struct search search = {.heap = heap, .name = hs_text_string(&name), .code = named->position.node};
    *place = name.count ? named->parent : HS_NO_PLACE;
    if (name.count) {
        struct hs_position holder = tree[named->parent].position;
        if (hs_heap_role(heap, holder.node) == HS_ROLE_CELL)
            holder.node = holder.owner;
        consider_code_of(&search, places, holder.owner, holder.node);
    }
    search.name = NULL;
    return search;
}

struct hs_source_line hs_source_of(const struct hs_heap *heap, const struct hs_places *places, uint32_t place,
                                   struct hs_arena *arena)
{
    bool is_users = places->tree.items[place].is_users;
    struct search search = search_last_name(heap, places, &place);
    /* For pending.queue, the line to edit is the user's pending.put(), and not one in the library. */
    for (int names = 1; is_users && !search.is_users && place != HS_NO_PLACE && names < MOST_NAMES; names++) {
        struct search outer = search_last_name(heap, places, &place);
        if (outer.is_users)
            search = outer;
    }

    struct hs_code_place code = {0};
    if (hs_heap_role(heap, search.code) == HS_ROLE_MODULE ||
        hs_heap_kind(heap, search.code) == HS_KIND_SYNTHETIC ||
        !hs_python_place(heap->python, search.code, &code) || !code.file || !(search.line || code.line))
        return (struct hs_source_line){.code = HS_NO_NODE};
    bool has_function = code.function && strcmp(code.function, "<module>") != 0;
    return (struct hs_source_line){
        .location =
            hs_arena_printf(arena, "%s:%d", hs_base_name(code.file), search.line ? search.line : code.line),
        .function = has_function ? hs_arena_printf(arena, "%s()", code.function) : NULL,
        .code = search.code};
}
