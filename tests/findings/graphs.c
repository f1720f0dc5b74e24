#include "findings/made_up.h"

/* A list of `count` graphs of ten nodes, each a forward pass of one model, late in a job. */
static struct hs_variable passes(int64_t count, int64_t bytes)
{
    return (struct hs_variable){.role = HS_ROLE_SEQUENCE,
                                .is_users = true,
                                .tensor_bytes = bytes,
                                .graph_nodes = 10 * count,
                                .graphs = {.outputs = count,
                                           .saved = 4 * count,
                                           .parameter_uses = count,
                                           .weight_versions = 2,
                                           .oldest = 1000000,
                                           .oldest_output = 1000009,
                                           .newest = 1000000 + 10 * (uint64_t)count,
                                           .are_separate = true}};
}

/* The same, where a backward pass and an optimizer step followed each. */
static struct hs_variable losses(int64_t count)
{
    struct hs_variable variable = passes(count, 4 * count);
    variable.host_bytes = 6000 * count;
    variable.graphs.freed = variable.graphs.saved;
    variable.graphs.saved = 0;
    variable.graphs.weight_versions = count + 1;
    return variable;
}

/* One tensor whose graph has all of those passes in it. */
static struct hs_variable joined(struct hs_variable variable)
{
    variable.role = HS_ROLE_TENSOR;
    variable.graphs.outputs = 1;
    variable.graphs.oldest_output = variable.graphs.newest;
    variable.graphs.are_separate = false;
    return variable;
}

HS_TEST(graph_rules, losses_of_many_steps_are_accused)
{
    assert_accused(made_up(losses(100)), "graph-kept", "loss.item()");
    assert_accused(made_up(losses(40)), "graph-kept", "40 tensors");
    assert_excused(made_up(losses(4)), "graph-kept", "one step");
    assert_no_rule_applies(made_up(losses(2)));
}

HS_TEST(graph_rules, a_small_bounded_window_is_excused)
{
    struct hs_report *report = made_up(losses(100));
    made_up_holder(report)->capacity = 100;
    assert_excused(report, "graph-kept", "bounded");
}

HS_TEST(graph_rules, evaluation_is_told_from_micro_batches_by_count_and_size)
{
    assert_accused(made_up(passes(40, MIB(40))), "graph-kept", "no_grad");
    assert_accused(made_up(passes(4, MIB(600))), "graph-kept", "backward() on each");
    assert_excused(made_up(passes(8, MIB(100))), "graph-kept", "micro-batches");
    assert_excused(made_up(passes(40, MIB(20))), "graph-kept", "micro-batches");
}

HS_TEST(graph_rules, code_that_retains_graphs_is_told_so)
{
    struct hs_variable variable = passes(40, MIB(40));
    variable.graphs.is_retained_by_code = true;
    assert_accused(made_up(variable), "graph-kept", "retain_graph");
}

HS_TEST(graph_rules, graphs_of_different_parameters_are_excused)
{
    struct hs_variable variable = passes(100, MIB(600));
    variable.graphs.parameter_uses = 1;
    assert_excused(made_up(variable), "graph-kept", "different parameters");
}

HS_TEST(graph_rules, an_episode_is_excused_if_sampled_and_until_the_weights_change)
{
    struct hs_variable variable = passes(500, MIB(100));
    variable.graphs.ends_in_log_probability = true;
    assert_accused(made_up(variable), "graph-kept", "no_grad");
    variable.graphs.is_sampled = true;
    assert_excused(made_up(variable), "graph-kept", "episode");
    variable.graphs.weight_versions = 20;
    assert_accused(made_up(variable), "graph-kept", "no_grad");
}

HS_TEST(graph_rules, a_graph_that_the_engine_holds_is_a_step_under_way)
{
    struct hs_variable variable = losses(100);
    variable.root = HS_ROOT_NATIVE;
    assert_no_rule_applies(made_up(variable));
}

HS_TEST(graph_rules, a_running_total_is_accused)
{
    struct hs_variable variable = joined(losses(100));
    variable.graphs.sum_terms = 100;
    assert_accused(made_up(variable), "graph-chain", "running total");
}

HS_TEST(graph_rules, history_is_told_from_one_unrolled_sequence)
{
    assert_accused(made_up(joined(losses(100))), "graph-chain", "from step to step");
    assert_excused(made_up(joined(passes(100, MIB(50)))), "graph-chain", "unrolled sequence");
    assert_accused(made_up(joined(passes(5000, MIB(50)))), "graph-chain", "no_grad");
}

HS_TEST(graph_rules, a_gradient_with_history_is_no_running_total)
{
    struct hs_variable variable = joined(losses(100));
    variable.graphs.sum_terms = 100;
    variable.graphs.are_gradients = true;
    assert_accused(made_up(variable), "graph-chain", "backward(create_graph=True)");
    variable = joined(passes(4, MIB(100)));
    variable.graphs.are_gradients = true;
    assert_excused(made_up(variable), "graph-chain", "one step");
}
