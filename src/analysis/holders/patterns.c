/* A leak in a layer's code is in every layer. One row for each would sink it below the model. */
#include "analysis/holders/places.h"

enum {
    FEWEST_ALIKE = 4
};

/* The path with [*] for each index, or NULL if it has none. */
static const char *pattern_of(const struct hs_heap *heap, const struct hs_places *places, uint32_t place,
                              struct hs_arena *arena)
{
    HS_AUTO_TEXT struct hs_text path = {0};
    HS_AUTO_TEXT struct hs_text pattern = {0};
    bool has_index = false;
    hs_place_spell(heap, places, place, &path);
    for (const char *next = hs_text_string(&path); *next;) {
        size_t digits = *next == '[' ? strspn(next + 1, "0123456789") : 0;
        bool is_index = digits && next[digits + 1] == ']';
        hs_text_append_bytes(&pattern, is_index ? "[*]" : next, is_index ? strlen("[*]") : 1);
        next += is_index ? digits + 2 : 1;
        has_index |= is_index;
    }
    return has_index ? hs_arena_string(arena, hs_text_string(&pattern)) : NULL;
}

static bool is_in_a_submodule(const struct hs_places *places, uint32_t index)
{
    const struct hs_place *tree = places->tree.items;
    if (tree[index].model != HS_NO_PLACE)
        return false;
    for (; !tree[index].name; index = tree[index].parent)
        if (tree[index].position.office == HS_OFFICE_SUBMODULES)
            return true;
    return false;
}

void hs_places_join_patterns(struct hs_places *places, const struct hs_heap *heap)
{
    HS_CLEANUP(hs_string_map_deinit) struct hs_string_map counts = {0};
    HS_CLEANUP(hs_string_map_deinit) struct hs_string_map joined = {0};
    HS_AUTO_FREE const char **patterns = hs_alloc(places->heads.count, sizeof(const char *));
    for (size_t index = 0; patterns && index < places->heads.count; index++) {
        uint32_t place = places->heads.items[index].place;
        patterns[index] =
            is_in_a_submodule(places, place) ? pattern_of(heap, places, place, &places->names) : NULL;
        uint64_t *count = patterns[index] ? hs_string_map_insert(&counts, patterns[index]) : NULL;
        if (count)
            ++*count;
    }
    for (size_t index = 0; patterns && index < places->heads.count; index++) {
        struct hs_head *head = &places->heads.items[index];
        const uint64_t *count = patterns[index] ? hs_string_map_find(&counts, patterns[index]) : NULL;
        uint64_t *place =
            count && *count >= FEWEST_ALIKE ? hs_string_map_insert(&joined, patterns[index]) : NULL;
        struct hs_place pattern = places->tree.items[head->place];
        pattern.name = patterns[index];
        pattern.is_pattern = true;
        if (place && !*place && hs_vec_push(&places->tree, pattern))
            *place = places->tree.count - 1;
        if (place && *place)
            head->place = (uint32_t)*place;
    }
}
