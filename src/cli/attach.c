#include <math.h>
#include <time.h>

#include "base/hash.h"
#include "base/units.h"
#include "capture/discover.h"
#include "capture/snapshot/cache.h"
#include "cli/console.h"
#include "cli/reporting.h"

/* Each look is a pause, so a long watch takes no more of them than it needs to tell a trend from a swing. */
enum {
    FEWEST_LOOKS = 6,
    MOST_LOOKS = 10
};
#define SECONDS_PER_LOOK 1.25
#define NAP_SECONDS 0.05

struct watched {
    int64_t pid;
    hs_reports looks;
    bool has_failed;
};

struct watch {
    struct hs_arguments *arguments;
    HS_VEC(struct watched) processes; /* under --job, one for each of the job's ranks */
    struct hs_slurm_job job;          /* without --job, only its list of what is missing is in use */
    struct hs_snapshot_cache cache;
};

static void watch_deinit(struct watch *watch)
{
    hs_vec_each (process, &watch->processes)
        hs_reports_deinit(&process->looks);
    hs_vec_deinit(&watch->processes);
    hs_slurm_job_deinit(&watch->job);
    hs_snapshot_cache_deinit(&watch->cache);
}

static struct hs_error *choose_processes(struct watch *watch)
{
    const struct hs_arguments *arguments = watch->arguments;
    uint64_t failures = hs_alloc_failures();
    int64_t pid = 0;
    HS_CLEANUP(hs_python_processes_deinit) struct hs_python_processes ranks = {0};
    if (arguments->job) {
        HS_TRY(hs_cli_find_job(arguments, &watch->job));
        hs_vec_each (rank, &watch->job.ranks)
            hs_vec_push(&watch->processes, (struct watched){.pid = rank->pid});
    } else if (arguments->given & HS_OPTION_ALL) {
        HS_TRY(hs_parse_pid(arguments->operands[0], &pid));
        HS_TRY(hs_discover_ranks(pid, &ranks));
        hs_vec_each (rank, &ranks)
            hs_vec_push(&watch->processes, (struct watched){.pid = rank->pid});
    } else {
        HS_TRY(hs_cli_find_python(arguments->operands[0], &pid));
        hs_vec_push(&watch->processes, (struct watched){.pid = pid});
    }
    return hs_alloc_failures() == failures ? NULL : hs_error_no_memory();
}

static struct hs_error *wait_until(double moment)
{
    for (double left = 0; (left = moment - hs_monotonic_seconds()) > 0;) {
        HS_TRY(hs_progress_tick(hs_console_progress(), "watching for growth"));
        nanosleep(&(struct timespec){.tv_nsec = (long)(fmin(left, NAP_SECONDS) * 1e9)}, NULL);
    }
    return NULL;
}

/* Evenly spaced looks could all fall on one phase of a training step, so the middle ones are staggered. */
static double moment_of_look(size_t look, size_t looks, double seconds)
{
    double stagger = look && look + 1 < looks ? (double)(hs_hash_u64(look) % 512) / 1024 - 0.25 : 0;
    return look ? seconds * ((double)look + stagger) / (double)(looks - 1) : 0;
}

static struct hs_error *keep_report(const struct hs_arguments *arguments, struct watched *process,
                                    struct hs_inspector **inspector)
{
    if (arguments->for_seconds)
        return hs_reports_collect(&process->looks, inspector, arguments->render.format);
    struct hs_report *report = NULL;
    HS_TRY(hs_inspector_finish_only_look(inspector, arguments->render.format, &report));
    return hs_reports_add(&process->looks, report);
}

/* A process that ends while it is watched, or one rank of several, must not cost the user the rest. */
static struct hs_error *look_at(struct watch *watch, struct watched *process)
{
    const struct hs_arguments *arguments = watch->arguments;
    struct hs_inspector *inspector = NULL;
    struct hs_open_options options = arguments->open;
    options.cache = arguments->given & (HS_OPTION_FOR | HS_OPTION_ALL) ? &watch->cache : NULL;
    struct hs_error *error = hs_inspector_open_process(process->pid, &options, &inspector);
    if (!error)
        error = keep_report(arguments, process, &inspector);
    if (!error || error->kind == HS_ERROR_CANCELLED || (watch->processes.count == 1 && !process->looks.count))
        return error;
    hs_console_error(error);
    process->has_failed = true;
    if (process->looks.count)
        hs_report_add_warning(*hs_vec_last(&process->looks), "The watch ended early: %s.", error->message);
    else
        hs_vec_push(&watch->job.missing,
                    (struct hs_missing_process){NULL, process->pid,
                                                hs_arena_string(&watch->job.arena, error->message)});
    hs_error_destroy(error);
    return NULL;
}

