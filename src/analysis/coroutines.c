#include "analysis/coroutines.h"

#include "analysis/holders/places.h"

enum {
    MOST_OF_ONE_FUNCTION = 8
};

struct coroutine {
    hs_node node;
    const char *function;
};

static bool is_coroutine(const struct hs_heap *heap, hs_node node)
{
    const struct hs_type *type = hs_graph_type(&heap->graph, node);
    return type->role == HS_ROLE_GENERATOR && strcmp(type->name, "coroutine") == 0;
}

void hs_root_coroutines(struct hs_heap *heap)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map running = {0};
    HS_CLEANUP(hs_string_map_deinit) struct hs_string_map counts = {0};
    HS_AUTO_VEC HS_VEC(struct coroutine) suspended = {0};
    hs_vec_each (entry, &heap->graph.roots)
        if (entry->root == HS_ROOT_FRAME)
            hs_map_set(&running, entry->node, true);
    for (hs_node node = 0; node < heap->graph.nodes.count; node++) {
        struct hs_code_place place;
        if (!is_coroutine(heap, node) || !hs_python_place(heap->python, node, &place) || !place.function ||
            !hs_is_users_file(place.file))
            continue;
        uint64_t *count = hs_string_map_insert(&counts, place.function);
        if (count && ++*count <= MOST_OF_ONE_FUNCTION && !hs_map_find(&running, node))
            hs_vec_push(&suspended, (struct coroutine){node, place.function});
    }
    hs_vec_each (coroutine, &suspended)
        if (*hs_string_map_find(&counts, coroutine->function) <= MOST_OF_ONE_FUNCTION)
            hs_graph_add_root(&heap->graph, coroutine->node, HS_ROOT_FRAME,
                              hs_arena_printf(&heap->graph.arena, "%s()", coroutine->function));
}
