/* A leak in a layer's code is in every layer, and one in a thread's in every thread. One row for each would
 * sink it below the model. */
#include <ctype.h>

#include "analysis/holders/places.h"

enum {
    FEWEST_ALIKE = 4,
    FEWEST_CALLS = 9,
    FEWEST_NUMBERED = 32
};

/* The ways to sum up one binding's path; NULL where there is none. */
struct patterns {
    const char *close; /* model.blocks[*].attention.cache, or save()#*.image */
    const char *loose; /* model.*.cache, or results.epoch* */
    uint64_t fewest;
};

static void append_with_stars(const char *path, struct hs_text *pattern)
{
    while (*path) {
        size_t digits = *path == '[' ? strspn(path + 1, "0123456789") : 0;
        bool is_index = digits && path[digits + 1] == ']';
        hs_text_append_bytes(pattern, is_index ? "[*]" : path, is_index ? strlen("[*]") : 1);
        path += is_index ? digits + 2 : 1;
    }
}

static size_t path_length(const struct hs_heap *heap, const struct hs_places *places, uint32_t place)
{
    HS_AUTO_TEXT struct hs_text path = {0};
    hs_place_spell(heap, places, place, &path);
    return path.count;
}

static const char *with_stars(struct hs_places *places, const char *start, const char *rest)
{
    HS_AUTO_TEXT struct hs_text pattern = {0};
    hs_text_append(&pattern, start);
    append_with_stars(rest, &pattern);
    return hs_arena_string(&places->names, hs_text_string(&pattern));
}

/* Of `path` without the digits that it ends in; 0 if it has none, or is one of a notebook's _1, _2... */
static size_t stem_length(const char *path)
{
    size_t length = strlen(path);
    while (length && isdigit((unsigned char)path[length - 1]))
        length--;
    return path[length] && length > 1 && strncmp(path + length - 2, "._", 2) != 0 ? length : 0;
}

static struct patterns patterns_of(const struct hs_heap *heap, struct hs_places *places, uint32_t place)
{
    const struct hs_place *tree = places->tree.items;
    if (tree[place].model != HS_NO_PLACE || tree[place].name)
        return (struct patterns){0};
    uint32_t layer = HS_NO_PLACE;
    uint32_t start = place;
    bool is_in_item = false;
    for (; !tree[start].name; start = tree[start].parent) {
        if (layer == HS_NO_PLACE && tree[tree[start].parent].position.slot == HS_SLOT_SUBMODULES)
            layer = start;
        is_in_item |= start != place &&
                      hs_edge_spelling(heap->graph.edge_labels.items[tree[start].edge]) == HS_EDGE_INDEX;
    }
    HS_AUTO_TEXT struct hs_text whole = {0};
    hs_place_spell(heap, places, place, &whole);
    const char *path = hs_text_string(&whole);
    if (layer != HS_NO_PLACE && tree[layer].model != HS_NO_PLACE) {
        HS_AUTO_TEXT struct hs_text model = {0};
        hs_place_spell(heap, places, tree[layer].model, &model);
        hs_text_append(&model, ".*");
        const char *rest = path + HS_MIN(path_length(heap, places, layer), whole.count);
        return (struct patterns){with_stars(places, "", path),
                                 with_stars(places, hs_text_string(&model), rest), FEWEST_ALIKE};
    }
    if (is_in_item)
        return (struct patterns){.close = with_stars(places, "", path), .fewest = FEWEST_ALIKE};
    struct patterns patterns = {.fewest = FEWEST_CALLS};
    if (stem_length(path))
        return (struct patterns){.loose =
                                     hs_arena_printf(&places->names, "%.*s*", (int)stem_length(path), path),
                                 .fewest = FEWEST_NUMBERED};
    const char *call = tree[start].root == HS_ROOT_FRAME ? strstr(tree[start].name, "()") : NULL;
    if (call)
        patterns.close =
            hs_arena_printf(&places->names, "%.*s()#*%s", (int)(call - tree[start].name), tree[start].name,
                            path + HS_MIN(strlen(tree[start].name), whole.count));
    return patterns;
}

static void count_use(struct hs_string_map *counts, const char *pattern)
{
    uint64_t *count = pattern ? hs_string_map_insert(counts, pattern) : NULL;
    if (count)
        ++*count;
}

static uint64_t uses_of(struct hs_string_map *counts, const char *pattern)
{
    const uint64_t *count = pattern ? hs_string_map_find(counts, pattern) : NULL;
    return count ? *count : 0;
}

void hs_places_join_patterns(struct hs_places *places, const struct hs_heap *heap)
{
    HS_CLEANUP(hs_string_map_deinit) struct hs_string_map counts = {0};
    HS_CLEANUP(hs_string_map_deinit) struct hs_string_map joined = {0};
    HS_AUTO_FREE struct patterns *patterns = hs_alloc(places->bindings.count, sizeof(*patterns));
    for (size_t index = 0; patterns && index < places->bindings.count; index++) {
        uint32_t place = places->bindings.items[index].place;
        patterns[index] = patterns_of(heap, places, place);
        count_use(&counts, patterns[index].close);
        count_use(&counts, patterns[index].loose);
    }
    for (size_t index = 0; patterns && index < places->bindings.count; index++) {
        struct hs_binding *binding = &places->bindings.items[index];
        const struct patterns *own = &patterns[index];
        const char *name =
            uses_of(&counts, own->loose) > uses_of(&counts, own->close) ? own->loose : own->close;
        uint64_t *place =
            name && uses_of(&counts, name) >= own->fewest ? hs_string_map_insert(&joined, name) : NULL;
        struct hs_place pattern = places->tree.items[binding->place];
        pattern.name = name;
        pattern.is_pattern = true;
        if (place && !*place && hs_vec_push(&places->tree, pattern))
            *place = places->tree.count - 1;
        if (place && *place)
            binding->place = (uint32_t)*place;
    }
}
