#include "analysis/report.h"

#include "base/alloc.h"
#include "base/text.h"

enum {
    LONGEST_WARNING = 1000
};

struct hs_report *hs_report_create(void)
{
    struct hs_report *report = hs_alloc(1, sizeof(*report));
    if (!report)
        return NULL;
    report->process = (struct hs_process_row){
        .pid = HS_UNKNOWN,
        .rank = HS_UNKNOWN,
        .source = "",
        .command = "",
        .python = "",
        .python_layout = "",
        .pause_seconds = -1,
    };
    report->memory = (struct hs_resident_memory){
        .rss = HS_UNKNOWN,
        .swap = HS_UNKNOWN,
        .limit = HS_UNKNOWN,
        .limit_used = HS_UNKNOWN,
        .job_bytes = HS_UNKNOWN,
    };
    return report;
}

void hs_report_destroy(struct hs_report *report)
{
    if (report)
        hs_arena_deinit(&report->arena);
    hs_free(report);
}

void hs_report_destroy_at(struct hs_report **report)
{
    hs_report_destroy(*report);
}

void hs_report_add_warning(struct hs_report *report, const char *format, ...)
{
    HS_AUTO_TEXT struct hs_text raw = {0};
    HS_AUTO_TEXT struct hs_text message = {0};
    HS_TEXT_PRINTF_REST(&raw, format);
    hs_text_append_inert(&message, raw.items, raw.count, LONGEST_WARNING);
    const char **items = hs_arena_alloc(&report->arena, report->warnings.count + 1, sizeof(*items));
    if (!items)
        return;
    for (size_t index = 0; index < report->warnings.count; index++)
        items[index] = report->warnings.items[index];
    items[report->warnings.count++] = hs_arena_string(&report->arena, hs_text_string(&message));
    report->warnings.items = items;
}

int64_t hs_usage_tensor_bytes(const struct hs_report *report, const struct hs_usage *usage)
{
    int64_t sum = 0;
    for (size_t device = 0; usage->tensor_bytes && device < report->devices.count; device++)
        sum += usage->tensor_bytes[device];
    return sum;
}
