#include "findings/findings.h"
#include "findings/made_up.h"

static const struct hs_variable list = {.role = HS_ROLE_SEQUENCE, .is_users = true, .tensor_bytes = MIB(200)};

static struct hs_report *grown(struct hs_variable variable, int64_t looks, int64_t bytes, int64_t items)
{
    struct hs_report *report = made_up(variable);
    made_up_holder(report)->length = made_up_holder(report)->tensors = 100;
    made_up_growth(report, looks, bytes, items);
    return report;
}

HS_TEST(growth_rule, more_items_are_a_leak_after_two_looks)
{
    struct hs_report *report = grown(list, 2, MIB(100), 50);
    assert_accused(report, "growth", "100 MiB (50 more items) in 60 s, or 100 MiB a minute");
    ck_assert(report->growth->rows.items->is_steady);
}

HS_TEST(growth_rule, the_forecast_counts_down_to_the_limit)
{
    struct hs_report *report = grown(list, 5, MIB(100), 50);
    report->memory.limit = MIB(2024);
    report->memory.limit_used = MIB(1024);
    assert_accused(report, "growth", "runs out in about 10 min");
    report->process.trigger = "It was near its limit.";
    assert_accused(report, "growth", "grew by");
    ck_assert(report->growth->seconds_to_limit < 0);
}

HS_TEST(growth_rule, a_model_that_gains_its_gradients_is_excused)
{
    struct hs_variable model = list;
    model.is_model = true;
    assert_excused(grown(model, 2, MIB(100), 50), "growth", "one step");
}

HS_TEST(growth_rule, a_bounded_queue_is_excused_unless_it_has_far_to_go)
{
    struct hs_report *report = grown(list, 5, MIB(100), 50);
    made_up_holder(report)->capacity = 120;
    assert_excused(report, "growth", "bounded");
    made_up_holder(report)->capacity = 1100;
    assert_accused(report, "growth", "another 2.0 GiB");
}

HS_TEST(growth_rule, small_growth_is_excused)
{
    assert_excused(grown(list, 5, 100000, 50), "growth", "log of numbers");
    struct hs_variable cache = list;
    cache.is_users = false;
    assert_excused(grown(cache, 5, MIB(4), 50), "growth", "library's");
    cache.package = "transformers";
    assert_excused(grown(cache, 5, MIB(4), 50), "growth", "library's");
    cache.package = "our_trainer";
    assert_accused(grown(cache, 5, MIB(4), 50), "growth", "4.0 MiB");
    assert_accused(grown(list, 5, MIB(4), 50), "growth", "4.0 MiB");
}

HS_TEST(growth_rule, tensors_that_lengthen_are_excused_below_a_gibibyte)
{
    assert_excused(grown(list, 5, MIB(100), 0), "growth", "keys and values");
    assert_accused(grown(list, 5, MIB(1100), 0), "growth", "reset it");
}

HS_TEST(growth_rule, a_cause_and_its_growth_are_one_finding)
{
    struct hs_variable errors = list;
    errors.finished_frames = (struct hs_subtotal){NULL, 100, MIB(200)};
    struct hs_report *report = grown(errors, 5, MIB(100), 50);
    assert_accused(report, "traceback-frames", "It grew by 100 MiB");
    ck_assert(report->findings.count == 1 && hs_finding_is_of_kind(report->findings.items, "growth"));
}

HS_TEST(growth_rule, a_tuple_grows_like_a_list_unless_it_may_be_the_layers_outputs)
{
    struct hs_report *report = grown(list, 2, MIB(100), 50);
    report->growth->rows.items->type = "tuple";
    assert_excused(report, "growth", "one step");
    ck_assert(!report->conclusion.is_clear);
    report->growth->looks = 5;
    assert_accused(report, "growth", "50 more items");
    report->growth->looks = 2;
    made_up_holder(report)->length = 200;
    assert_accused(report, "growth", "50 more items");
}

HS_TEST(growth_rule, optimizer_state_may_gain_tensors_but_they_may_not_swell)
{
    struct hs_variable state = list;
    state.is_in_optimizer = true;
    assert_excused(grown(state, 5, MIB(100), 50), "growth", "one step");
    assert_accused(grown(state, 5, MIB(100), 0), "growth", "sparse");
}
