#include <limits.h>

#include "cli/reporting.h"

static struct hs_error *run(struct hs_arguments *arguments)
{
    HS_CLEANUP(hs_reports_deinit) hs_reports looks = {0};
    HS_TRY(hs_cli_prepare(arguments));
    for (char **path = arguments->operands; *path; path++) {
        struct hs_inspector *inspector = NULL;
        HS_TRY(hs_cli_open_file(arguments, *path, &inspector));
        HS_TRY(hs_reports_collect(&looks, &inspector, arguments->render.format));
        arguments->render.file = *path;
    }
    HS_TRY(hs_reports_compare_looks(&looks));
    return hs_cli_print(arguments, *hs_vec_last(&looks));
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
