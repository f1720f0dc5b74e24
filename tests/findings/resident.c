#include "findings/made_up.h"

static struct hs_report *with_holes(struct hs_variable variable, struct hs_malloc_holes holes)
{
    struct hs_report *report = made_up(variable);
    holes.free_bytes = holes.all.bytes;
    holes.splitter = holes.split.count ? made_up_holder(report) : NULL;
    report->evidence->holes = holes;
    return report;
}

static const struct hs_variable small = {.host_bytes = MIB(1)};

HS_TEST(resident_rules, free_memory_in_large_pieces_is_excused)
{
    struct hs_malloc_holes holes = {.all = {NULL, 900, MIB(400)}, .even_count = 40};
    assert_excused(with_holes(small, holes), "malloc-free", "large pieces");
    holes.even_count = 800;
    assert_accused(with_holes(small, holes), "malloc-free", "900 holes");
    holes.all.bytes = MIB(40);
    assert_no_rule_applies(with_holes(small, holes));
}

HS_TEST(resident_rules, a_small_holder_that_splits_the_heap_is_named)
{
    struct hs_malloc_holes holes = {.all = {NULL, 400, MIB(400)}, .split = {NULL, 300, MIB(300)}};
    assert_accused(with_holes(small, holes), "malloc-free", "Keep fewer small pieces in " SUSPECT);
    assert_excused(with_holes((struct hs_variable){.tensor_bytes = MIB(200)}, holes), "malloc-free",
                   "malloc");
}

HS_TEST(resident_rules, the_leak_that_makes_the_holes_is_the_one_finding)
{
    struct hs_variable leak = {.host_bytes = MIB(20), .finished_frames = {NULL, 40, MIB(20)}};
    struct hs_malloc_holes holes = {.all = {NULL, 400, MIB(400)}, .split = {NULL, 40, MIB(100)}};
    struct hs_report *report = with_holes(leak, holes);
    assert_accused(report, "traceback-frames", "also keep 100 MiB of freed memory");
    ck_assert_uint_eq(report->findings.count, 1);
}

HS_TEST(resident_rules, holes_come_after_any_cause_however_large)
{
    struct hs_variable leak = {.host_bytes = MIB(20), .finished_frames = {NULL, 40, MIB(20)}};
    struct hs_report *report =
        with_holes(leak, (struct hs_malloc_holes){.all = {NULL, 900, MIB(400)}, .even_count = 800});
    assert_accused(report, "traceback-frames", SUSPECT);
    ck_assert_str_eq(report->findings.items[1].kind, "malloc-free");
}

HS_TEST(resident_rules, kernels_tell_of_varying_shapes_only_beyond_the_weights)
{
    struct hs_malloc_holes holes = {.all = {NULL, 90, MIB(400)}, .kernels = 40, .weight_shapes = 4};
    assert_accused(with_holes(small, holes), "malloc-free", "40 shapes");
    holes.weight_shapes = 30;
    assert_excused(with_holes(small, holes), "malloc-free", "large pieces");
}

HS_TEST(resident_rules, workers_must_each_have_copied_some_of_a_holder)
{
    struct hs_report *report = made_up(small);
    struct hs_copied_objects objects = {made_up_holder(report), MIB(100), MIB(24)};
    report->evidence->copied.items = &objects;
    report->evidence->copied.count = 1;
    report->evidence->copying_workers = 2;
    assert_accused(report, "worker-copies", "24 MiB of them so far, of up to 200 MiB");
    report->evidence->copying_workers = 16;
    assert_excused(report, "worker-copies", "too little");
}
