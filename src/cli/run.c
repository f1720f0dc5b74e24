#include <limits.h>
#include <sys/wait.h>

#include "cli/command.h"
#include "cli/supervising.h"

static struct hs_error *run(struct hs_arguments *arguments)
{
    struct hs_supervisor_options options = hs_cli_supervisor_options(arguments);
    int status = 0;
    HS_TRY(hs_supervise_command(&options, arguments->operands, &status));
    arguments->exit_status = WIFSIGNALED(status) ? hs_cli_die_by(WTERMSIG(status)) : WEXITSTATUS(status);
    return NULL;
}

const struct hs_command hs_command_run = {
    .name = "run",
    .operands = "-- COMMAND...",
    .summary = "run a job, and report if it runs out of memory",
    .details =
        "Leaves a dump and a report in ./" HS_DEFAULT_OUT " when a Python process of the job nears the\n"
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
