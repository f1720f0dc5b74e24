#include "bridge.h"

#include <getopt.h>

#include "base/file.h"
#include "cli/command.h"
#include "inferior.h"
#include "inspection/inspection.h"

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

static struct hs_error *answer(const struct hs_gdb_inferior *inferior, const struct hs_gdb_request *request)
{
    struct hs_arguments arguments;
    HS_TRY(parse(request, &arguments));
    HS_CLEANUP(hs_gdb_source_deinit) struct hs_gdb_source source;
    HS_AUTO_INSPECTOR struct hs_inspector *inspector = NULL;
    const struct hs_report *report = NULL;
    HS_TRY(hs_gdb_source_init(&source, inferior));
    HS_TRY(hs_inspector_open_target(source.target, &source.progress, &inspector));
    if (request->show_path)
        HS_TRY(hs_inspector_show(inspector, request->show_path, &report));
    else if (request->why_address)
        HS_TRY(hs_inspector_why(inspector, request->why_address, &report));
    else
        HS_TRY(hs_inspector_report(inspector, arguments.render.format, &report));
    /* Reads fail from the moment of an interrupt, so what was made after it is wrong. */
    HS_TRY(hs_progress_tick(&source.progress, ""));
    return deliver(report, &arguments, request);
}

void hs_gdb_run(const struct hs_gdb_inferior *inferior, const struct hs_gdb_request *request)
{
    struct hs_error *error = answer(inferior, request);
    if (!error)
        return;
    HS_AUTO_TEXT struct hs_text message = {0};
    hs_text_printf(&message, "heapscope: %s\n%s", error->message, error->remedy ? error->remedy : "");
    hs_error_destroy(error);
    request->fail(hs_text_string(&message));
}
