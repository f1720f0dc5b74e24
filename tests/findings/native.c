#include "analysis/growth/per_call.h"
#include "findings/findings.h"
#include "findings/made_up.h"

static struct hs_variable lost(int64_t bytes, int64_t blocks)
{
    return (struct hs_variable){.root = HS_ROOT_NATIVE,
                                .host_bytes = bytes,
                                .native = {.keeper = HS_KEPT_BY_NOTHING,
                                           .blocks = blocks,
                                           .commonest = {"blocks of 4,096 bytes", blocks, bytes}}};
}

HS_TEST(native_rules, lost_blocks_must_be_many_and_large_or_rising)
{
    assert_accused(made_up(lost(MIB(100), 25600)), "native-lost", "25,600 blocks of 4,096 bytes");
    assert_excused(made_up(lost(MIB(100), 2)), "native-lost", "a scan cannot see");
    struct hs_report *report = made_up(lost(MIB(10), 2560));
    assert_excused(report, "native-lost", "a scan cannot see");
    made_up_growth(report, 5, MIB(8), 0);
    assert_accused(report, "native-lost", "No Python change");
}

HS_TEST(native_rules, a_profiler_may_record_a_few_steps)
{
    struct hs_variable variable = {.root = HS_ROOT_NATIVE,
                                   .host_bytes = MIB(10),
                                   .native = {.keeper = HS_KEPT_BY_LIBRARY, .purpose = HS_PURPOSE_PROFILER}};
    assert_excused(made_up(variable), "profiler-running", "A few steps");
    variable.host_bytes = MIB(100);
    assert_accused(made_up(variable), "profiler-running", "prof.stop()");
}

HS_TEST(native_rules, leaked_references_must_be_many_and_large)
{
    struct hs_report *report = made_up((struct hs_variable){.root = HS_ROOT_NATIVE, .host_bytes = MIB(40)});
    struct hs_leaked_objects leak = {made_up_holder(report), {"ndarray", 40, MIB(40)}};
    report->evidence->leaked.items = &leak;
    report->evidence->leaked.count = 1;
    assert_accused(report, "references-leaked", "40 ndarray objects");
    leak.objects.count = 1;
    assert_excused(report, "references-leaked", "1 ndarray object is");
    leak.objects = (struct hs_subtotal){"str", 4000, MIB(2)};
    assert_excused(report, "references-leaked", "a few objects for ever");
}

HS_TEST(native_rules, a_leak_test_lets_a_librarys_blocks_drift)
{
    struct hs_report *report = made_up((struct hs_variable){
        .root = HS_ROOT_NATIVE, .host_bytes = MIB(4), .native = {.keeper = HS_KEPT_BY_LIBRARY}});
    struct hs_riser riser = {*made_up_holder(report), {.bytes = 256}};
    riser.holder.capacity = HS_UNKNOWN;
    struct hs_per_call per_call = {18, {.items = &riser, .count = 1}};
    report->per_call = &per_call;
    assert_excused(report, "grows-per-call", "so little");
    riser.gain.bytes = 18000;
    assert_accused(report, "grows-per-call", "in 18 calls");
}
