#include "analysis/holders/places.h"

struct hs_path hs_root_steps(struct hs_arena *arena, const char *name)
{
    struct hs_path path = {0};
    for (const char *end = name; *end; name = end + 1) {
        end = !path.count && *name == '<' ? name + strlen(name) : strchrnul(name, '.');
        const char *part = hs_arena_printf(arena, "%.*s", (int)(end - name), name);
        path = hs_path_extend(arena, path,
                              hs_path_step_make(arena, path.count ? HS_PATH_ATTRIBUTE : HS_PATH_ROOT, part));
    }
    return path;
}

struct hs_path hs_place_steps(const struct hs_heap *heap, const struct hs_places *places, uint32_t place,
                              struct hs_arena *arena)
{
    const struct hs_place *tree = places->tree.items;
    HS_AUTO_VEC HS_VEC(uint32_t) way = {0};
    for (; !tree[place].name; place = tree[place].parent)
        hs_vec_push(&way, place);
    struct hs_path path = tree[place].pattern.count ? hs_path_copy(arena, tree[place].pattern)
                                                    : hs_root_steps(arena, tree[place].name);
    while (way.count) {
        const struct hs_place *next = &tree[hs_vec_pop(&way)];
        path =
            hs_path_extend(arena, path, hs_step_make(heap, tree[next->parent].position, next->edge, arena));
    }
    return path;
}

const char *hs_place_path(const struct hs_heap *heap, const struct hs_places *places, uint32_t place,
                          struct hs_arena *arena)
{
    return hs_path_print(arena, hs_place_steps(heap, places, place, arena));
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

void hs_places_index(struct hs_places *places, const struct hs_heap *heap)
{
    for (uint32_t number = (uint32_t)places->bindings.count; number > 0; number--) {
        struct hs_binding *binding = &places->bindings.items[number - 1];
        binding->next = places->tree.items[binding->place].first_binding;
        places->tree.items[binding->place].first_binding = number;
    }
    hs_vec_each (place, &places->tree)
        if (place->is_users && place->is_split && hs_heap_is_running_code(heap, place->position.node))
            hs_vec_push(&places->running_code, place->position.node);
}

void hs_places_deinit(struct hs_places *places)
{
    hs_vec_deinit(&places->running_code);
    hs_vec_deinit(&places->tree);
    hs_vec_deinit(&places->bindings);
    hs_map_deinit(&places->place_of_split);
    hs_free(places->marks);
    hs_arena_deinit(&places->names);
    *places = (struct hs_places){0};
}
