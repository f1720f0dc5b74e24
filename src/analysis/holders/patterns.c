#include "analysis/holders/patterns.h"

#include <ctype.h>

/* How many variables it takes to make a pattern. */
enum {
    FEWEST_INDEXED = 4,
    FEWEST_CALLS = 9,
    FEWEST_NUMBERED = 32
};

struct pattern {
    struct hs_path path;
    const char *text; /* or NULL, if there is no such pattern */
};

/* The patterns that one variable could join. */
struct candidates {
    struct pattern close; /* model.blocks[*].attention.cache, or save()#*.image */
    struct pattern loose; /* model.*.cache, or results.epoch* */
    uint64_t fewest;
};

/* `start`, then the steps of `path` from `first` on. With `stars_indices`, each index among those is [*]. */
static struct pattern make_pattern(struct hs_arena *arena, struct hs_path start, struct hs_path path,
                                   size_t first, bool stars_indices)
{
    for (size_t index = first; index < path.count; index++) {
        bool is_star = stars_indices && path.items[index].kind == HS_PATH_INDEX;
        start = hs_path_extend(
            arena, start, is_star ? (struct hs_path_step){HS_PATH_INDEX, "*", "[*]"} : path.items[index]);
    }
    return (struct pattern){start, hs_path_print(arena, start)};
}

/* results.epoch* for results.epoch12. A notebook's _1, _2 and so on keep their names. */
static struct pattern numbered_pattern(struct hs_arena *arena, struct hs_path path)
{
    const struct hs_path_step *last = hs_vec_last(&path);
    size_t stem = strlen(last->name);
    while (stem && isdigit((unsigned char)last->name[stem - 1]))
        stem--;
    if ((last->kind != HS_PATH_ATTRIBUTE && last->kind != HS_PATH_CLOSURE) || !last->name[stem] ||
        (stem == 1 && *last->name == '_'))
        return (struct pattern){0};
    path.count--;
    path = hs_path_extend(
        arena, path,
        hs_path_step_make(arena, last->kind, hs_arena_printf(arena, "%.*s*", (int)stem, last->name)));
    return (struct pattern){path, hs_path_print(arena, path)};
}

static struct candidates candidates_of(const struct hs_heap *heap, struct hs_places *places, uint32_t place)
{
    const struct hs_place *tree = places->tree.items;
    struct hs_arena *arena = &places->names;
    if (tree[place].model != HS_NO_PLACE || tree[place].name)
        return (struct candidates){0};
    uint32_t layer = HS_NO_PLACE;
    uint32_t root = place;
    bool is_in_item = false;
    for (; !tree[root].name; root = tree[root].parent) {
        if (layer == HS_NO_PLACE && tree[tree[root].parent].position.slot == HS_SLOT_SUBMODULES)
            layer = root;
        is_in_item |= root != place &&
                      hs_edge_spelling(heap->graph.edge_labels.items[tree[root].edge]) == HS_EDGE_INDEX;
    }
    struct hs_path path = hs_place_steps(heap, places, place, arena);
    struct candidates found = {.fewest = FEWEST_INDEXED};
    if (layer != HS_NO_PLACE && tree[layer].model != HS_NO_PLACE) {
        struct hs_path model = hs_path_extend(arena, hs_place_steps(heap, places, tree[layer].model, arena),
                                              hs_path_step_make(arena, HS_PATH_ATTRIBUTE, "*"));
        found.loose =
            make_pattern(arena, model, path, hs_place_steps(heap, places, layer, arena).count, true);
    }
    if (found.loose.text || is_in_item) {
        found.close = make_pattern(arena, (struct hs_path){0}, path, 0, true);
        return found;
    }
    found = (struct candidates){.loose = path.count ? numbered_pattern(arena, path) : found.loose,
                                .fewest = FEWEST_NUMBERED};
    if (!found.loose.text && tree[root].root == HS_ROOT_FRAME && tree[root].unnumbered_name) {
        struct hs_path calls =
            hs_root_steps(arena, hs_arena_printf(arena, "%s#*", tree[root].unnumbered_name));
        found =
            (struct candidates){make_pattern(arena, calls, path, calls.count, false), .fewest = FEWEST_CALLS};
    }
    return found;
}

/* Adds `more` to the number of variables that fit `pattern`, and returns that number. */
static uint64_t count_uses(struct hs_string_map *counts, const struct pattern *pattern, uint64_t more)
{
    uint64_t *count = pattern->text ? hs_string_map_insert(counts, pattern->text) : NULL;
    return count ? *count += more : 0;
}

void hs_places_join_patterns(struct hs_places *places, const struct hs_heap *heap)
{
    HS_CLEANUP(hs_string_map_deinit) struct hs_string_map counts = {0};
    HS_CLEANUP(hs_string_map_deinit) struct hs_string_map joined = {0};
    HS_AUTO_FREE struct candidates *candidates = hs_alloc(places->bindings.count, sizeof(*candidates));
    for (size_t index = 0; candidates && index < places->bindings.count; index++) {
        candidates[index] = candidates_of(heap, places, places->bindings.items[index].place);
        count_uses(&counts, &candidates[index].close, 1);
        count_uses(&counts, &candidates[index].loose, 1);
    }
    for (size_t index = 0; candidates && index < places->bindings.count; index++) {
        struct hs_binding *binding = &places->bindings.items[index];
        const struct candidates *own = &candidates[index];
        const struct pattern *best = count_uses(&counts, &own->loose, 0) > count_uses(&counts, &own->close, 0)
                                         ? &own->loose
                                         : &own->close;
        uint64_t *place = best->text && count_uses(&counts, best, 0) >= own->fewest
                              ? hs_string_map_insert(&joined, best->text)
                              : NULL;
        struct hs_place pattern = places->tree.items[binding->place];
        pattern.name = best->text;
        pattern.pattern = best->path;
        if (place && !*place && hs_vec_push(&places->tree, pattern))
            *place = places->tree.count - 1;
        if (place && *place)
            binding->place = (uint32_t)*place;
    }
}
