/* The processes of one job in one table. */
#include <inttypes.h>
#include <string.h>

#include "report/text/sections.h"

static bool spans_hosts(const struct hs_job_report *job)
{
    const char *first = NULL;
    hs_vec_each (rank, &job->ranks) {
        const char *host = (*rank)->process.host;
        if (first && host && strcmp(first, host) != 0)
            return true;
        first = first ? first : host;
    }
    return false;
}

static void put_number(struct hs_sheet *sheet, unsigned style, int64_t number)
{
    if (number == HS_UNKNOWN)
        hs_sheet_text(sheet, style | HS_RIGHT, "-");
    else
        hs_sheet_cell(sheet, style | HS_RIGHT, "%" PRId64, number);
}

static void put_rank(struct hs_sheet *sheet, const struct hs_report *report, bool is_outlier, bool with_host)
{
    const struct hs_view view = {report, sheet->view.options};
    const struct hs_holder *largest = hs_largest_row(&view, &report->holders);
    HS_AUTO_TEXT struct hs_text notes = {0};
    if (is_outlier)
        hs_phrase(&notes, "<- differs");
    if (hs_signal_name(report->process.signal))
        hs_phrase(&notes, "%s", hs_signal_name(report->process.signal));
    if (report->process.missing_bytes)
        hs_phrase(&notes, "partial");
    if (report->findings.count)
        hs_phrase_count(&notes, (int64_t)report->findings.count, "finding");

    put_number(sheet, is_outlier ? HS_ALERT : HS_PLAIN, report->process.rank);
    hs_sheet_text(sheet, HS_PLAIN, with_host ? report->process.host : NULL);
    put_number(sheet, HS_PLAIN, report->process.pid);
    hs_sheet_bytes(sheet, report->memory.rss);
    hs_sheet_bytes(sheet, hs_view_tensor_bytes(&view, &report->totals));
    hs_sheet_count(sheet, report->totals.graph_nodes);
    hs_sheet_text(sheet, HS_NAME, largest ? largest->path : NULL);
    hs_sheet_text(sheet, is_outlier ? HS_ALERT : HS_DIM, notes.items);
    hs_sheet_end_row(sheet);
}

static void print_missing(struct hs_sheet *sheet, const struct hs_missing_process *missing)
{
    HS_AUTO_TEXT struct hs_text who = {0};
    if (missing->pid != HS_UNKNOWN)
        hs_text_printf(&who, "process %" PRId64 "%s", missing->pid, missing->host ? " on " : "");
    if (missing->host)
        hs_text_printf(&who, "node %s", missing->host);
    hs_sheet_paragraph(sheet, HS_INDENT, HS_ALERT, "Missing: %s%s%s", hs_text_string(&who),
                       who.count ? ": " : "", missing->reason);
}

void hs_print_ranks(struct hs_sheet *sheet, const struct hs_job_report *job)
{
    static const char *const figures[] = {"pid", "resident", "tensor bytes", "graph nodes"};
    bool with_host = spans_hosts(job) || job->missing.count;
    if (job->outlier_message)
        hs_sheet_paragraph(sheet, 0, HS_BOLD, "%s", job->outlier_message);
    else if (job->missing.count)
        hs_sheet_paragraph(
            sheet, 0, HS_BOLD,
            "Part of the job is missing from this report. Of the rest, no process stands out.");
    else
        hs_sheet_paragraph(sheet, 0, HS_BOLD, "No process stands out from the others.");
    hs_vec_each (missing, &job->missing)
        print_missing(sheet, missing);
    hs_sheet_gap(sheet);
    hs_sheet_text(sheet, HS_DIM | HS_RIGHT, "rank");
    hs_sheet_text(sheet, HS_DIM, with_host ? "host" : NULL);
    for (size_t index = 0; index < HS_COUNT(figures); index++)
        hs_sheet_text(sheet, HS_DIM | HS_RIGHT, figures[index]);
    hs_sheet_text(sheet, HS_DIM, "largest holder");
    hs_sheet_end_row(sheet);
    hs_vec_each (rank, &job->ranks)
        put_rank(sheet, *rank, *rank == job->outlier, with_host);
    hs_sheet_flush(sheet, HS_INDENT);
}
