/* Measures the autograd nodes that each variable keeps: many graphs or one, and of one step or of many. */
#include "analysis/evidence/survey.h"
#include "analysis/holders/source.h"

enum {
    MOST_OPERATIONS_COMPARED = 200000,
    SHARED_OPERATIONS_COMPARED = 400000,
    LAST_OPERATIONS = 3, /* log_prob() follows its gather with a squeeze or two */
    MOST_LEAVES_OF_AN_AVERAGE = 2
};

static bool is_kept_by(const struct hs_survey *survey, const struct hs_surveyed *variable, hs_node node)
{
    return node != HS_NO_NODE && hs_heap_kind(survey->heap, node) == HS_KIND_AUTOGRAD &&
           hs_survey_owner(survey, node) == variable;
}

static int64_t count_users(const struct hs_survey *survey, const struct hs_surveyed *variable, hs_node node)
{
    int64_t users = 0;
    hs_each_referrer (referrer, &survey->heap->referrers, node)
        users += is_kept_by(survey, variable, referrer->node);
    return users;
}

/* Whether an autograd node refers to `node`; or, if `is_autograd` is false, whether anything else does. */
static bool has_referrer(const struct hs_heap *heap, hs_node node, bool is_autograd)
{
    hs_each_referrer (referrer, &heap->referrers, node)
        if ((hs_heap_kind(heap, referrer->node) == HS_KIND_AUTOGRAD) == is_autograd)
            return true;
    return false;
}

static bool is_accumulator(const struct hs_heap *heap, hs_node node)
{
    return strcmp(hs_graph_type(&heap->graph, node)->name, "AccumulateGrad") == 0;
}

/* Accumulators are shared by every graph, so they may be in any row. Only much-used nodes need a look. */
static void count_parameter_uses(const struct hs_survey *survey, struct hs_surveyed *variable, hs_node node,
                                 struct hs_map *seen)
{
    const struct hs_heap *heap = survey->heap;
    int64_t *most = &variable->measures.graphs.parameter_uses;
    hs_graph_each_edge (edge, &heap->graph, node) {
        hs_node next = hs_heap_content(heap, edge);
        if (next == HS_NO_NODE || hs_referrer_count(&heap->referrers, next) <= *most ||
            hs_heap_kind(heap, next) != HS_KIND_AUTOGRAD || hs_map_find(seen, next) ||
            !hs_map_set(seen, next, true))
            continue;
        int64_t uses = is_accumulator(heap, next) ? count_users(survey, variable, next) : 0;
        *most = HS_MAX(*most, uses);
    }
}

/* Visits each of the variable's nodes, and finds its oldest and newest outputs. */
static void count_nodes(const struct hs_survey *survey, struct hs_surveyed *variable, hs_node *oldest,
                        hs_node *newest)
{
    const struct hs_heap *heap = survey->heap;
    struct hs_kept_graphs *graphs = &variable->measures.graphs;
    HS_CLEANUP(hs_map_deinit) struct hs_map versions = {0};
    HS_CLEANUP(hs_map_deinit) struct hs_map seen = {0};
    uint64_t newest_output = 0;
    graphs->oldest = graphs->oldest_output = UINT64_MAX;
    hs_vec_each (node, &variable->autograd_nodes) {
        struct hs_autograd_facts facts;
        if (!hs_torch_autograd_facts(heap->torch, *node, &facts) || facts.is_accumulator)
            continue;
        graphs->saved += facts.saved_count;
        graphs->freed += facts.freed_count;
        graphs->oldest = HS_MIN(graphs->oldest, facts.sequence_number);
        graphs->newest = HS_MAX(graphs->newest, facts.sequence_number);
        hs_map_set(&versions, facts.newest_saved_version, true);
        count_parameter_uses(survey, variable, *node, &seen);
        if (count_users(survey, variable, *node) || !has_referrer(heap, *node, false))
            continue;
        graphs->outputs++;
        graphs->combined_outputs += has_referrer(heap, *node, true);
        if (facts.sequence_number <= graphs->oldest_output) {
            graphs->oldest_output = facts.sequence_number;
            *oldest = *node;
        }
        if (facts.sequence_number >= newest_output) {
            newest_output = facts.sequence_number;
            *newest = *node;
        }
    }
    graphs->weight_versions = (int64_t)versions.count;
}

