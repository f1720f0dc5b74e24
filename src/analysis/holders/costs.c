#include "analysis/holders/costs.h"

#include "analysis/holders/splitting.h"

enum {
    COST_USER_FRAME = 1,
    COST_INNER_FRAME = 1,
    COST_USER_MODULE = 2,
    COST_STEP = 4,
    COST_PRIVATE = 5,
    COST_UNNAMED = 12,
    COST_SUBMODULE = 50,
    COST_CONTEXT = 1000,
};

void hs_cost_root(const struct hs_heap *heap, struct hs_place *place, bool *is_inner)
{
    struct hs_code_place code = {0};
    bool is_main = strcmp(place->name, "__main__") == 0;
    place->is_users = is_main || (hs_python_place(heap->python, place->position.node, &code) &&
                                  hs_is_users_file(code.file));
    if (place->root == HS_ROOT_FRAME) {
        place->cost = place->is_users ? COST_USER_FRAME + *is_inner * COST_INNER_FRAME : HS_COST_LIBRARY;
        *is_inner |= place->is_users && code.function && strcmp(code.function, "<module>") != 0;
    } else if (place->is_users) {
        place->cost = is_main ? 0 : COST_USER_MODULE;
    }
}

static uint32_t step_cost(const struct hs_heap *heap, const struct hs_place *from, const struct hs_place *to)
{
    if (heap->graph.edge_labels.items[to->edge] & HS_EDGE_INTERNAL)
        return to->position.slot == HS_SLOT_GLOBALS && from->is_users ? COST_STEP : COST_CONTEXT;
    if (to->position.slot != HS_SLOT_VALUE || from->position.slot == HS_SLOT_SUBMODULES)
        return 0;
    HS_AUTO_TEXT struct hs_text text = {0};
    enum hs_path_kind kind = hs_step_read(heap, from->position, to->edge, &text);
    const char *name = hs_text_string(&text);
    uint32_t cost = kind == HS_PATH_UNNAMED ? COST_UNNAMED : kind == HS_PATH_SILENT ? 0 : COST_STEP;
    if (kind == HS_PATH_DICT_KEY ||
        (kind == HS_PATH_ATTRIBUTE && (*name == '_' || strcmp(name, "self") == 0)))
        cost += COST_PRIVATE;
    if (hs_heap_has_flag(heap, to->position.node, HS_TYPE_MODEL) && hs_is_submodule(heap, to->position.node))
        cost += COST_SUBMODULE;
    return cost;
}

/* An interactive session keeps the user's last error in a library, and its own shell among the user's
 * globals. */
static void adjust_for_session(const struct hs_heap *heap, struct hs_place *to)
{
    static const struct {
        const char *name;
        bool is_users;
        uint32_t cost;
    } globals[] = {{"last_traceback", true, COST_STEP}, {"last_exc", true, COST_STEP + 1},
                   {"last_value", true, COST_STEP + 1}, {"get_ipython", false, HS_COST_LIBRARY},
                   {"exit", false, HS_COST_LIBRARY},    {"quit", false, HS_COST_LIBRARY}};
    HS_AUTO_TEXT struct hs_text name = {0};
    if (!hs_step_name(heap, to->edge, &name))
        return;
    for (size_t index = 0; index < HS_COUNT(globals); index++) {
        if (to->is_users != globals[index].is_users &&
            strcmp(hs_text_string(&name), globals[index].name) == 0) {
            to->is_users = globals[index].is_users;
            to->cost = globals[index].cost;
        }
    }
}

void hs_cost_step(const struct hs_heap *heap, const struct hs_place *from, struct hs_place *to)
{
    uint32_t cost = step_cost(heap, from, to);
    to->cost = from->cost + cost;
    to->is_users = from->is_users;
    to->is_unnamed = from->is_unnamed || cost == COST_UNNAMED;
    if (to->root == HS_ROOT_MODULE && to->depth == HS_DEPTH_OF_GLOBAL)
        adjust_for_session(heap, to);
}
