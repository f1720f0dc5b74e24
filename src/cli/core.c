#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/console.h"
#include "cli/output.h"
#include "cli/reporting.h"

static int is_dump(const struct dirent *entry)
{
    return hs_ends_with(entry->d_name, ".dump");
}

static bool is_same_process(const struct hs_process_row *a, const struct hs_process_row *b)
{
    return a->pid == b->pid && a->rank == b->rank &&
           strcmp(a->host ? a->host : "", b->host ? b->host : "") == 0;
}

/* A capture at death may lack what the kernel took back, so an earlier, complete one is better. */
static bool is_better(const struct hs_process_row *candidate, const struct hs_process_row *known)
{
    if (!candidate->missing_bytes != !known->missing_bytes)
        return !candidate->missing_bytes;
    return candidate->captured_at > known->captured_at;
}

static struct hs_error *keep_latest(hs_reports *reports, struct hs_report *report)
{
    hs_vec_each (known, reports) {
        if (!is_same_process(&report->process, &(*known)->process))
            continue;
        struct hs_report *worse = is_better(&report->process, &(*known)->process) ? *known : report;
        if (worse == *known)
            *known = report;
        hs_report_destroy(worse);
        return NULL;
    }
    return hs_reports_add(reports, report);
}

struct job {
    struct hs_arguments *arguments;
    hs_reports reports;
    hs_missing_processes missing;
};

static void job_deinit(struct job *job)
{
    hs_reports_deinit(&job->reports);
    hs_vec_deinit(&job->missing);
}

static struct hs_error *add_dump(struct job *job, const char *path, const char *name)
{
    struct hs_arguments *arguments = job->arguments;
    struct hs_inspector *inspector = NULL;
    struct hs_report *report = NULL;
    HS_TRY(path ? hs_output_check_input(arguments->output, path) : hs_error_no_memory());
    struct hs_error *error = hs_cli_open_file(arguments, path, &inspector);
    if (!error)
        error = hs_inspector_finish_only_look(&inspector, arguments->render.format, &report);
    if (!error)
        return keep_latest(&job->reports, report);
    if (error->kind == HS_ERROR_CANCELLED)
        return error;
    hs_console_note("leaving out %s: %s", name, error->message);
    const char *reason = hs_arena_printf(&arguments->arena, "%s: %s", name, error->message);
    hs_vec_push(&job->missing,
                (struct hs_missing_process){
                    NULL, HS_UNKNOWN, hs_arena_inert(&arguments->arena, reason, strlen(reason), SIZE_MAX)});
    hs_error_destroy(error);
    return NULL;
}

static struct hs_error *add_folder(struct job *job, const char *folder)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_dump, alphasort);
    if (count < 0)
        return hs_error_errno(errno, "cannot list %s", folder);
    struct hs_error *error = NULL;
    for (int index = 0; index < count; index++) {
        HS_AUTO_FREE char *path = hs_format("%s/%s", folder, entries[index]->d_name);
        if (!error)
            error = add_dump(job, path, entries[index]->d_name);
        free(entries[index]);
    }
    free((void *)entries);
    if (error || (count && (job->reports.count || job->arguments->operand_count > 1)))
        return error;
    return hs_error_remedy(hs_error_new(HS_ERROR_NOT_FOUND, "%s is a directory with no %s*.dump file in it",
                                        folder, count ? "readable " : ""),
                           "Give a core or a dump, or the --out folder of `heapscope run`.");
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static struct hs_error *report_on_job(struct hs_arguments *arguments)
{
    HS_CLEANUP(job_deinit) struct job job = {.arguments = arguments};
    for (char **path = arguments->operands; *path; path++)
        HS_TRY(is_folder(*path) ? add_folder(&job, *path) : add_dump(&job, *path, *path));
    if (!job.reports.count)
        return hs_error_new(HS_ERROR_UNSUPPORTED, "none of those files could be read");
    if (job.reports.count + job.missing.count < (size_t)arguments->operand_count)
        hs_console_note(
            "only the latest dump of each process is shown; `heapscope diff OLD NEW` compares them");
    return hs_cli_print_ranks(arguments, &job.reports, &job.missing);
}

static struct hs_error *run(struct hs_arguments *arguments)
{
    HS_TRY(hs_cli_prepare(arguments));
    if (arguments->operand_count > 1 || is_folder(arguments->operands[0]))
        return report_on_job(arguments);
    HS_AUTO_REPORT struct hs_report *report = NULL;
    struct hs_inspector *inspector = NULL;
    HS_TRY(hs_cli_open_file(arguments, arguments->operands[0], &inspector));
    HS_TRY(hs_inspector_finish_only_look(&inspector, arguments->render.format, &report));
    arguments->render.file = arguments->operands[0];
    return hs_cli_print(arguments, report);
}

const struct hs_command hs_command_core = {
    .name = "core",
    .operands = "FILE|DIR...",
    .summary = "report on a core or a dump, or on a folder of dumps",
    .details =
        "Reads a kernel core, a gcore file, an apport .crash file or a heapscope dump, plain or compressed;\n"
        "- is standard input. Given a folder or several files, it sets the latest dump of each process\n"
        "side by side.",
    .examples = "heapscope core job.dump\n"
                "coredumpctl dump python | heapscope core -\n"
                "heapscope core core.4242 --sysroot ./container-root\n"
                "heapscope core ./dumps                    # every rank\n",
    .options = HS_OPTIONS_REPORT | HS_OPTIONS_CORE,
    .least_operands = 1,
    .most_operands = INT_MAX,
    .run = run,
};
