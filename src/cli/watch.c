#include "cli/command.h"
#include "cli/supervising.h"

static struct hs_error *run(struct hs_arguments *arguments)
{
    struct hs_supervisor_options options = hs_cli_supervisor_options(arguments);
    int64_t pid = 0;
    int interrupt = 0;
    HS_TRY(hs_parse_pid(arguments->operands[0], &pid));
    HS_TRY(hs_supervise_process(&options, pid, &interrupt));
    arguments->exit_status = interrupt ? hs_cli_die_by(interrupt) : 0;
    return NULL;
}

const struct hs_command hs_command_watch = {
    .name = "watch",
    .operands = "PID",
    .summary = "the same for a job that is already running",
    .details =
        "Leaves a dump and a report in ./" HS_DEFAULT_OUT " when the process, or a Python below it,\n"
        "nears the memory limit, is killed or crashes. It ends when the process does; Ctrl-C ends only\n"
        "the watch. Out-of-memory exceptions need `heapscope run`.",
    .examples = "heapscope watch 4242\n"
                "nohup heapscope watch 4242 --out /scratch/dumps --limit 80% &\n",
    .options = HS_OPTION_OUT | HS_OPTION_LIMIT | HS_OPTION_MAX_PAUSE,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
