#include "cli/reporting.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "analysis/ranks.h"
#include "base/units.h"
#include "capture/discover.h"
#include "capture/snapshot.h"
#include "cli/console.h"
#include "target/core/core.h"

/* What heapscope needs outside its own allocator: libraries, stacks, decompression. */
#define UNBUDGETED_BYTES (48 * HS_MIB)
#define LEAST_MAX_MEMORY (64 * HS_MIB)

void hs_reports_deinit(hs_reports *reports)
{
    hs_vec_each (report, reports)
        hs_report_destroy(*report);
    hs_vec_deinit(reports);
}

struct hs_error *hs_reports_add(hs_reports *reports, struct hs_report *report)
{
    if (hs_vec_push(reports, report))
        return NULL;
    hs_report_destroy(report);
    return hs_error_no_memory();
}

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
    /* A file-size limit then fails a write, which cleans up, and does not kill the program. */
    (void)signal(SIGXFSZ, SIG_IGN);
    hs_console_catch_interrupts();
    return arguments->output ? hs_new_file_check(arguments->output) : NULL;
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

struct hs_error *hs_cli_snapshot(const struct hs_arguments *arguments, int64_t pid, struct hs_target **target)
{
    struct hs_snapshot_options options = {.max_pause_seconds = arguments->max_pause_seconds,
                                          .progress = hs_console_progress()};
    return hs_snapshot_take(pid, &options, target);
}

/* Takes the target. */
static struct hs_error *analyse(const struct hs_arguments *arguments, struct hs_target *target,
                                const char *show_path, struct hs_report **report)
{
    struct hs_analysis_options options = {.with_contents = arguments->render.format == HS_FORMAT_HTML,
                                          .show_path = show_path,
                                          .progress = hs_console_progress()};
    struct hs_error *error = hs_analyse(target, &options, report);
    if (error)
        error = hs_core_explain(target, error);
    hs_target_destroy(target);
    return error;
}

struct hs_error *hs_cli_report_on_process(const struct hs_arguments *arguments, int64_t pid,
                                          const char *show_path, struct hs_report **report)
{
    struct hs_target *target = NULL;
    HS_TRY(hs_cli_snapshot(arguments, pid, &target));
    return analyse(arguments, target, show_path, report);
}

struct hs_error *hs_cli_report_on_file(const struct hs_arguments *arguments, const char *path,
                                       const char *show_path, struct hs_report **report)
{
    struct hs_core_options options = {.sysroot = arguments->sysroot,
                                      .executable = arguments->executable,
                                      .progress = hs_console_progress()};
    struct hs_target *target = NULL;
    if (hs_is_number(path) && access(path, F_OK) != 0)
        return hs_error_remedy(hs_error_new(HS_ERROR_NOT_FOUND, "there is no file named %s", path),
                               "For a running process, use `heapscope attach %s`.", path);
    HS_TRY(hs_core_open(path, &options, &target));
    return analyse(arguments, target, show_path, report);
}

static struct hs_error *deliver(const struct hs_arguments *arguments, const struct hs_text *text)
{
    hs_console_clear();
    if (arguments->output)
        return hs_file_replace(arguments->output, HS_REPORT_FILE_MODE, text->items, text->count);
    return hs_file_write_all(STDOUT_FILENO, text->items, text->count, "standard output");
}

struct hs_error *hs_cli_print(const struct hs_arguments *arguments, const struct hs_report *report)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    HS_TRY(hs_render(report, &arguments->render, &text));
    return deliver(arguments, &text);
}

struct hs_error *hs_cli_print_ranks(const struct hs_arguments *arguments, hs_reports *reports)
{
    HS_CLEANUP(hs_job_report_deinit) struct hs_job_report job = {0};
    HS_AUTO_TEXT struct hs_text text = {0};
    size_t count = reports->count;
    reports->count = 0;
    HS_TRY(hs_job_report_init(&job, reports->items, count));
    HS_TRY(hs_render_job(&job, &arguments->render, &text));
    return deliver(arguments, &text);
}
