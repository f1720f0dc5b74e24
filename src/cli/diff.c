#include <limits.h>

#include "analysis/growth/growth.h"
#include "cli/command.h"
#include "cli/reporting.h"

static struct hs_error *run(struct hs_arguments *arguments)
{
    HS_CLEANUP(hs_reports_deinit) hs_reports looks = {0};
    HS_TRY(hs_cli_prepare(arguments));
    struct hs_report *report = NULL;
    for (char **path = arguments->operands; *path; path++) {
        HS_TRY(hs_cli_report_on_file(arguments, *path, NULL, &report));
        HS_TRY(hs_reports_add(&looks, report));
        arguments->render.file = *path;
    }
    HS_TRY(hs_growth_measure(looks.items, looks.count));
    return hs_cli_print(arguments, report);
}

const struct hs_command hs_command_diff = {
    .name = "diff",
    .operands = "OLD NEW...",
    .summary = "report what grew between cores or dumps",
    .details =
        "Matches holders by path, and reports what grew. Give the oldest first. More than two files tell a\n"
        "trend from the swing of a training step better.",
    .examples = "heapscope diff before.dump after.dump\n",
    .options = HS_OPTIONS_REPORT | HS_OPTIONS_CORE,
    .least_operands = 2,
    .most_operands = INT_MAX,
    .run = run,
};
