#include "bridge.h"

#include <getopt.h>

#include "analysis/analyse.h"
#include "base/file.h"
#include "cli/command.h"
#include "inferior.h"
#include "target/core/core.h"

enum {
    MOST_COMPLETIONS = 10000
};

static struct hs_error *parse(const struct hs_gdb_request *request, struct hs_arguments *arguments)
{
    struct hs_command command = {
        .name = request->arguments[0],
        .operands = "",
        .options = HS_OPTIONS_REPORT & ~(unsigned)HS_OPTION_MAX_MEMORY,
    };
    optind = 0; /* gdb, and our own last command, have used getopt before */
    HS_TRY(hs_arguments_parse(&command, request->argument_count, request->arguments, arguments));
    if (!request->allows_colour && !(arguments->given & HS_OPTION_COLOR))
        arguments->render.colour = false;
    if (arguments->render.format == HS_FORMAT_PPROF && !arguments->output)
        return hs_error_new(HS_ERROR_USAGE, "a pprof profile is binary, so it needs -o FILE");
    return NULL;
}

static struct hs_error *analyse(const struct hs_gdb_inferior *inferior, const struct hs_gdb_request *request,
                                const struct hs_arguments *arguments, struct hs_report **report)
{
    HS_CLEANUP(hs_gdb_source_deinit) struct hs_gdb_source source;
    HS_TRY(hs_gdb_source_init(&source, inferior));
    struct hs_analysis_options options = {
        .with_contents = arguments->render.format == HS_FORMAT_HTML,
        .show_path = request->show_path,
        .why_address = request->why_address,
        .progress = &source.progress,
    };
    struct hs_error *error = hs_core_explain(source.target, hs_analyse(source.target, &options, report));
    /* Reads fail from the moment of an interrupt, so what was made after it is wrong. */
    return error ? error : hs_progress_tick(&source.progress, "");
}

static struct hs_error *deliver(const struct hs_report *report, const struct hs_arguments *arguments,
                                const struct hs_gdb_request *request)
{
    HS_AUTO_TEXT struct hs_text output = {0};
    HS_AUTO_TEXT struct hs_text paths = {0};
    HS_TRY(hs_render(report, &arguments->render, &output));
    if (arguments->output) {
        HS_TRY(hs_file_replace(arguments->output, HS_REPORT_FILE_MODE, output.items, output.count));
        hs_text_truncate(&output, 0);
    }
    for (size_t index = 0; index < HS_MIN(report->holders.count, MOST_COMPLETIONS); index++)
        hs_text_printf(&paths, "%s\n", report->holders.items[index].path);
    request->succeed(hs_text_string(&output), hs_text_string(&paths));
    return NULL;
}

void hs_gdb_run(const struct hs_gdb_inferior *inferior, const struct hs_gdb_request *request)
{
    struct hs_arguments arguments;
    struct hs_report *report = NULL;
    struct hs_error *error = parse(request, &arguments);
    if (!error)
        error = analyse(inferior, request, &arguments, &report);
    if (!error)
        error = deliver(report, &arguments, request);
    hs_report_destroy(report);
    if (!error)
        return;
    HS_AUTO_TEXT struct hs_text message = {0};
    hs_text_printf(&message, "heapscope: %s\n%s", error->message, error->remedy ? error->remedy : "");
    hs_error_destroy(error);
    request->fail(hs_text_string(&message));
}