/*
 * Adds the operations that `start` leads to, in any row, to `seen`, and gives how many of them are in
 * `other`. With `leaves`, it collects their accumulators, and stops when those are too many for a moving
 * average.
 */
static size_t collect_operations(const struct hs_heap *heap, size_t most, hs_node start, struct hs_map *seen,
                                 const struct hs_map *other, struct hs_map *leaves)
{
    HS_AUTO_VEC hs_nodes stack = {0};
    size_t shared = 0;
    hs_vec_push(&stack, start);
    hs_map_set(seen, start, true);
    while (stack.count && seen->count < most && (!leaves || leaves->count <= MOST_LEAVES_OF_AN_AVERAGE)) {
        hs_node node = hs_vec_pop(&stack);
        shared += other && hs_map_find(other, node);
        hs_graph_each_edge (edge, &heap->graph, node) {
            hs_node next = hs_heap_content(heap, edge);
            if (next == HS_NO_NODE || hs_heap_kind(heap, next) != HS_KIND_AUTOGRAD || hs_map_find(seen, next))
                continue;
            if (!is_accumulator(heap, next)) {
                if (hs_map_set(seen, next, true))
                    hs_vec_push(&stack, next);
            } else if (leaves) {
                hs_map_set(leaves, next, true);
            }
        }
    }
    return shared;
}

/* The outputs of one unrolled sequence are not separate: a later one uses most of an earlier one's nodes. */
static bool are_separate(const struct hs_heap *heap, size_t most, hs_node older, hs_node newer)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map of_older = {0};
    HS_CLEANUP(hs_map_deinit) struct hs_map of_newer = {0};
    collect_operations(heap, most, older, &of_older, NULL, NULL);
    size_t shared = collect_operations(heap, most, newer, &of_newer, &of_older, NULL);
    return of_newer.count < most && shared <= of_older.count / 2;
}

static bool follows_one_parameter(const struct hs_heap *heap, size_t most, hs_node output)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map operations = {0};
    HS_CLEANUP(hs_map_deinit) struct hs_map leaves = {0};
    collect_operations(heap, most, output, &operations, NULL, &leaves);
    return operations.count < most && leaves.count <= MOST_LEAVES_OF_AN_AVERAGE;
}

static bool is_operation(const struct hs_heap *heap, hs_node node, const char *name)
{
    return hs_starts_with(hs_graph_type(&heap->graph, node)->name, name);
}

static hs_node first_operand(const struct hs_heap *heap, hs_node node)
{
    hs_graph_each_edge (edge, &heap->graph, node) {
        hs_node next = hs_heap_content(heap, edge);
        if (next != HS_NO_NODE && hs_heap_kind(heap, next) == HS_KIND_AUTOGRAD)
            return next;
    }
    return HS_NO_NODE;
}

static bool ends_in_log_probability(const struct hs_heap *heap, hs_node node)
{
    for (int step = 0; step < LAST_OPERATIONS && node != HS_NO_NODE; step++, node = first_operand(heap, node))
        if (is_operation(heap, node, "GatherBackward") || is_operation(heap, node, "LogBackward"))
            return true;
    return false;
}

static bool is_addition(const struct hs_heap *heap, hs_node node)
{
    return is_operation(heap, node, "AddBackward") || is_operation(heap, node, "CatBackward");
}

/* The loss of an unrolled sequence is a long sum too, but its terms are not separate, so it gives 0. */
static int64_t count_sum_terms(const struct hs_survey *survey, const struct hs_surveyed *variable,
                               hs_node sum)
{
    const struct hs_heap *heap = survey->heap;
    int64_t terms = 0;
    hs_node newest_term = HS_NO_NODE;
    hs_node oldest_term = HS_NO_NODE;
    for (; sum != HS_NO_NODE && is_addition(heap, sum) && terms < variable->measures.graph_nodes; terms++) {
        hs_node earlier = HS_NO_NODE;
        hs_graph_each_edge (edge, &heap->graph, sum) {
            hs_node next = hs_heap_content(heap, edge);
            if (!is_kept_by(survey, variable, next))
                continue;
            if (earlier == HS_NO_NODE && is_addition(heap, next))
                earlier = next;
            else
                oldest_term = next;
        }
        if (newest_term == HS_NO_NODE)
            newest_term = oldest_term;
        sum = earlier;
    }
    return terms > 1 && newest_term != HS_NO_NODE &&
                   are_separate(heap, variable->most_compared, oldest_term, newest_term)
               ? terms
               : 0;
}

