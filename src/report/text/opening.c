/* What a reader sees first: the process, what happened to it, and the findings. */
#include <inttypes.h>
#include <string.h>

#include "report/text/sections.h"

#define COMMAND_MOST 100
#define HOARD_ITEMS 16
#define HOARD_SHARE 0.75

void hs_print_partial_notice(struct hs_sheet *sheet)
{
    int64_t missing = sheet->view.report->process.missing_bytes;
    if (!missing)
        return;
    hs_sheet_paragraph(
        sheet, 0, HS_ALERT,
        "Partial report: %s of the process's memory is missing. Figures may be too low, and holders "
        "may be absent or misnamed.",
        missing == HS_UNKNOWN ? "some" : hs_bytes_label(missing).text);
}

/* The folders of absolute paths are long, and say little. */
static void append_short_command(struct hs_text *out, const char *command)
{
    HS_AUTO_TEXT struct hs_text words = {0};
    while (*command) {
        const char *end = command + strcspn(command, " ");
        const char *slash = *command == '/' ? memrchr(command, '/', (size_t)(end - command) - 1) : NULL;
        const char *start = slash ? slash + 1 : command;
        command = end + strspn(end, " ");
        hs_text_append_bytes(&words, start, (size_t)(command - start));
    }
    hs_text_append_inert(out, words.items, words.count, COMMAND_MOST);
}

void hs_print_process(struct hs_sheet *sheet)
{
    const struct hs_process_row *process = &sheet->view.report->process;
    HS_AUTO_TEXT struct hs_text name = {0};
    HS_AUTO_TEXT struct hs_text identity = {0};
    if (process->pid != HS_UNKNOWN)
        hs_phrase(&identity, "pid %" PRId64, process->pid);
    if (process->rank != HS_UNKNOWN)
        hs_phrase(&identity, "rank %" PRId64, process->rank);
    if (process->host && strcmp(process->source, "attach") != 0)
        hs_phrase(&identity, "on %s", process->host);
    append_short_command(&name, process->command);
    if (identity.count)
        hs_text_printf(&name, "%s(%s)", name.count ? " " : "", identity.items);

    hs_sheet_text(sheet, HS_BOLD | HS_SPAN, name.items);
    hs_sheet_cell(sheet, HS_PLAIN | HS_SPAN, "CPython %s, %s%s", process->python,
                  process->torch ? "torch " : "no torch", process->torch ? process->torch : "");
    if (process->pause_seconds >= 0)
        hs_sheet_cell(sheet, HS_DIM, "paused %s", hs_duration_label(process->pause_seconds).text);
    hs_sheet_flush(sheet, 0);
}

void hs_print_ending(struct hs_sheet *sheet)
{
    const struct hs_process_row *process = &sheet->view.report->process;
    const char *name = hs_signal_name(process->signal);
    if (process->trigger)
        hs_sheet_paragraph(sheet, 0, HS_ALERT, "%s", process->trigger);
    if (name && !(process->trigger && strstr(process->trigger, name)))
        hs_sheet_paragraph(sheet, 0, HS_ALERT, "The process was ended by %s.", name);
    else if (!name && process->signal)
        hs_sheet_paragraph(sheet, 0, HS_ALERT, "The process got signal %d.", process->signal);
}

static bool repeats_advice(const struct hs_report *report, const struct hs_finding *finding)
{
    for (const struct hs_finding *earlier = report->findings.items; earlier < finding; earlier++)
        if (strcmp(earlier->path, finding->path) == 0 && earlier->fix && finding->fix &&
            strcmp(earlier->fix, finding->fix) == 0)
            return true;
    return false;
}

void hs_print_finding(struct hs_sheet *sheet, const struct hs_finding *finding)
{
    HS_AUTO_TEXT struct hs_text place = {0};
    if (finding->function)
        hs_phrase(&place, "in %s", finding->function);
    if (finding->location)
        hs_phrase(&place, "%s%s", finding->function ? "" : "at ", finding->location);
    hs_sheet_paragraph(sheet, 0, HS_BOLD, "%s", finding->message);
    if (repeats_advice(sheet->view.report, finding))
        return;
    hs_sheet_text(sheet, HS_SPAN, finding->fix);
    hs_sheet_text(sheet, HS_DIM, place.items);
    hs_sheet_flush(sheet, HS_INDENT);
}

