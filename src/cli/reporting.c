#include "cli/reporting.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/discover.h"
#include "cli/console.h"
#include "cli/output.h"
#include "findings/findings.h"

/* What heapscope needs outside its own allocator: libraries, stacks, decompression. */
#define UNBUDGETED_BYTES (48 * HS_MIB)
#define LEAST_MAX_MEMORY (64 * HS_MIB)
enum {
    FEWEST_LOOKS_PER_CALL = 3
};

struct hs_error *hs_cli_prepare(const struct hs_arguments *arguments)
{
    if (arguments->max_memory && arguments->max_memory < LEAST_MAX_MEMORY)
        return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "--max-memory of %s is too little",
                                            hs_bytes_label((int64_t)arguments->max_memory).text),
                               "Allow at least 64M.");
    if (arguments->max_memory)
        hs_alloc_set_budget(arguments->max_memory - UNBUDGETED_BYTES, hs_spool_folder());
    if (arguments->render.format == HS_FORMAT_PPROF && !arguments->output && isatty(STDOUT_FILENO))
        return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "a pprof profile is not for a terminal"),
                               "Add -o heap.pprof.");
    if (arguments->render.format == HS_FORMAT_SNAPSHOT && !arguments->output && isatty(STDOUT_FILENO))
        return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "a snapshot is not for a terminal"),
                               "Add -o snapshot.pickle.");
    /* A file-size limit then fails a write, which cleans up, and does not kill the program. */
    (void)signal(SIGXFSZ, SIG_IGN);
    hs_console_catch_interrupts();
    return arguments->output ? hs_output_check(arguments->output, arguments->accepted & HS_OPTION_FORMAT)
                             : NULL;
}

struct hs_error *hs_cli_find_python(const char *operand, int64_t *pid)
{
    int64_t given = 0;
    HS_TRY(hs_parse_pid(operand, &given));
    HS_TRY(hs_discover_one(given, pid));
    if (*pid != given)
        hs_console_note("taking Python process %lld for %lld", (long long)*pid, (long long)given);
    return NULL;
}

struct hs_error *hs_cli_find_job(const struct hs_arguments *arguments, struct hs_slurm_job *job)
{
    return hs_slurm_job_init(
        job, arguments->job,
        (struct hs_slurm_options){arguments->node_wait_seconds, arguments->open.max_pause_seconds,
                                  arguments->open.peak_wait_seconds, arguments->open.progress});
}

struct hs_error *hs_cli_open_file(const struct hs_arguments *arguments, const char *path,
                                  struct hs_inspector **inspector)
{
    if (hs_is_number(path) && access(path, F_OK) != 0)
        return hs_error_remedy(hs_error_new(HS_ERROR_NOT_FOUND, "there is no file named %s", path),
                               "For a running process, use `heapscope attach %s`.", path);
    HS_TRY(hs_output_check_input(arguments->output, path));
    return hs_inspector_open_file(path, &arguments->open, inspector);
}

struct hs_error *hs_cli_open(const struct hs_arguments *arguments, const char *operand,
                             struct hs_inspector **inspector)
{
    int64_t pid = 0;
    if (!hs_is_number(operand))
        return hs_cli_open_file(arguments, operand, inspector);
    HS_TRY(hs_cli_find_python(operand, &pid));
    return hs_inspector_open_process(pid, &arguments->open, inspector);
}

struct hs_error *hs_cli_open_series(const struct hs_arguments *arguments, struct hs_inspector **inspector)
{
    HS_CLEANUP(hs_series_deinit) struct hs_series series = {.per_call = arguments->per_call};
    if (arguments->per_call.ignored.count && !arguments->per_call.calls)
        return hs_error_new(HS_ERROR_USAGE, "--ignore needs --calls");
    if (arguments->per_call.calls && arguments->operand_count < FEWEST_LOOKS_PER_CALL)
        return hs_error_remedy(
            hs_error_new(HS_ERROR_USAGE, "--calls needs at least %d dumps", FEWEST_LOOKS_PER_CALL),
            "One rise may be a cache that is filling. Four dumps are better still.");
    for (char **path = arguments->operands; *path; path++) {
        HS_TRY(hs_cli_open_file(arguments, *path, inspector));
        HS_TRY(path[1] ? hs_series_add(&series, inspector) : hs_series_end(&series, *inspector));
    }
    return NULL;
}

void hs_cli_check_findings(struct hs_arguments *arguments, const struct hs_report *report)
{
    for (size_t index = 0; hs_finding_kind(index); index++)
        hs_vec_each (finding, &report->findings)
            if (arguments->fail_on >> index & 1 && hs_finding_is_of_kind(finding, hs_finding_kind(index)))
                arguments->has_failing_finding = true;
}

static struct hs_error *deliver(const struct hs_arguments *arguments, const struct hs_text *text)
{
    hs_console_clear();
    if (arguments->output)
        return hs_output_write_report(arguments->output, text);
    return hs_file_write_all(STDOUT_FILENO, text->items, text->count, "standard output");
}

struct hs_error *hs_cli_print(struct hs_arguments *arguments, const struct hs_report *report)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_cli_check_findings(arguments, report);
    HS_TRY(hs_render(report, &arguments->render, &text));
    return deliver(arguments, &text);
}

struct hs_error *hs_cli_print_ranks(struct hs_arguments *arguments, hs_reports *reports,
                                    const hs_missing_processes *missing)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_vec_each (report, reports)
        hs_cli_check_findings(arguments, *report);
    HS_TRY(hs_reports_render_ranks(reports, missing, &arguments->render, &text));
    return deliver(arguments, &text);
}
