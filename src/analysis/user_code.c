#include "analysis/user_code.h"

#include <string.h>

#include "base/map.h"

enum {
    MOST_OF_ONE_FUNCTION = 8
};

struct coroutine {
    hs_node node;
    const char *function;
};

bool hs_is_users_file(const char *file)
{
    static const char *const installed[] = {"/site-packages/", "/dist-packages/", "/lib/python3",
                                            "/lib64/python3", "<frozen "};
    for (size_t index = 0; file && index < HS_COUNT(installed); index++)
        if (strstr(file, installed[index]))
            return false;
    return file;
}

static bool is_coroutine(const struct hs_graph *graph, hs_node node)
{
    return hs_graph_role(graph, node) == HS_ROLE_GENERATOR && strcmp(hs_graph_type(graph, node)->name, "coroutine") == 0;
}

void hs_root_coroutines(struct hs_graph *graph, struct hs_python *python)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map running = {0};
    HS_CLEANUP(hs_string_map_deinit) struct hs_string_map counts = {0};
    HS_AUTO_VEC HS_VEC(struct coroutine) suspended = {0};
    hs_vec_each (entry, &graph->roots)
        if (entry->root == HS_ROOT_FRAME)
            hs_map_set(&running, entry->node, true);
    for (hs_node node = 0; node < graph->nodes.count; node++) {
        struct hs_code_place place;
        if (!is_coroutine(graph, node) || !hs_python_place(python, node, &place) || !place.function ||
            !hs_is_users_file(place.file))
            continue;
        uint64_t *count = hs_string_map_insert(&counts, place.function);
        if (count && ++*count <= MOST_OF_ONE_FUNCTION && !hs_map_find(&running, node))
            hs_vec_push(&suspended, (struct coroutine){node, place.function});
    }
    hs_vec_each (coroutine, &suspended)
        if (*hs_string_map_find(&counts, coroutine->function) <= MOST_OF_ONE_FUNCTION)
            hs_graph_add_root(graph, coroutine->node, HS_ROOT_FRAME,
                              hs_arena_printf(&graph->arena, "%s()", coroutine->function));
}
