#include "findings/findings.h"
#include "findings/made_up.h"

static struct hs_variable garbage(int64_t bytes)
{
    return (struct hs_variable){
        .root = HS_ROOT_GARBAGE, .tensor_bytes = bytes, .cycles = {.count = 20, .route = "Node.parent"}};
}

HS_TEST(reference_rules, garbage_must_be_larger_while_the_collector_is_on)
{
    struct hs_report *report = made_up(garbage(MIB(20)));
    assert_excused(report, "cycle-garbage", "collector is on");
    report->evidence->is_gc_enabled = false;
    assert_accused(report, "cycle-garbage", "gc.enable()");
    assert_accused(made_up(garbage(MIB(50))), "cycle-garbage", "Node.parent leads back");
}

HS_TEST(reference_rules, tensors_that_pile_up_as_garbage_are_accused_sooner)
{
    struct hs_report *report = made_up(garbage(MIB(20)));
    made_up_holder(report)->root = "garbage";
    struct hs_holder *row = made_up_growth(report, 5, MIB(10), 0);
    assert_excused(report, "cycle-garbage", "collector is on");
    row->trends.tensor_bytes.climbs = true;
    assert_accused(report, "cycle-garbage", "It grew by 10 MiB");
}

HS_TEST(reference_rules, a_cycle_through_the_graph_is_beyond_the_collector)
{
    struct hs_variable variable = garbage(MIB(50));
    variable.cycles.is_hidden_from_gc = true;
    struct hs_report *report = made_up(variable);
    assert_accused(report, "cycle-native", "no cure");
    ck_assert_uint_eq(report->findings.count, 1);
    variable.cycles.passes_through_grad = true;
    assert_accused(made_up(variable), "cycle-native", ".grad to None");
    variable.tensor_bytes = MIB(2);
    assert_excused(made_up(variable), "cycle-native", "too little");
}

HS_TEST(reference_rules, finished_frames_count_for_what_their_locals_take)
{
    struct hs_variable variable = {.tensor_bytes = MIB(100), .finished_frames = {NULL, 20, MIB(20)}};
    assert_accused(made_up(variable), "traceback-frames", "20 finished frames");
    variable.finished_frames.bytes = MIB(2);
    assert_excused(made_up(variable), "traceback-frames", "only 2.0 MiB");
    variable.role = HS_ROLE_EXCEPTION;
    assert_accused(made_up(variable), "traceback-frames", "100 MiB");
}

HS_TEST(reference_rules, stale_optimizer_state_is_accused_by_its_size)
{
    struct hs_variable variable = {.is_in_optimizer = true, .stale_parameters = {NULL, 9, MIB(30)}};
    assert_accused(made_up(variable), "optimizer-stale-state", "state.pop");
    variable.stale_parameters.bytes = MIB(3);
    assert_excused(made_up(variable), "optimizer-stale-state", "only 3.0 MiB");
}

HS_TEST(reference_rules, views_are_accused_if_many_or_huge)
{
    struct hs_variable variable = {.pinned = {.count = 20, .bytes = MIB(20), .viewed_bytes = 4096}};
    assert_accused(made_up(variable), "view-pins-storage", "clone()");
    variable.pinned.arrays = 20;
    assert_accused(made_up(variable), "view-pins-storage", "array[...].copy()");
    variable.pinned.count = 1;
    assert_excused(made_up(variable), "view-pins-storage", "Ordinary indexing");
    variable.pinned.bytes = MIB(300);
    assert_accused(made_up(variable), "view-pins-storage", "1 larger buffer.");
    variable.is_model = true;
    assert_excused(made_up(variable), "view-pins-storage", "flat buffers");
}

HS_TEST(reference_rules, the_first_accusation_is_the_only_word_on_a_variable)
{
    struct hs_report *report = made_up((struct hs_variable){.tensor_bytes = MIB(100),
                                                            .finished_frames = {NULL, 20, MIB(20)},
                                                            .stale_parameters = {NULL, 1, 100},
                                                            .pinned = {.count = 20, .bytes = MIB(90)}});
    assert_accused(report, "traceback-frames", SUSPECT);
    ck_assert_uint_eq(report->findings.count, 1);
    ck_assert_uint_eq(report->excused.count, 0);
}

HS_TEST(reference_rules, a_fourth_finding_of_a_kind_becomes_an_excuse)
{
    struct hs_report *report = made_up(garbage(MIB(50)));
    struct hs_holder holders[4];
    struct hs_variable variables[4];
    for (size_t index = 0; index < 4; index++) {
        holders[index] = *made_up_holder(report);
        holders[index].path = &"abcd"[index];
        variables[index] = garbage(MIB(90 - index));
        variables[index].holder = &holders[index];
    }
    report->evidence->variables.items = variables;
    report->evidence->variables.count = 4;
    assert_accused(report, "cycle-garbage", "90 MiB");
    ck_assert_uint_eq(report->findings.count, 3);
    ck_assert_str_eq(report->excused.items->path, "d");
}
