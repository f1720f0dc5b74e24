/* What a reader sees first: the process, what happened to it, and the findings. */
#include <inttypes.h>
#include <string.h>

#include "analysis/gpu/gpu_memory.h"
#include "report/text/sections.h"

#define COMMAND_MOST 100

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

/* Leaves out the folders of absolute paths, which are long and say little. */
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
    const struct hs_gpu_failure *failure = hs_gpu_failure_of(sheet->view.report);
    /* torch's own message is a long paragraph, so the section on GPUs has it. */
    if (process->trigger)
        hs_sheet_paragraph(sheet, 0, HS_ALERT, "%s",
                           failure && failure->summary ? failure->summary : process->trigger);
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

void hs_print_findings(struct hs_sheet *sheet)
{
    const struct hs_report *report = sheet->view.report;
    hs_vec_each (finding, &report->findings) {
        hs_sheet_gap(sheet);
        hs_print_finding(sheet, finding);
    }
    hs_sheet_gap(sheet);
    if (report->conclusion.message)
        hs_sheet_paragraph(sheet, 0, HS_BOLD, "%s", report->conclusion.message);
    if (report->conclusion.needs_more_looks)
        print_next_look(sheet);
    if (!sheet->view.options->explain)
        return;
    hs_sheet_heading(sheet, "Excused", report->excused.count ? "what a rule saw and let pass" : "nothing");
    hs_vec_each (excuse, &report->excused) {
        hs_sheet_text(sheet, HS_NAME, *excuse->path ? excuse->path : "the process");
        hs_sheet_cell(sheet, HS_DIM, "(%s)", excuse->kind);
        hs_sheet_flush(sheet, HS_INDENT);
        hs_sheet_paragraph(sheet, 2 * (size_t)HS_INDENT, HS_PLAIN, "%s", excuse->reason);
    }
}
