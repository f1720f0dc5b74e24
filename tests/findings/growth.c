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
    assert_accused(grown(list, 5, MIB(4), 50), "growth", "4.0 MiB");
}

HS_TEST(growth_rule, tensors_that_lengthen_are_excused_below_a_gibibyte)
{
    assert_excused(grown(list, 5, MIB(100), 0), "growth", "keys and values");
    assert_accused(grown(list, 5, MIB(1100), 0), "growth", "reset it");
}
