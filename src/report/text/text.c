/* The order of the text report's sections, and the short verdict for a job's log. */
#include <inttypes.h>
#include <string.h>

#include "analysis/gpu/gpu_memory.h"
#include "report/formats.h"
#include "report/render.h"
#include "report/text/sections.h"

#define VERDICT_LINES 3
/* A longer path would make the hint harder to read than a placeholder does. */
#define HINT_PATH_MOST 50

static void print_warnings(struct hs_sheet *sheet)
{
    if (sheet->view.report->warnings.count)
        hs_sheet_heading(sheet, "Warnings", NULL);
    hs_vec_each (warning, &sheet->view.report->warnings) {
        hs_sheet_text(sheet, HS_ALERT, "!");
        hs_sheet_text(sheet, HS_UNIT, *warning);
        hs_sheet_flush(sheet, HS_INDENT);
    }
}

/* The holder that the report's first sentence on a variable is about, or NULL. */
static const char *path_of_interest(const struct hs_report *report)
{
    return report->findings.count && *report->findings.items->path ? report->findings.items->path
                                                                   : report->conclusion.path;
}

/* The file's name if it needs no quoting and can be opened again; otherwise a placeholder. */
static const char *file_in_hint(const char *file)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._+-";
    bool is_usable = file && !file[strspn(file, plain)] && file[strspn(file, "0123456789")] && *file != '-' &&
                     !hs_starts_with(file, "/dev/std") && !hs_starts_with(file, "/dev/fd/");
    return is_usable ? file : "FILE";
}

static void print_hint(struct hs_sheet *sheet)
{
    const struct hs_report *report = sheet->view.report;
    const char *path = path_of_interest(report);
    if (!path)
        return;
    HS_AUTO_TEXT struct hs_text command = {0};
    if (strcmp(report->process.source, "attach") == 0)
        hs_text_printf(&command, "%" PRId64 " ", report->process.pid);
    else if (strcmp(report->process.source, "gdb") != 0)
        hs_text_printf(&command, "%s ", file_in_hint(sheet->view.options->file));
    /* The user may paste this into a shell, where the characters listed act even inside double quotes. */
    if (strlen(path) <= HINT_PATH_MOST && !strpbrk(path, "\"$`\\!"))
        hs_text_printf(&command, "\"%s\"", path);
    else
        hs_text_append(&command, "PATH");
    hs_sheet_gap(sheet);
    hs_sheet_text(sheet, HS_DIM, "To look inside a holder:");
    hs_sheet_cell(sheet, HS_DIM | HS_UNIT, "heapscope show %s", hs_text_string(&command));
    hs_sheet_flush(sheet, 0);
}

static bool is_post_mortem(const struct hs_process_row *process)
{
    return process->signal || process->trigger || strcmp(process->source, "core") == 0;
}

static void print_report(struct hs_sheet *sheet)
{
    const struct hs_report *report = sheet->view.report;
    hs_print_partial_notice(sheet);
    hs_sheet_gap(sheet);
    hs_print_process(sheet);
    if (report->inspection) {
        hs_print_inspection(sheet);
        print_warnings(sheet);
        return;
    }
    hs_sheet_gap(sheet);
    hs_print_peak(sheet);
    hs_print_ending(sheet);
    hs_print_findings(sheet);
    hs_print_growth(sheet);
    if (hs_gpu_failure_of(report))
        hs_print_gpus(sheet);
    hs_print_holders(sheet);
    hs_print_layers(sheet);
    hs_print_resident_memory(sheet);
    if (!hs_gpu_failure_of(report))
        hs_print_gpus(sheet);
    hs_print_resources(sheet);
    hs_print_children(sheet);
    if (is_post_mortem(&report->process))
        hs_print_stacks(sheet);
    print_warnings(sheet);
    print_hint(sheet);
}

/* The one to read in full: the outlier, or else the first that has a finding, or else the first. */
static const struct hs_report *rank_to_read_first(const struct hs_job_report *job)
{
    if (job->outlier)
        return job->outlier;
    hs_vec_each (rank, &job->ranks)
        if ((*rank)->findings.count)
            return *rank;
    return job->ranks.count ? job->ranks.items[0] : NULL;
}

struct hs_error *hs_write_text(struct hs_subject subject, const struct hs_render_options *options,
                               struct hs_text *out)
{
    const struct hs_report *report = subject.job ? rank_to_read_first(subject.job) : subject.report;
    HS_CLEANUP(hs_sheet_deinit) struct hs_sheet sheet = {.view = {report, options}, .out = out};
    if (subject.job && (subject.job->ranks.count != 1 || subject.job->missing.count)) {
        hs_print_ranks(&sheet, subject.job);
        hs_sheet_gap(&sheet);
    }
    if (report)
        print_report(&sheet);
    return NULL;
}

/* Prints the rows with the most bytes, and gives how many. If one grew steadily, the others are left out. */
static size_t print_largest(struct hs_sheet *sheet, const hs_holder_list *rows, bool is_change)
{
    HS_AUTO_VEC hs_ranking chosen = {0};
    hs_view_choose(&sheet->view, rows, &chosen);
    int64_t trend = 0;
    hs_vec_each (next, &chosen)
        trend = next->row->is_steady ? HS_MAX(trend, next->amount) : trend;
    /* Two looks cannot tell a swing from a leak that began after the first. */
    bool knows_swings = is_change && sheet->view.report->growth->looks != 2;
    size_t shown = 0;
    int64_t largest = 0;
    hs_vec_each (next, &chosen) {
        if (trend && !next->row->is_steady && (knows_swings || next->amount < trend))
            continue;
        largest = HS_MAX(largest, next->amount);
        if (shown == VERDICT_LINES || next->amount <= 0 ||
            hs_is_negligible(&sheet->view, next->amount, HS_MAX(largest, sheet->view.report->memory.rss)))
            break;
        if (!shown++)
            hs_sheet_paragraph(sheet, 0, HS_PLAIN, is_change ? "What grew most:" : "The largest holders:");
        HS_AUTO_TEXT struct hs_text usage = {0};
        hs_phrase_usage(&sheet->view, &next->row->usage, is_change, &usage);
        hs_sheet_text(sheet, HS_NAME, next->row->path);
        hs_sheet_text(sheet, HS_PLAIN, usage.items);
        hs_sheet_end_row(sheet);
    }
    hs_sheet_flush(sheet, HS_INDENT);
    return shown;
}

void hs_render_verdict(const struct hs_report *report, struct hs_text *out)
{
    const struct hs_render_options options = {.top = VERDICT_LINES};
    HS_CLEANUP(hs_sheet_deinit) struct hs_sheet sheet = {.view = {report, &options}, .out = out};
    hs_print_partial_notice(&sheet);
    hs_print_process(&sheet);
    hs_print_ending(&sheet);
    for (size_t index = 0; index < HS_MIN(report->findings.count, VERDICT_LINES); index++)
        hs_print_finding(&sheet, &report->findings.items[index]);
    if (report->conclusion.message)
        hs_sheet_paragraph(&sheet, 0, HS_BOLD, "%s", report->conclusion.message);
    if (!report->growth || !print_largest(&sheet, &report->growth->rows, true))
        print_largest(&sheet, &report->holders, false);
}
