#include <math.h>
#include <time.h>

#include "base/hash.h"
#include "base/units.h"
#include "capture/discover.h"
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
typedef HS_VEC(struct watched) watched_processes;

static void watched_deinit(watched_processes *processes)
{
    hs_vec_each (process, processes)
        hs_reports_deinit(&process->looks);
    hs_vec_deinit(processes);
}

static struct hs_error *choose_processes(const struct hs_arguments *arguments, watched_processes *processes)
{
    int64_t pid = 0;
    HS_CLEANUP(hs_python_processes_deinit) struct hs_python_processes ranks = {0};
    if (arguments->given & HS_OPTION_ALL) {
        HS_TRY(hs_parse_pid(arguments->operands[0], &pid));
        HS_TRY(hs_discover_ranks(pid, &ranks));
        hs_vec_each (rank, &ranks)
            hs_vec_push(processes, (struct watched){.pid = rank->pid});
    } else {
        HS_TRY(hs_cli_find_python(arguments->operands[0], &pid));
        hs_vec_push(processes, (struct watched){.pid = pid});
    }
    return processes->count < HS_MAX(ranks.count, 1) ? hs_error_no_memory() : NULL;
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

/* A process that ends while it is watched, or one rank of several, must not cost the user the rest. */
static struct hs_error *look_at(const struct hs_arguments *arguments, struct watched *process,
                                bool is_only_one)
{
    struct hs_inspector *inspector = NULL;
    struct hs_error *error = hs_inspector_open_process(process->pid, &arguments->open, &inspector);
    if (!error)
        error = hs_reports_collect(&process->looks, &inspector, arguments->render.format);
    if (!error || error->kind == HS_ERROR_CANCELLED || (is_only_one && !process->looks.count))
        return error;
    hs_console_error(error);
    process->has_failed = true;
    if (process->looks.count)
        hs_report_add_warning(*hs_vec_last(&process->looks), "The watch ended early: %s.", error->message);
    hs_error_destroy(error);
    return NULL;
}

static struct hs_error *watch(const struct hs_arguments *arguments, watched_processes *processes)
{
    double seconds = arguments->for_seconds;
    size_t looks = seconds ? (size_t)fmax(FEWEST_LOOKS, fmin(MOST_LOOKS, seconds / SECONDS_PER_LOOK)) : 1;
    double start = hs_monotonic_seconds();
    double end = start + seconds;
    for (size_t look = 0, failed = 0; look < looks && failed < processes->count; look++) {
        if (look >= FEWEST_LOOKS && hs_monotonic_seconds() > end)
            break;
        double moment = moment_of_look(look, looks, seconds);
        /* After a slow look, such as one that builds a layout, the rest must not crowd into one step. */
        start = fmax(start, hs_monotonic_seconds() - moment);
        HS_TRY(wait_until(start + moment));
        hs_vec_each (process, processes) {
            if (process->has_failed)
                continue;
            HS_TRY(look_at(arguments, process, processes->count == 1));
            failed += process->has_failed;
        }
    }
    return NULL;
}

static struct hs_error *run(struct hs_arguments *arguments)
{
    HS_CLEANUP(watched_deinit) watched_processes processes = {0};
    HS_CLEANUP(hs_reports_deinit) hs_reports reports = {0};
    if (arguments->given & HS_OPTIONS_PEAK && arguments->given & HS_OPTION_FOR)
        return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "--peak and --for cannot be combined"),
                               "--for finds what grows from step to step, and --peak what fills one step. "
                               "To wait longer for a step, use --peak-wait.");
    HS_TRY(hs_cli_prepare(arguments));
    HS_TRY(choose_processes(arguments, &processes));
    HS_TRY(watch(arguments, &processes));
    hs_vec_each (process, &processes) {
        if (process->looks.count > 1)
            HS_TRY(hs_reports_compare_looks(&process->looks));
        if (process->looks.count)
            HS_TRY(hs_reports_add(&reports, hs_vec_pop(&process->looks)));
    }
    if (!reports.count)
        return hs_error_new(HS_ERROR_UNSUPPORTED, "none of the %zu processes could be inspected",
                            processes.count);
    hs_vec_each (process, &processes)
        if (process->has_failed && processes.count > reports.count)
            hs_report_add_warning(reports.items[0],
                                  "Process %lld of this job could not be inspected in full.",
                                  (long long)process->pid);
    return arguments->given & HS_OPTION_ALL ? hs_cli_print_ranks(arguments, &reports)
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
                "heapscope attach 4200 --all              # every rank under torchrun\n",
    .options = HS_OPTIONS_REPORT | HS_OPTION_FOR | HS_OPTIONS_PEAK | HS_OPTION_ALL | HS_OPTION_MAX_PAUSE,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
