#include "analysis/evidence/variables.h"

#include "analysis/evidence/survey.h"
#include "analysis/holders/marks.h"

/* A frame this near below another in the dominator tree is counted with that one. Calls are seldom deeper. */
enum {
    MOST_FRAME_STEPS = 8
};

static const char *package_of(const struct hs_survey *survey, uint32_t place)
{
    static const char folder[] = "-packages/";
    const struct hs_place *tree = survey->places->tree.items;
    while (tree[place].parent != HS_NO_PLACE)
        place = tree[place].parent;
    struct hs_code_place code = {0};
    if (tree[place].root > HS_ROOT_FRAME ||
        hs_heap_kind(survey->heap, tree[place].position.node) == HS_KIND_SYNTHETIC ||
        !hs_python_place(survey->heap->python, tree[place].position.node, &code) || !code.file ||
        !strstr(code.file, folder))
        return NULL;
    const char *name = strstr(code.file, folder) + strlen(folder);
    return hs_arena_printf(&survey->report->arena, "%.*s", (int)strcspn(name, "/."), name);
}

static struct hs_surveyed new_variable(const struct hs_survey *survey, uint32_t place, size_t row)
{
    const struct hs_heap *heap = survey->heap;
    const struct hs_place *tree = survey->places->tree.items;
    uint32_t owner = hs_place_owner(survey->places, place);
    hs_node node = tree[place].position.node;
    struct hs_variable measures = {
        .holder = &survey->report->holders.items[row],
        .root = tree[place].root,
        .role = hs_heap_role(heap, node),
        .is_users = tree[place].is_users,
        .package = package_of(survey, place),
        .is_model = hs_heap_has_flag(heap, node, HS_TYPE_MODEL),
        .is_in_optimizer =
            owner != HS_NO_PLACE && hs_heap_has_flag(heap, tree[owner].position.node, HS_TYPE_OPTIMIZER),
    };
    return (struct hs_surveyed){.measures = measures, .place = place, .node = node, .code = HS_NO_NODE};
}

/* The variables have room for every row, so pointers to them stay valid. */
static void gather_variables(struct hs_survey *survey, const struct hs_holders *holders)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map variable_of_place = {0};
    for (size_t index = 0; index < holders->rows.count; index++) {
        const struct hs_row *row = &holders->rows.items[index];
        if (!hs_map_find(&variable_of_place, row->place) && hs_holder_is_prominent(holders, index) &&
            hs_map_set(&variable_of_place, row->place, survey->variables.count))
            survey->variables.items[survey->variables.count++] = new_variable(survey, row->place, index);
        const uint64_t *found = hs_map_find(&variable_of_place, row->place);
        if (!found)
            continue;
        struct hs_surveyed *variable = survey->variable_of_row[index] = &survey->variables.items[*found];
        variable->measures.tensor_bytes += row->tensor_bytes;
        variable->measures.host_bytes += row->host_bytes;
        variable->measures.graph_nodes += row->graph_nodes;
    }
}

static bool is_finished_frame(const struct hs_survey *survey, hs_node node)
{
    return hs_heap_role(survey->heap, node) == HS_ROLE_FRAME &&
           !(survey->places->marks[node] & HS_MARK_NAMED_ROOT);
}

static bool lies_under_finished_frame(const struct hs_survey *survey, hs_node node)
{
    for (int step = 0; step < MOST_FRAME_STEPS && node != HS_TOP_NODE; step++) {
        node = survey->heap->dominators.parent[node];
        if (is_finished_frame(survey, node))
            return true;
    }
    return false;
}

static void count_finished_frames(const struct hs_survey *survey)
{
    for (hs_node node = 0; node < survey->heap->graph.nodes.count; node++) {
        struct hs_surveyed *owner = is_finished_frame(survey, node) ? hs_survey_owner(survey, node) : NULL;
        if (!owner)
            continue;
        owner->measures.finished_frames.count++;
        if (!lies_under_finished_frame(survey, node))
            owner->measures.finished_frames.bytes += (int64_t)survey->heap->retained[node];
    }
}

static bool is_held_only_by(const struct hs_heap *heap, hs_node tensor, hs_node holder)
{
    hs_each_referrer (referrer, &heap->referrers, tensor)
        if (referrer->node != holder && hs_heap_kind(heap, referrer->node) <= HS_KIND_FRAME)
            return false;
    return true;
}

static struct hs_subtotal count_stale_parameters(const struct hs_heap *heap, hs_node state)
{
    struct hs_subtotal stale = {0};
    hs_graph_each_edge (edge, &heap->graph, state) {
        hs_edge_label label = heap->graph.edge_labels.items[edge];
        hs_node key = hs_edge_spelling(label) == HS_EDGE_ITEM
                          ? hs_graph_find(&heap->graph, hs_edge_value(label))
                          : HS_NO_NODE;
        if (key == HS_NO_NODE || hs_heap_role(heap, key) != HS_ROLE_TENSOR ||
            !is_held_only_by(heap, key, state))
            continue;
        stale.count++;
        stale.bytes += (int64_t)(heap->retained[key] + heap->retained[heap->graph.edge_targets.items[edge]]);
    }
    return stale;
}

struct hs_error *hs_variables_measure(const struct hs_heap *heap, const struct hs_holders *holders,
                                      struct hs_report *report)
{
    HS_AUTO_FREE struct hs_surveyed *variables = hs_alloc(holders->rows.count, sizeof(*variables));
    HS_AUTO_FREE struct hs_surveyed **of_row = hs_alloc(holders->rows.count, sizeof(struct hs_surveyed *));
    struct hs_evidence *evidence = report->evidence = hs_arena_alloc(&report->arena, 1, sizeof(*evidence));
    if (!variables || !of_row || !evidence)
        return hs_error_no_memory();
    struct hs_survey survey = {heap, &holders->places, report, {.items = variables}, of_row};
    gather_variables(&survey, holders);
    evidence->is_gc_enabled = hs_python_collector_enabled(heap->python);
    count_finished_frames(&survey);
    hs_survey_graphs(&survey);
    hs_survey_sampling(&survey);
    hs_survey_cycles(&survey);
    hs_survey_views(&survey);
    hs_survey_native(&survey);
    hs_survey_classes(&survey);

    HS_AUTO_VEC HS_VEC(struct hs_variable) measured = {0};
    hs_vec_each (variable, &survey.variables) {
        if (variable->measures.role == HS_ROLE_MAPPING && variable->measures.is_in_optimizer)
            variable->measures.stale_parameters = count_stale_parameters(heap, variable->node);
        hs_vec_push(&measured, variable->measures);
        hs_vec_deinit(&variable->autograd_nodes);
    }
    hs_list_copy(&report->arena, &evidence->variables, &measured);
    return NULL;
}
