/* Rules on what lies outside the heap: files that only a descriptor keeps, and worker processes. */
#include "findings/rules.h"

/* A job passes a few batches through shared files, or spools a few downloads, but not this many. */
#define LEAST_FILE_BYTES HS_MEBIBYTES(256)
/* With a steady rise as further evidence, this much is enough. */
#define LEAST_FILE_RISE HS_MEBIBYTES(8)
/* On a disk they cost only page cache, so the bar is higher. */
#define LEAST_DISK_RISE HS_MEBIBYTES(16)
enum {
    FEWEST_FILES = 32,
    LOOKS_FOR_A_RISE = 4,
    FEWEST_NEW_WORKERS = 3,
};

/* The owner of the most of a kind, by bytes. */
static const struct hs_resource_row *leading_row(const struct hs_report *report, enum hs_resource_kind kind)
{
    hs_vec_each (row, &report->resources)
        if (row->kind == kind)
            return row;
    return NULL;
}

static bool rises(const struct hs_report *report, struct hs_trend trend, int64_t least)
{
    return report->growth->looks >= LOOKS_FOR_A_RISE && (trend.rises || trend.climbs) &&
           trend.change >= least;
}

static void judge_files(struct hs_judge *judge, enum hs_resource_kind kind)
{
    const struct hs_report *report = judge->report;
    const struct hs_resource_row *row = leading_row(report, kind);
    if (!row || row->bytes < HS_WORTH_AN_EXCUSE)
        return;
    bool is_in_memory = kind == HS_RESOURCE_MEMORY_FILES;
    HS_AUTO_TEXT struct hs_text seen = {0};
    hs_text_printf(&seen, "%s %s deleted file%s open, such as %s, with %s %s.",
                   row->owner ? hs_arena_printf(&judge->report->arena, "%s keeps", row->owner->path)
                              : "File descriptors that no Python file object owns keep",
                   hs_count_label(row->count).text, row->count == 1 ? "" : "s", row->example,
                   hs_bytes_label(row->bytes).text,
                   is_in_memory ? "of RAM that counts against the container but not in RSS"
                                : "of disk space and page cache");
    struct hs_trend trend = report->growth ? report->growth->resources[kind].bytes : (struct hs_trend){0};
    judge->grows = report->growth && rises(report, trend, is_in_memory ? LEAST_FILE_RISE : LEAST_DISK_RISE);
    if (!judge->grows && (!is_in_memory || row->bytes < LEAST_FILE_BYTES ||
                          (row->count < FEWEST_FILES && !report->process.trigger))) {
        hs_excuse(judge, row->owner, "%s They are few, or were not seen to grow.", hs_text_string(&seen));
        return;
    }
    /* An owner's files in memory are among its host bytes, so the rule on growth will speak of those. */
    if (judge->grows && !(is_in_memory && row->owner)) {
        hs_text_append(&seen, " Such files ");
        hs_append_growth(report->growth, trend.change, &seen);
        if (is_in_memory)
            hs_forecast_host(judge, trend.change, &seen);
    }
    hs_accuse(judge, row->owner, row->bytes,
              row->owner ? "A deleted file keeps its contents until it is closed. Call close() on each when "
                           "you are done with it, or open it in a with block."
                         : "Call os.close() on each descriptor from os.memfd_create(), os.open() or "
                           "tempfile.mkstemp(), or close the library object that made it.",
              "%s", hs_text_string(&seen));
}

void hs_rule_open_files(struct hs_judge *judge)
{
    judge_files(judge, HS_RESOURCE_MEMORY_FILES);
    judge_files(judge, HS_RESOURCE_DISK_FILES);
}

void hs_rule_piling_workers(struct hs_judge *judge)
{
    const struct hs_report *report = judge->report;
    const struct hs_resource_row *row = NULL;
    hs_vec_each (next, &report->resources)
        if (next->kind == HS_RESOURCE_WORKERS && (!row || next->count > row->count))
            row = next;
    if (!row || !report->growth)
        return;
    struct hs_trend count = report->growth->resources[HS_RESOURCE_WORKERS].count;
    int64_t bytes = report->growth->resources[HS_RESOURCE_WORKERS].bytes.change;
    if (!rises(report, count, FEWEST_NEW_WORKERS)) {
        if (count.change >= FEWEST_NEW_WORKERS)
            hs_excuse(judge, row->owner,
                      "There are %s more child processes, but they did not come steadily, from look to look.",
                      hs_count_label(count.change).text);
        return;
    }
    HS_AUTO_TEXT struct hs_text seen = {0};
    hs_text_printf(&seen, "Child processes pile up: there are %s more than at first.",
                   hs_count_label(count.change).text);
    if (row->owner)
        hs_text_printf(&seen, " %s keeps %s of them, which have %s of their own.", row->owner->path,
                       hs_count_label(row->count).text, hs_bytes_label(row->bytes).text);
    if (bytes > 0) {
        hs_text_append(&seen, " Their memory ");
        hs_append_growth(report->growth, bytes, &seen);
        hs_forecast_host(judge, bytes, &seen);
    }
    hs_accuse(judge, row->owner, row->bytes,
              "Make a DataLoader or a pool once and reuse it. Otherwise end each one's workers when it is "
              "done: drop the loader or its iterator, close the pool, or terminate() and join() the process.",
              "%s", hs_text_string(&seen));
}
