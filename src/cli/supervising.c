/* `run` and `watch`, and the reports that their supervisor asks for. */
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "capture/supervisor/supervisor.h"
#include "cli/arguments.h"
#include "cli/console.h"
#include "inspection/inspection.h"

#define DEFAULT_OUT "heapscope-dumps"
enum {
    SHELL_SIGNAL_BASE = 128
};

static void print_note(const char *lines)
{
    hs_console_note("%s", lines);
}

static struct hs_error *open_report(const char *path, enum hs_format format, struct hs_report **report)
{
    struct hs_inspector *inspector = NULL;
    HS_TRY(hs_inspector_open_file(path, &(struct hs_open_options){0}, &inspector));
    return hs_inspector_finish_look(&inspector, format, report);
}

static void add_growth(const char *baseline, struct hs_report *report)
{
    HS_AUTO_REPORT struct hs_report *earlier = NULL;
    struct hs_error *error = open_report(baseline, HS_FORMAT_TEXT, &earlier);
    if (!error)
        error = hs_reports_compare_looks(
            &(hs_reports){.items = (struct hs_report *[]){earlier, report}, .count = 2});
    if (error)
        hs_report_add_warning(report, "The baseline could not be used, so what grew is not known.");
    hs_error_destroy(error);
}

static struct hs_error *save(const struct hs_report *report, const char *dump, enum hs_format format,
                             const char *path)
{
    const struct hs_render_options options = {.format = format, .top = HS_DEFAULT_TOP, .file = dump};
    HS_AUTO_TEXT struct hs_text text = {0};
    HS_TRY(hs_render(report, &options, &text));
    return hs_file_replace(path, HS_REPORT_FILE_MODE, text.items, text.count);
}

static struct hs_error *write_report(const struct hs_report_request *request)
{
    HS_AUTO_REPORT struct hs_report *report = NULL;
    HS_TRY(open_report(request->dump, HS_FORMAT_HTML, &report));
    if (request->baseline)
        add_growth(request->baseline, report);
    struct hs_error *error = save(report, request->dump, HS_FORMAT_TEXT, request->text);
    if (!error)
        error = save(report, request->dump, HS_FORMAT_HTML, request->page);
    if (!request->wants_verdict)
        return error;
    HS_AUTO_TEXT struct hs_text verdict = {0};
    hs_render_verdict(report, &verdict);
    if (!error)
        hs_text_printf(&verdict, "The whole report is in %s", request->text);
    print_note(hs_text_string(&verdict));
    return error;
}

static struct hs_supervisor_options supervisor_options(const struct hs_arguments *arguments)
{
    return (struct hs_supervisor_options){.folder =
                                              arguments->out_folder ? arguments->out_folder : DEFAULT_OUT,
                                          .limit = arguments->limit,
                                          .with_hook = !(arguments->given & HS_OPTION_NO_HOOK),
                                          .max_pause_seconds = arguments->open.max_pause_seconds,
                                          .print = print_note,
                                          .write_report = write_report};
}

/* Ends this process by `signal`, without a core. Pid 1 cannot, and returns a shell's status for it. */
static int die_by(int signal)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    prctl(PR_SET_DUMPABLE, 0);
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    kill(getpid(), signal);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    return SHELL_SIGNAL_BASE + signal;
}

static struct hs_error *run(struct hs_arguments *arguments)
{
    struct hs_supervisor_options options = supervisor_options(arguments);
    int status = 0;
    HS_TRY(hs_supervise_command(&options, arguments->operands, &status));
    arguments->exit_status = WIFSIGNALED(status) ? die_by(WTERMSIG(status)) : WEXITSTATUS(status);
    return NULL;
}

const struct hs_command hs_command_run = {
    .name = "run",
    .operands = "-- COMMAND...",
    .summary = "run a job, and report if it runs out of memory",
    .details = "Leaves a dump and a report in ./" DEFAULT_OUT " when a Python process of the job nears the\n"
               "memory limit, is killed, crashes, or raises an uncaught out-of-memory error. A healthy job\n"
               "leaves nothing. Signals, standard streams and the exit status are the job's own.",
    .examples = "heapscope run -- python train.py\n"
                "heapscope run --out /scratch/dumps -- torchrun --nproc-per-node 8 train.py\n"
                "heapscope run --limit 8G -- ./train.sh\n",
    .options = HS_OPTION_OUT | HS_OPTION_LIMIT | HS_OPTION_NO_HOOK | HS_OPTION_MAX_PAUSE,
    .least_operands = 1,
    .most_operands = INT_MAX,
    .runs_a_command = true,
    .run = run,
};

static struct hs_error *watch(struct hs_arguments *arguments)
{
    struct hs_supervisor_options options = supervisor_options(arguments);
    int64_t pid = 0;
    int interrupt = 0;
    HS_TRY(hs_parse_pid(arguments->operands[0], &pid));
    HS_TRY(hs_supervise_process(&options, pid, &interrupt));
    arguments->exit_status = interrupt ? die_by(interrupt) : 0;
    return NULL;
}

const struct hs_command hs_command_watch = {
    .name = "watch",
    .operands = "PID",
    .summary = "the same for a job that is already running",
    .details =
        "Leaves a dump and a report in ./" DEFAULT_OUT " when the process, or a Python below it,\n"
        "nears the memory limit, is killed or crashes. It ends when the process does; Ctrl-C ends only\n"
        "the watch. Out-of-memory exceptions need `heapscope run`.",
    .examples = "heapscope watch 4242\n"
                "nohup heapscope watch 4242 --out /scratch/dumps --limit 80% &\n",
    .options = HS_OPTION_OUT | HS_OPTION_LIMIT | HS_OPTION_MAX_PAUSE,
    .least_operands = 1,
    .most_operands = 1,
    .run = watch,
};
