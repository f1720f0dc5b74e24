/* Reading the tree of names that places.c grows. */
#include "analysis/holders/places.h"

void hs_place_spell(const struct hs_heap *heap, const struct hs_places *places, uint32_t place,
                    struct hs_text *path)
{
    const struct hs_place *tree = places->tree.items;
    HS_AUTO_VEC HS_VEC(uint32_t) way = {0};
    for (; !tree[place].name; place = tree[place].parent)
        hs_vec_push(&way, place);
    hs_text_append(path, tree[place].name);
    while (way.count) {
        const struct hs_place *step = &tree[hs_vec_pop(&way)];
        hs_step_spell(heap, tree[step->parent].position, step->edge, path);
    }
}

const char *hs_place_path(const struct hs_heap *heap, const struct hs_places *places, uint32_t place,
                          struct hs_arena *arena)
{
    HS_AUTO_TEXT struct hs_text path = {0};
    hs_place_spell(heap, places, place, &path);
    return hs_arena_string(arena, hs_text_string(&path));
}

bool hs_place_is_under(const struct hs_places *places, uint32_t place, uint32_t ancestor)
{
    while (place != HS_NO_PLACE && place > ancestor)
        place = places->tree.items[place].parent;
    return place == ancestor;
}

uint32_t hs_place_owner(const struct hs_places *places, uint32_t place)
{
    const struct hs_place *tree = places->tree.items;
    do
        place = tree[place].parent;
    while (place != HS_NO_PLACE && tree[place].position.node != tree[place].position.owner);
    return place;
}

const char *hs_root_name(enum hs_root root)
{
    static const char *const names[] = {[HS_ROOT_MODULE] = "module",
                                        [HS_ROOT_FRAME] = "frame",
                                        [HS_ROOT_INTERPRETER] = "interpreter",
                                        [HS_ROOT_NATIVE] = "native",
                                        [HS_ROOT_GARBAGE] = "garbage"};
    return names[root];
}

bool hs_is_users_file(const char *file)
{
    static const char *const installed[] = {"/site-packages/", "/dist-packages/", "/lib/python3",
                                            "/lib64/python3", "<frozen "};
    for (size_t index = 0; file && index < HS_COUNT(installed); index++)
        if (strstr(file, installed[index]))
            return false;
    return file;
}
