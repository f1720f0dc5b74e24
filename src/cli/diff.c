#include <limits.h>

#include "cli/reporting.h"

static struct hs_error *run(struct hs_arguments *arguments)
{
    HS_AUTO_INSPECTOR struct hs_inspector *inspector = NULL;
    HS_AUTO_REPORT struct hs_report *report = NULL;
    HS_TRY(hs_cli_prepare(arguments));
    HS_TRY(hs_cli_open_series(arguments, &inspector));
    HS_TRY(hs_inspector_finish_only_look(&inspector, arguments->render.format, &report));
    arguments->render.file = arguments->operands[arguments->operand_count - 1];
    return hs_cli_print(arguments, report);
}

const struct hs_command hs_command_diff = {
    .name = "diff",
    .operands = "OLD NEW...",
    .summary = "report what grew between cores or dumps",
    .details =
        "Matches holders by path, and reports what grew. Give the oldest first. More than two files tell a\n"
        "trend from the swing of a training step better.",
    .examples = "heapscope diff before.dump after.dump\n"
                "heapscope diff step-{10,20,30,40}.dump --calls 10 --fail-on any\n",
    .options = HS_OPTIONS_REPORT | HS_OPTIONS_CORE | HS_OPTIONS_LEAK_TEST,
    .least_operands = 2,
    .most_operands = INT_MAX,
    .run = run,
};
