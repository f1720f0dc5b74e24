#include "findings/made_up.h"

static struct hs_report *with_items(int64_t length, struct hs_variable variable)
{
    variable.tensor_bytes = MIB(100);
    struct hs_report *report = made_up(variable);
    made_up_holder(report)->length = length;
    return report;
}

HS_TEST(conclusion, one_look_at_a_large_open_collection_gives_no_all_clear)
{
    struct hs_report *report = with_items(1000, (struct hs_variable){0});
    assert_no_rule_applies(report);
    ck_assert(
        strstr(report->conclusion.message, "most tensor bytes are in " SUSPECT " (1,000 items, 100 MiB)"));
    ck_assert(!report->conclusion.is_clear && report->conclusion.needs_more_looks);
    made_up_holder(report)->capacity = 1000;
    assert_no_rule_applies(report);
    ck_assert(report->conclusion.is_clear);
}

HS_TEST(conclusion, a_finding_elsewhere_does_not_hide_that_collection)
{
    struct hs_report *report = with_items(1000, (struct hs_variable){0});
    report->evidence->holes =
        (struct hs_malloc_holes){.free_bytes = MIB(99), .all = {NULL, 900, MIB(99)}, .even_count = 900};
    assert_accused(report, "malloc-free", "holes");
    ck_assert_str_eq(report->conclusion.path, SUSPECT);
    report = with_items(1000, (struct hs_variable){.finished_frames = {NULL, 1000, MIB(99)}});
    assert_accused(report, "traceback-frames", SUSPECT);
    ck_assert_ptr_null(report->conclusion.message);
}

HS_TEST(conclusion, a_partial_report_or_a_dead_job_gives_no_all_clear)
{
    for (int is_partial = 0; is_partial < 2; is_partial++) {
        struct hs_report *report = with_items(2, (struct hs_variable){0});
        report->process.missing_bytes = is_partial;
        report->process.signal = !is_partial;
        assert_no_rule_applies(report);
        ck_assert(!report->conclusion.is_clear && !report->conclusion.needs_more_looks);
        ck_assert_str_eq(report->conclusion.path, SUSPECT);
    }
}
