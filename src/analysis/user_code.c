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
    return hs_graph_role(graph, node) == HS_ROLE_GENERATOR &&
           strcmp(hs_graph_type(graph, node)->name, "coroutine") == 0;
}

/* Tasks that are written in Python keep theirs under these names. */
static bool is_tasks_attribute(struct hs_python *python, hs_edge_label label)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    return !hs_python_append_str(python, hs_edge_value(label), sizeof("_coro"), &name) ||
           strcmp(hs_text_string(&name), "coro") == 0 || strcmp(hs_text_string(&name), "_coro") == 0;
}

/* Finds the coroutines that a global, an attribute or a local of the user's holds. Those have a name already.
 */
static void find_named(const struct hs_graph *graph, struct hs_python *python, struct hs_map *named)
{
    for (hs_node node = 0; node < graph->nodes.count; node++) {
        enum hs_role role = hs_graph_role(graph, node);
        bool has_locals = role == HS_ROLE_FRAME || role == HS_ROLE_GENERATOR;
        if (!has_locals && role != HS_ROLE_MAPPING && role != HS_ROLE_INSTANCE)
            continue;
        hs_graph_each_edge (edge, graph, node) {
            hs_edge_label label = graph->edge_labels.items[edge];
            enum hs_spelling spelling = hs_edge_spelling(label);
            if ((spelling == HS_EDGE_ATTRIBUTE || spelling == HS_EDGE_ITEM) &&
                is_coroutine(graph, graph->edge_targets.items[edge]) &&
                (has_locals ? hs_is_users_file(hs_python_file(python, node))
                            : !is_tasks_attribute(python, label)))
                hs_map_set(named, graph->edge_targets.items[edge], true);
        }
    }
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
    HS_CLEANUP(hs_map_deinit) struct hs_map named = {0};
    if (suspended.count)
        find_named(graph, python, &named);
    hs_vec_each (coroutine, &suspended)
        if (*hs_string_map_find(&counts, coroutine->function) <= MOST_OF_ONE_FUNCTION &&
            !hs_map_find(&named, coroutine->node))
            hs_graph_add_root(graph, coroutine->node, HS_ROOT_FRAME,
                              hs_arena_printf(&graph->arena, "%s()", coroutine->function));
}