static struct hs_error *take_dump(void *context, size_t rank, int dump)
{
    struct watch *watch = context;
    HS_AUTO_FREE char *path = hs_format("/proc/self/fd/%d", dump);
    struct hs_inspector *inspector = NULL;
    HS_TRY(path ? hs_inspector_open_file(path, &watch->arguments->open, &inspector) : hs_error_no_memory());
    return keep_report(watch->arguments, &watch->processes.items[rank], &inspector);
}

static struct hs_error *look_at_all(struct watch *watch)
{
    if (watch->arguments->job) {
        HS_TRY(hs_slurm_job_dump(&watch->job, take_dump, watch));
        for (size_t rank = 0; rank < watch->processes.count; rank++)
            watch->processes.items[rank].has_failed = watch->job.ranks.items[rank].has_failed;
        return NULL;
    }
    hs_vec_each (process, &watch->processes)
        if (!process->has_failed)
            HS_TRY(look_at(watch, process));
    return NULL;
}

static bool is_any_left(const struct watch *watch)
{
    hs_vec_each (process, &watch->processes)
        if (!process->has_failed)
            return true;
    return false;
}

static struct hs_error *take_looks(struct watch *watch)
{
    double seconds = watch->arguments->for_seconds;
    size_t looks = seconds ? (size_t)fmax(FEWEST_LOOKS, fmin(MOST_LOOKS, seconds / SECONDS_PER_LOOK)) : 1;
    double start = hs_monotonic_seconds();
    double end = start + seconds;
    for (size_t look = 0; look < looks && is_any_left(watch); look++) {
        if (look >= FEWEST_LOOKS && hs_monotonic_seconds() > end)
            break;
        double moment = moment_of_look(look, looks, seconds);
        /* After a slow look, such as one that builds a layout, the rest must not crowd into one step. */
        start = fmax(start, hs_monotonic_seconds() - moment);
        HS_TRY(wait_until(start + moment));
        HS_TRY(look_at_all(watch));
    }
    return NULL;
}

static struct hs_error *run(struct hs_arguments *arguments)
{
    HS_CLEANUP(watch_deinit) struct watch watch = {.arguments = arguments};
    HS_CLEANUP(hs_reports_deinit) hs_reports reports = {0};
    if (arguments->given & HS_OPTIONS_PEAK && arguments->given & HS_OPTION_FOR)
        return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "--peak and --for cannot be combined"),
                               "--for finds what grows from step to step, and --peak what fills one step. "
                               "To wait longer for a step, use --peak-wait.");
    HS_TRY(hs_cli_prepare(arguments));
    HS_TRY(choose_processes(&watch));
    HS_TRY(take_looks(&watch));
    hs_vec_each (process, &watch.processes) {
        if (process->looks.count > 1)
            HS_TRY(hs_reports_compare_looks(&process->looks));
        if (process->looks.count)
            HS_TRY(hs_reports_add(&reports, hs_vec_pop(&process->looks)));
    }
    if (!reports.count)
        return arguments->job
                   ? hs_slurm_job_failure(&watch.job)
                   : hs_error_new(HS_ERROR_UNSUPPORTED, "none of the %zu processes could be inspected",
                                  watch.processes.count);
    hs_vec_each (missing, &watch.job.missing)
        if (!missing->host)
            hs_report_add_warning(reports.items[0],
                                  "Process %lld of this job could not be inspected in full.",
                                  (long long)missing->pid);
    return arguments->given & (HS_OPTION_ALL | HS_OPTION_JOB)
               ? hs_cli_print_ranks(arguments, &reports, &watch.job.missing)
               : hs_cli_print(arguments, reports.items[0]);
}

const struct hs_command hs_command_attach = {
    .name = "attach",
    .operands = "PID",
    .summary = "report on a running process",
    .details =
        "Pauses the process for a moment, copies its heap without the tensors' data, lets it run on, and\n"
        "reports which variables hold its memory. PID may be a launcher, such as a shell or torchrun.",
    .examples = "heapscope attach 4242\n"
                "heapscope attach 4242 --for 30s          # what grows\n"
                "heapscope attach 4242 --peak             # what fills memory at the top of a step\n"
                "heapscope attach 4242 -o report.html     # a page to explore\n"
                "heapscope attach 4200 --all              # every rank under torchrun\n"
                "heapscope attach --job 81234             # every rank of a Slurm job, from a login node\n",
    .options = HS_OPTIONS_REPORT | HS_OPTION_FOR | HS_OPTIONS_PEAK | HS_OPTION_ALL | HS_OPTIONS_JOB |
               HS_OPTION_MAX_PAUSE,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
