#include "findings/made_up.h"

/* Five looks in which one part of resident memory climbed by `bytes`, and no holder changed. */
static struct hs_report *with_climbing(const char *key, int64_t bytes, const char *group)
{
    static struct hs_resident_part part;
    static struct hs_subtotal leader;
    struct hs_report *report = made_up((struct hs_variable){.is_users = true});
    struct hs_trend trend = {.change = bytes, .rises = true, .climbs = true};
    made_up_growth(report, 5, 0, 0);
    leader = (struct hs_subtotal){group, 100, bytes};
    part = (struct hs_resident_part){key, key, bytes, {&leader, group != NULL}, trend};
    report->growth->parts.items = &part;
    report->growth->parts.count = 1;
    report->growth->used = trend;
    return report;
}

HS_TEST(climb_rule, every_part_outside_the_holders_can_be_a_finding)
{
    assert_accused(with_climbing("malloc_other", MIB(20), "Event in libx.so"), "growth", "Event in libx.so");
    assert_accused(with_climbing("unattributed", MIB(20), NULL), "growth", "20 MiB a minute");
    assert_accused(with_climbing("stacks", MIB(20), NULL), "growth", "join");
    assert_accused(with_climbing("shared", MIB(20), NULL), "growth", "unlink");
    assert_accused(with_climbing("malloc_free", MIB(200), NULL), "growth", "malloc_trim");
    assert_no_rule_applies(with_climbing("files", MIB(200), NULL));
}

HS_TEST(climb_rule, a_climb_too_small_to_accuse_still_gets_no_all_clear)
{
    struct hs_report *report = with_climbing("malloc_other", MIB(4), NULL);
    assert_no_rule_applies(report);
    ck_assert(!report->conclusion.is_clear);
    ck_assert(hs_starts_with(report->conclusion.message, "Memory rose by 4.0 MiB, mostly in no Python"));
}

HS_TEST(climb_rule, a_part_that_gains_what_another_loses_is_no_finding)
{
    struct hs_report *report = with_climbing("malloc_free", MIB(200), NULL);
    report->growth->used = (struct hs_trend){0};
    assert_no_rule_applies(report);
    ck_assert(report->conclusion.is_clear);
}

HS_TEST(climb_rule, onednn_is_named_only_on_evidence)
{
    struct hs_report *report = with_climbing("malloc_other", MIB(50), NULL);
    struct hs_native_row *native = &report->evidence->variables.items->native;
    report->evidence->holes.kernels = 90;
    assert_accused(report, "growth", "never closes");
    *native = (struct hs_native_row){.keeper = HS_KEPT_DOUBTFULLY, .purpose = HS_PURPOSE_ONEDNN};
    report->growth->rows.items->usage.host_bytes = MIB(50);
    report->growth->rows.items->summary = "kernels";
    assert_accused(report, "growth", "ONEDNN_PRIMITIVE_CACHE_CAPACITY");
    report->evidence->holes.kernels = 2;
    assert_accused(report, "growth", "never closes");
}

HS_TEST(climb_rule, two_looks_suffice_for_what_filled_a_supervised_job)
{
    struct hs_report *report = with_climbing("malloc_other", MIB(700), NULL);
    report->growth->looks = 2;
    assert_no_rule_applies(report);
    ck_assert(!report->conclusion.is_clear);
    report->process.trigger = "It raised MemoryError.";
    assert_accused(report, "growth", "700 MiB");
}

HS_TEST(climb_rule, growth_in_holders_that_are_each_new_is_a_finding)
{
    struct hs_report *report = made_up((struct hs_variable){.is_users = true, .tensor_bytes = MIB(50)});
    made_up_growth(report, 5, MIB(50), 0)->trends.was_there_midway = false;
    report->growth->rows.items->tensors = 5;
    assert_excused(report, "growth", "look to look");
    report->growth->held = (struct hs_trend){.change = MIB(50), .climbs = true};
    assert_accused(report, "growth", SUSPECT);
}

HS_TEST(climb_rule, children_that_climb_are_a_finding)
{
    struct hs_child_row children[] = {{.pid = 7, .uss = MIB(9)}, {.pid = 8, .uss = MIB(300)}};
    struct hs_report *report = with_climbing("stacks", 0, NULL);
    report->children.items = children;
    report->children.count = HS_COUNT(children);
    report->growth->children = (struct hs_trend){.change = MIB(200), .climbs = true};
    assert_accused(report, "growth", "heapscope attach 8 --for");
}
