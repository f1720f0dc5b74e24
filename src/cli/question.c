#include "cli/question.h"

#include <getopt.h>
#include <string.h>

#include "cli/arguments.h"
#include "cli/output.h"

static struct hs_error *ask(struct hs_inspector *inspector, const char *name,
                            const struct hs_arguments *arguments, const struct hs_report **report)
{
    const char *operand = arguments->operands[0];
    if (strcmp(name, "report") == 0)
        return hs_inspector_report(inspector, arguments->render.format, report);
    if (strcmp(name, "show") == 0)
        return hs_inspector_show(inspector, operand, report);
    hs_addr address = 0;
    HS_TRY(hs_parse_address(operand, &address));
    return hs_inspector_why(inspector, address, report);
}

struct hs_error *hs_question_answer(const struct hs_question *question, struct hs_inspector *inspector,
                                    struct hs_text *out, const struct hs_report **report)
{
    const char *name = question->count ? question->words[0] : "";
    int operands = strcmp(name, "show") == 0 || strcmp(name, "why") == 0;
    if (!operands && strcmp(name, "report") != 0)
        return hs_error_new(HS_ERROR_USAGE, "there is no question '%s'; ask report, show, why or tensors",
                            name);
    struct hs_command command = {.name = name,
                                 .operands = "a path or an address",
                                 .options = HS_OPTIONS_REPORT &
                                            ~(unsigned)(HS_OPTION_MAX_MEMORY | HS_OPTION_FAIL_ON),
                                 .least_operands = operands,
                                 .most_operands = operands};
    HS_CLEANUP(hs_arguments_deinit) struct hs_arguments arguments;
    optind = 0; /* getopt has been used before */
    HS_TRY(hs_arguments_parse(&command, question->count, question->words, &arguments));
    if (arguments.wants_help)
        return hs_error_new(HS_ERROR_USAGE, "a question has no option --help");
    arguments.render.colour &= question->allows_colour || arguments.given & HS_OPTION_COLOR;
    if (hs_format_is_binary(arguments.render.format) && !arguments.output)
        return hs_error_new(HS_ERROR_USAGE, "a %s is binary, so it needs -o FILE",
                            arguments.render.format == HS_FORMAT_PPROF ? "pprof profile" : "snapshot");
    HS_TRY(ask(inspector, name, &arguments, report));
    /* Reads through gdb fail from the moment of an interrupt, so an answer made after it is wrong. */
    HS_TRY(hs_progress_tick(question->progress, ""));
    HS_AUTO_TEXT struct hs_text file = {0};
    HS_TRY(hs_render(*report, &arguments.render, arguments.output ? &file : out));
    return arguments.output ? hs_output_write_report(arguments.output, &file) : NULL;
}
