#include "capture/dump.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "analysis/layers/peak.h"
#include "base/units.h"
#include "capture/peak/peak.h"
#include "capture/snapshot.h"
#include "cli/console.h"
#include "cli/output.h"
#include "cli/reporting.h"

#define COPIED_AT_ONCE HS_GIB
enum {
    FOLDER_MODE = 0700,
    DUMP_MODE = 0600
};

struct job_folder {
    const char *path;
    const struct hs_slurm_job *job;
    size_t written;
};

/* The time in its name keeps an earlier dump of the same rank, for `diff`. */
static struct hs_error *save_dump(void *context, size_t index, int dump)
{
    struct job_folder *folder = context;
    const struct hs_slurm_rank *rank = &folder->job->ranks.items[index];
    char moment[sizeof("20260101-120000")] = "";
    (void)strftime(moment, sizeof(moment), "%Y%m%d-%H%M%S", localtime(&(time_t){time(NULL)}));
    HS_AUTO_TEXT struct hs_text path = {0};
    hs_text_printf(&path, "%s/", folder->path);
    if (rank->rank != HS_UNKNOWN)
        hs_text_printf(&path, "rank%" PRId64 "-", rank->rank);
    hs_text_printf(&path, "%s-%" PRId64 "-%s.dump", rank->host, rank->pid, moment);
    HS_CLEANUP(hs_new_file_deinit) struct hs_new_file file;
    HS_TRY(hs_new_file_init(&file, hs_text_string(&path), DUMP_MODE));
    off_t size = 0;
    for (ssize_t copied = 1; copied;)
        if ((copied = sendfile(file.file, dump, &size, COPIED_AT_ONCE)) < 0)
            return hs_error_errno(errno, "cannot write %s", hs_text_string(&path));
    HS_TRY(hs_new_file_commit(&file));
    hs_console_note("wrote %s (%s)", hs_text_string(&path), hs_bytes_label(size).text);
    folder->written++;
    return NULL;
}

static struct hs_error *dump_job(struct hs_arguments *arguments)
{
    HS_CLEANUP(hs_slurm_job_deinit) struct hs_slurm_job job = {0};
    struct job_folder folder = {.path = arguments->output, .job = &job};
    if (!folder.path)
        return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "`dump --job` needs -o FOLDER"),
                               "For example: heapscope dump --job %s -o dumps", arguments->job);
    arguments->output = NULL;
    HS_TRY(hs_cli_prepare(arguments));
    HS_TRY(hs_cli_find_job(arguments, &job));
    HS_AUTO_FREE char *inside = hs_format("%s/.", folder.path);
    if ((mkdir(folder.path, FOLDER_MODE) != 0 && errno != EEXIST) || !inside || access(inside, W_OK) != 0)
        return hs_error_errno(errno, "cannot write to the folder %s", folder.path);
    HS_TRY(hs_slurm_job_dump(&job, save_dump, &folder));
    if (!folder.written)
        return hs_slurm_job_failure(&job);
    hs_vec_each (missing, &job.missing)
        hs_console_note("a dump is missing from node %s: %s", missing->host, missing->reason);
    hs_console_note("to set them side by side: heapscope core %s", folder.path);
    return NULL;
}

static struct hs_error *run(struct hs_arguments *arguments)
{
    if (arguments->job)
        return dump_job(arguments);
    if (!(arguments->given & HS_OPTION_OUTPUT))
        return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "`dump` needs -o FILE"),
                               "For example: heapscope dump %s -o job.dump", arguments->operands[0]);
    if (!arguments->output && isatty(STDOUT_FILENO))
        return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "a dump is not for a terminal"),
                               "Redirect it, or name a file with -o.");
    if (!arguments->output)
        arguments->output = "/dev/stdout";
    int64_t pid = 0;
    struct hs_target *target = NULL;
    HS_TRY(hs_cli_prepare(arguments));
    HS_AUTO_TEXT struct hs_text file = {0};
    HS_TRY(hs_output_resolve(arguments->output, &file));
    HS_TRY(hs_cli_find_python(arguments->operands[0], &pid));
    struct hs_snapshot_options options = {arguments->open.max_pause_seconds, hs_console_progress(), NULL};
    HS_TRY(arguments->open.peak_wait_seconds > 0
               ? hs_snapshot_take_at_peak(pid, &options, arguments->open.peak_wait_seconds, &target)
               : hs_snapshot_take(pid, &options, &target));
    struct hs_peak_note peak;
    if (hs_peak_note_of(target, &peak) && peak.outcome != HS_PEAK_FOUND) {
        HS_AUTO_TEXT struct hs_text why = {0};
        hs_peak_explain_absence(&peak, &why);
        hs_console_note("%s", hs_text_string(&why));
    }
    uint64_t size = 0;
    struct hs_error *error = hs_dump_write(target, hs_text_string(&file), hs_console_progress(), &size);
    if (!error)
        hs_console_note("wrote %s (%s; paused %s)", arguments->output, hs_bytes_label((int64_t)size).text,
                        hs_duration_label(target->process.pause_seconds).text);
    hs_target_destroy(target);
    return error;
}

const struct hs_command hs_command_dump = {
    .name = "dump",
    .operands = "PID -o FILE",
    .summary = "save a small, self-contained core for later",
    .details =
        "Saves what `attach` copies, without the tensors' data. `core`, `show` and `diff` open it on any\n"
        "machine. It holds the process's strings, secrets included, so only its owner may read it.",
    .examples = "heapscope dump 4242 -o before.dump\n"
                "heapscope dump --job 81234 -o dumps      # every rank of a Slurm job\n"
                "kubectl exec POD -- heapscope dump 1 -o - > job.dump\n",
    .options =
        HS_OPTION_OUTPUT | HS_OPTIONS_PEAK | HS_OPTIONS_JOB | HS_OPTION_MAX_PAUSE | HS_OPTION_MAX_MEMORY,
    .reworded = {{HS_OPTION_OUTPUT, "write to FILE; - is standard output; with --job, a folder"}},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