/* An unbounded collection with most of the tensor bytes. It may be a cache or a leak, so it gets no
 * all-clear. */
static const struct hs_holder *find_hoard(const struct hs_view *view)
{
    double least = HOARD_SHARE * (double)hs_view_tensor_bytes(view, &view->report->totals);
    hs_vec_each (row, &view->report->holders)
        if (row->length >= HOARD_ITEMS && row->capacity <= 0 &&
            (double)hs_view_tensor_bytes(view, &row->usage) > least)
            return row;
    return NULL;
}

static void print_next_look(struct hs_sheet *sheet)
{
    const struct hs_process_row *process = &sheet->view.report->process;
    if (strcmp(process->source, "attach") == 0)
        hs_sheet_paragraph(sheet, HS_INDENT, HS_PLAIN,
                           "One look cannot tell what grows. This can: heapscope attach %" PRId64
                           " --for 30s",
                           process->pid);
    else
        hs_sheet_paragraph(sheet, HS_INDENT, HS_PLAIN,
                           "One look cannot tell what grows. Two dumps can: heapscope diff OLD NEW");
}

/* A small finding must not draw the eye away from it. */
static void print_hoard_beside_findings(struct hs_sheet *sheet)
{
    const struct hs_report *report = sheet->view.report;
    const struct hs_holder *hoard = report->growth ? NULL : find_hoard(&sheet->view);
    if (!hoard)
        return;
    hs_vec_each (finding, &report->findings)
        if (strcmp(finding->path, hoard->path) == 0)
            return;
    hs_sheet_paragraph(sheet, 0, HS_BOLD, "Most tensor bytes are in %s (%s items, %s): a cache, or a leak.",
                       hoard->path, hs_count_label(hoard->length).text,
                       hs_bytes_label(hs_view_tensor_bytes(&sheet->view, &hoard->usage)).text);
    if (!report->process.trigger && !report->process.signal)
        print_next_look(sheet);
}

static void print_all_clear(struct hs_sheet *sheet)
{
    const struct hs_report *report = sheet->view.report;
    const struct hs_process_row *process = &report->process;
    const struct hs_holder *largest = hs_largest_row(&sheet->view, &report->holders);
    if (process->trigger || process->signal || process->missing_bytes) {
        if (largest)
            hs_sheet_paragraph(
                sheet, 0, HS_BOLD, "No known leak pattern was found. The largest holder is %s, with %s.",
                largest->path, hs_bytes_label(hs_view_bytes(&sheet->view, &largest->usage)).text);
        return;
    }
    const struct hs_holder *hoard = report->growth ? NULL : find_hoard(&sheet->view);
    if (hoard)
        hs_sheet_paragraph(sheet, 0, HS_BOLD,
                           "No known leak pattern was found, but most tensor bytes are in %s (%s items, %s).",
                           hoard->path, hs_count_label(hoard->length).text,
                           hs_bytes_label(hs_view_tensor_bytes(&sheet->view, &hoard->usage)).text);
    else
        hs_sheet_paragraph(sheet, 0, HS_BOLD, "Nothing looks wrong: no known leak pattern was found%s.",
                           report->growth ? ", and no growth that points to a leak" : "");
    if (!report->growth)
        print_next_look(sheet);
}

void hs_print_findings(struct hs_sheet *sheet)
{
    hs_vec_each (finding, &sheet->view.report->findings) {
        hs_sheet_gap(sheet);
        hs_print_finding(sheet, finding);
    }
    hs_sheet_gap(sheet);
    if (sheet->view.report->findings.count)
        print_hoard_beside_findings(sheet);
    else
        print_all_clear(sheet);
}
