#include "cli/reporting.h"

static struct hs_error *run(struct hs_arguments *arguments)
{
    const char *path = arguments->operands[1];
    HS_AUTO_INSPECTOR struct hs_inspector *inspector = NULL;
    const struct hs_report *answer = NULL;
    if (!*path)
        return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "the path is empty"),
                               "Give one as a report prints it, in quotes.");
    HS_TRY(hs_cli_prepare(arguments));
    HS_TRY(hs_cli_open(arguments, arguments->operands[0], &inspector));
    if (arguments->fail_on) {
        HS_TRY(hs_inspector_report(inspector, HS_FORMAT_TEXT, &answer));
        hs_cli_check_findings(arguments, answer);
    }
    HS_TRY(hs_inspector_show(inspector, path, &answer));
    return hs_cli_print(arguments, answer);
}

const struct hs_command hs_command_show = {
    .name = "show",
    .operands = "TARGET PATH",
    .summary = "look inside one holder, and at all that keeps it alive",
    .details = "TARGET is a pid, or a core or dump (./123 for a file with a number as its name). PATH is a "
               "path from\n"
               "a report, one that goes on from there, or just its end if that is unambiguous.",
    .examples = "heapscope show 4242 'train().losses'\n"
                "heapscope show job.dump 'losses[0].grad_fn'\n",
    .options = HS_OPTIONS_REPORT | HS_OPTIONS_CORE | HS_OPTION_MAX_PAUSE,
    .least_operands = 2,
    .most_operands = 2,
    .run = run,
};
