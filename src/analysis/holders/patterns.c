/* A leak in a layer's code is in every layer, and one in a thread's in every thread. One row for each would
 * sink it below the model. */
#include "analysis/holders/places.h"

enum {
    FEWEST_ALIKE = 4,
    FEWEST_CALLS = 9
};

/* The ways to sum up one head's path; NULL where there is none. */
struct patterns {
    const char *close; /* model.blocks[*].attention.cache, or save()#*.image */
    const char *loose; /* model.*.cache */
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

static struct patterns patterns_of(const struct hs_heap *heap, struct hs_places *places, uint32_t place)
{
    const struct hs_place *tree = places->tree.items;
    uint32_t layer = HS_NO_PLACE;
    uint32_t start = place;
    for (; !tree[start].name; start = tree[start].parent)
        if (layer == HS_NO_PLACE && tree[tree[start].parent].position.office == HS_OFFICE_SUBMODULES)
            layer = start;
    const char *call = tree[start].root == HS_ROOT_FRAME ? strstr(tree[start].name, "()") : NULL;
    bool is_in_layer = layer != HS_NO_PLACE && tree[layer].model != HS_NO_PLACE;
    if (tree[place].model != HS_NO_PLACE || start == place || (!is_in_layer && !call))
        return (struct patterns){0};

    HS_AUTO_TEXT struct hs_text whole = {0};
    hs_place_spell(heap, places, place, &whole);
    const char *path = hs_text_string(&whole);
    if (!is_in_layer) {
        const char *rest = path + HS_MIN(strlen(tree[start].name), whole.count);
        return (struct patterns){.close =
                                     hs_arena_printf(&places->names, "%.*s()#*%s",
                                                     (int)(call - tree[start].name), tree[start].name, rest),
                                 .fewest = FEWEST_CALLS};
    }
    HS_AUTO_TEXT struct hs_text close = {0};
    HS_AUTO_TEXT struct hs_text loose = {0};
    append_with_stars(path, &close);
    hs_place_spell(heap, places, tree[layer].model, &loose);
    hs_text_append(&loose, ".*");
    append_with_stars(path + HS_MIN(path_length(heap, places, layer), whole.count), &loose);
    return (struct patterns){hs_arena_string(&places->names, hs_text_string(&close)),
                             hs_arena_string(&places->names, hs_text_string(&loose)), FEWEST_ALIKE};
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
    HS_AUTO_FREE struct patterns *patterns = hs_alloc(places->heads.count, sizeof(*patterns));
    for (size_t index = 0; patterns && index < places->heads.count; index++) {
        uint32_t place = places->heads.items[index].place;
        patterns[index] = patterns_of(heap, places, place);
        count_use(&counts, patterns[index].close);
        count_use(&counts, patterns[index].loose);
    }
    for (size_t index = 0; patterns && index < places->heads.count; index++) {
        struct hs_head *head = &places->heads.items[index];
        const struct patterns *own = &patterns[index];
        const char *name =
            uses_of(&counts, own->loose) > uses_of(&counts, own->close) ? own->loose : own->close;
        uint64_t *place =
            name && uses_of(&counts, name) >= own->fewest ? hs_string_map_insert(&joined, name) : NULL;
        struct hs_place pattern = places->tree.items[head->place];
        pattern.name = name;
        pattern.is_pattern = true;
        if (place && !*place && hs_vec_push(&places->tree, pattern))
            *place = places->tree.count - 1;
        if (place && *place)
            head->place = (uint32_t)*place;
    }
}