static bool is_of_a_gradient(const struct hs_heap *heap, hs_node output)
{
    hs_each_referrer (tensor, &heap->referrers, output) {
        if (hs_heap_kind(heap, tensor->node) != HS_KIND_TENSOR)
            continue;
        struct hs_tensor_facts facts;
        hs_each_referrer (owner, &heap->referrers, tensor->node)
            if (hs_heap_tensor_facts(heap, owner->node, &facts) && facts.grad == tensor->node)
                return true;
    }
    return false;
}

/* The graph tells which tensors refer to another, so few have to be read. */
static bool has_gradient(const struct hs_heap *heap, hs_node tensor)
{
    struct hs_tensor_facts facts;
    hs_graph_each_edge (edge, &heap->graph, tensor)
        if (hs_heap_kind(heap, heap->graph.edge_targets.items[edge]) == HS_KIND_TENSOR)
            return hs_heap_tensor_facts(heap, tensor, &facts) && facts.grad != HS_NO_NODE;
    return false;
}

static bool has_backward_run(const struct hs_heap *heap)
{
    for (hs_node node = 0; node < heap->graph.nodes.count; node++) {
        struct hs_autograd_facts autograd;
        enum hs_kind kind = hs_heap_kind(heap, node);
        if (kind == HS_KIND_TENSOR && has_gradient(heap, node))
            return true;
        if (kind == HS_KIND_AUTOGRAD && hs_torch_autograd_facts(heap->torch, node, &autograd) &&
            autograd.freed_count)
            return true;
    }
    return false;
}

static void measure_graphs(const struct hs_survey *survey, struct hs_surveyed *variable)
{
    const struct hs_heap *heap = survey->heap;
    struct hs_kept_graphs *graphs = &variable->measures.graphs;
    hs_node oldest = HS_NO_NODE;
    hs_node newest = HS_NO_NODE;
    count_nodes(survey, variable, &oldest, &newest);
    if (!graphs->outputs)
        return;
    graphs->are_gradients = is_of_a_gradient(heap, newest);
    graphs->sum_terms = count_sum_terms(survey, variable, newest);
    if (graphs->outputs == 1)
        return;
    graphs->are_separate = are_separate(heap, variable->most_compared, oldest, newest);
    graphs->follows_one_parameter = follows_one_parameter(heap, variable->most_compared, newest);
    graphs->ends_in_log_probability = ends_in_log_probability(heap, newest);
    hs_node code = variable->code =
        hs_source_of(heap, survey->places, variable->place, &survey->report->arena).code;
    graphs->is_retained_by_code =
        code != HS_NO_NODE && (hs_python_passes_keyword(heap->python, code, "retain_graph") ||
                               hs_python_passes_keyword(heap->python, code, "create_graph"));
}

void hs_survey_graphs(const struct hs_survey *survey)
{
    for (hs_node node = 0; node < survey->heap->graph.nodes.count; node++)
        if (hs_heap_kind(survey->heap, node) == HS_KIND_AUTOGRAD && hs_survey_owner(survey, node))
            hs_vec_push(&hs_survey_owner(survey, node)->autograd_nodes, node);
    size_t with_graphs = 0;
    hs_vec_each (variable, &survey->variables)
        with_graphs += variable->autograd_nodes.count > 0;
    bool repeats_a_parameter = false;
    hs_vec_each (variable, &survey->variables) {
        /* Many variables may lead into one large graph, so beyond its own nodes each gets only a share. */
        size_t share = SHARED_OPERATIONS_COMPARED / HS_MAX(with_graphs, 1);
        variable->most_compared =
            HS_MIN(share + 2 * variable->autograd_nodes.count, (size_t)MOST_OPERATIONS_COMPARED);
        measure_graphs(survey, variable);
        repeats_a_parameter |= variable->measures.graphs.parameter_uses > 1;
    }
    survey->report->evidence->has_backward_run = repeats_a_parameter && has_backward_run(survey->heap);
}
