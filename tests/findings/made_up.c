#include "findings/made_up.h"

#include "findings/findings.h"

static void *new_items(struct hs_report *report, size_t count, size_t size)
{
    void *items = hs_arena_alloc(&report->arena, count, size);
    ck_assert_ptr_nonnull(items);
    return items;
}

static struct hs_usage new_usage(struct hs_report *report, int64_t tensor_bytes, int64_t nodes, int64_t host)
{
    struct hs_usage usage = {new_items(report, 1, sizeof(int64_t)), nodes, host, 0};
    usage.tensor_bytes[0] = tensor_bytes;
    return usage;
}

struct hs_report *made_up(struct hs_variable measures)
{
    static const char *devices[] = {"cpu"};
    static struct hs_report *report;
    hs_report_destroy(report);
    report = hs_report_create();
    ck_assert_ptr_nonnull(report);
    report->devices = (hs_string_list){devices, 1};
    report->memory.rss = MIB(1024);
    report->holders = (hs_holder_list){new_items(report, 1, sizeof(struct hs_holder)), 1};
    *made_up_holder(report) = (struct hs_holder){
        .path = SUSPECT,
        .root = "frame",
        .type = "list",
        .length = HS_UNKNOWN,
        .capacity = HS_UNKNOWN,
        .usage = new_usage(report, measures.tensor_bytes, measures.graph_nodes, measures.host_bytes)};
    report->totals = made_up_holder(report)->usage;
    measures.holder = made_up_holder(report);
    report->evidence = new_items(report, 1, sizeof(*report->evidence));
    report->evidence->is_gc_enabled = true;
    report->evidence->variables.items = hs_arena_copy(&report->arena, &measures, 1, sizeof(measures));
    report->evidence->variables.count = 1;
    return report;
}

struct hs_holder *made_up_holder(struct hs_report *report)
{
    return report->holders.items;
}

struct hs_holder *made_up_growth(struct hs_report *report, int64_t looks, int64_t bytes, int64_t items)
{
    struct hs_holder *row = new_items(report, 1, sizeof(*row));
    *row = *made_up_holder(report);
    row->usage = new_usage(report, bytes, 0, 0);
    row->length = row->tensors = items;
    row->trends = (struct hs_holder_trends){.tensor_bytes = {.change = bytes, .rises = bytes > 0},
                                            .items = {.change = items, .rises = items > 0},
                                            .was_there_first = true,
                                            .was_there_midway = true};
    report->growth = new_items(report, 1, sizeof(*report->growth));
    *report->growth =
        (struct hs_growth){.seconds = 60, .looks = looks, .rows = {row, 1}, .held.change = bytes};
    return row;
}

static void assert_count(struct hs_report *report, bool has_findings)
{
    ck_assert_ptr_null(hs_findings_make(report));
    ck_assert_msg(has_findings == (report->findings.count > 0), "%s",
                  report->findings.count  ? report->findings.items->message
                  : report->excused.count ? report->excused.items->reason
                                          : "no rule applied");
}

void assert_accused(struct hs_report *report, const char *kind, const char *words)
{
    assert_count(report, true);
    const struct hs_finding *first = report->findings.items;
    ck_assert_str_eq(first->kind, kind);
    ck_assert_msg(strstr(first->message, words) || strstr(first->fix, words), "no '%s' in: %s %s", words,
                  first->message, first->fix);
}

void assert_excused(struct hs_report *report, const char *kind, const char *words)
{
    assert_count(report, false);
    hs_vec_each (excuse, &report->excused)
        if (strcmp(excuse->kind, kind) == 0 && strstr(excuse->reason, words))
            return;
    ck_abort_msg("no %s excuse has '%s'; the first is: %s", kind, words,
                 report->excused.count ? report->excused.items->reason : "(none)");
}

void assert_no_rule_applies(struct hs_report *report)
{
    assert_count(report, false);
    ck_assert_msg(!report->excused.count, "%s", report->excused.count ? report->excused.items->reason : "");
}
