#include "cli/arguments.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/peak/peak.h"
#include "cli/console.h"
#include "findings/findings.h"

#define BLANKS " \t\r\n"
enum {
    FIRST_LONG_OPTION = 256
};

static const struct option_row {
    enum hs_option option;
    const char *name, *value, *help;
} rows[] = {
    {HS_OPTION_FOR, "for", "DURATION", "look several times over 30s, 5m, ..., and report what grows"},
    {HS_OPTION_PEAK, "peak", NULL, "wait for the top of a training step, and look then"},
    {HS_OPTION_PEAK_WAIT, "peak-wait", "DURATION", "as --peak, and wait this long for a step (default 30s)"},
    {HS_OPTION_ALL, "all", NULL, "inspect every rank under a launcher"},
    {HS_OPTION_JOB, "job", "ID", "in place of PID: every rank of a Slurm job, on all its nodes"},
    {HS_OPTION_NODE_WAIT, "node-wait", "DURATION",
     "with --job: give up on a node that is silent this long (default 60s)"},
    {HS_OPTION_OUT, "out", "DIR", "where dumps and reports go"},
    {HS_OPTION_LIMIT, "limit", "SIZE", "capture at this much memory: 8G, 512M, or 90% of the limit"},
    {HS_OPTION_NO_HOOK, "no-hook", NULL, "put no start-up hook in the job's Python"},
    {HS_OPTION_FORMAT, "format", "FORMAT", "text (the default), json, html, pprof or snapshot"},
    {HS_OPTION_OUTPUT, "output", "FILE", "write to FILE; a report's format follows its ending"},
    {HS_OPTION_TOP, "top", "N", "rows for each measure (default 10; 0 is all)"},
    {HS_OPTION_DEVICE, "device", "NAME", "count tensors on this device alone: cpu, cuda, cuda:1"},
    {HS_OPTION_EXPLAIN, "explain", NULL, "also list what the rules saw and let pass, with their reasons"},
    {HS_OPTION_FAIL_ON, "fail-on", "KIND,...", "exit with status 3 on a finding of such a kind, or of any"},
    {HS_OPTION_CALLS, "calls", "N", "the looks are N calls of a step apart: report all that grows per call"},
    {HS_OPTION_IGNORE, "ignore", "ADDRESS", "with --calls: let this object grow; it may be repeated"},
    {HS_OPTION_COLOR, "color", "WHEN", "auto (the default), always or never"},
    {HS_OPTION_SYSROOT, "sysroot", "DIR", "find a core's binaries under DIR"},
    {HS_OPTION_EXE, "exe", "FILE", "a core's Python executable"},
    {HS_OPTION_MAX_PAUSE, "max-pause", "DURATION",
     "resume the process and give up after this long (default 10s)"},
    {HS_OPTION_MAX_MEMORY, "max-memory", "SIZE", "use at most this much RAM, and spool the rest to TMPDIR"},
};

static bool parse_number(const char *text, long long most, long long *number)
{
    char *end = NULL;
    errno = 0;
    text = hs_skip_blanks(text);
    *number = strtoll(text, &end, 10);
    return end != text && !*hs_skip_blanks(end) && !errno && *number >= 0 && *number <= most;
}

struct hs_error *hs_parse_pid(const char *text, int64_t *pid)
{
    long long number = 0;
    if (parse_number(text, INT_MAX, &number) && number) {
        *pid = number;
        return NULL;
    }
    struct hs_error *error = hs_error_new(HS_ERROR_USAGE, "'%s' is not a process id", text);
    struct stat status;
    if (stat(text, &status) == 0 && S_ISREG(status.st_mode) && !hs_ends_with(text, ".py"))
        return hs_error_remedy(error, "For a core or a dump, use `heapscope core %s`.", text);
    return hs_error_remedy(error, "`heapscope ps` lists the Python processes that can be inspected.");
}

bool hs_is_number(const char *text)
{
    const char *start = hs_skip_blanks(text);
    size_t digits = strspn(start, "0123456789");
    return digits && !*hs_skip_blanks(start + digits);
}

static struct hs_error *parse_top(const char *value, size_t *top)
{
    long long number = 0;
    if (strcasecmp(value, "all") != 0 && !parse_number(value, INT_MAX, &number))
        return hs_error_new(HS_ERROR_USAGE, "--top takes a number of rows, or 0 for all, not '%s'", value);
    *top = (size_t)number;
    return NULL;
}

struct hs_error *hs_parse_address(const char *text, hs_addr *address)
{
    char *end = NULL;
    errno = 0;
    *address = strtoull(text, &end, strcasestr(text, "0x") ? 16 : 10);
    if (end[strspn(end, BLANKS)] || errno || !*address || strchr(text, '-'))
        return hs_error_new(HS_ERROR_USAGE, "'%s' is not an address, such as 0x7f12a0c03e80", text);
    return NULL;
}

static struct hs_error *parse_calls(const char *value, int64_t *calls)
{
    long long number = 0;
    if (!parse_number(value, INT_MAX, &number) || !number)
        return hs_error_new(HS_ERROR_USAGE, "--calls takes the number of calls between looks, not '%s'",
                            value);
    *calls = number;
    return NULL;
}

static struct hs_error *parse_job(const char *value, const char **job)
{
    size_t digits = strspn(value, "0123456789");
    const char *part = value + digits + (value[digits] == '_' || value[digits] == '+');
    *job = value;
    if (digits && (!value[digits] || (part > value + digits && hs_is_number(part))))
        return NULL;
    return hs_error_remedy(
        hs_error_new(HS_ERROR_USAGE, "--job takes a Slurm job's id, such as 4242 or 4242_7, not '%s'", value),
        "`squeue --me` lists your jobs.");
}

static struct hs_error *add_ignored(const char *value, struct hs_per_call_options *options)
{
    hs_addr address = 0;
    HS_TRY(hs_parse_address(value, &address));
    return hs_vec_push(&options->ignored, address) ? NULL : hs_error_no_memory();
}

static struct hs_error *unknown_kind(const char *word)
{
    HS_AUTO_TEXT struct hs_text kinds = {0};
    for (size_t index = 0; hs_finding_kind(index); index++)
        hs_text_printf(&kinds, "%s%s", index ? ", " : "", hs_finding_kind(index));
    return hs_error_remedy(
        hs_error_new(HS_ERROR_USAGE, "--fail-on: there is no kind of finding named '%s'", word),
        "Give `any`, or some of: %s.", hs_text_string(&kinds));
}

static struct hs_error *parse_kinds(const char *value, uint64_t *kinds)
{
    HS_AUTO_FREE char *words = hs_strdup(value);
    char *rest = NULL;
    char *word = words ? strtok_r(words, "," BLANKS, &rest) : NULL;
    if (!word)
        return words ? unknown_kind(value) : hs_error_no_memory();
    for (; word; word = strtok_r(NULL, "," BLANKS, &rest)) {
        for (char *underscore = word; (underscore = strchr(underscore, '_'));)
            *underscore = '-';
        uint64_t named = 0;
        for (size_t index = 0; hs_finding_kind(index); index++)
            if (strcasecmp(word, "any") == 0 || strcasecmp(word, hs_finding_kind(index)) == 0)
                named |= UINT64_C(1) << index;
        if (!named)
            return unknown_kind(word);
        *kinds |= named;
    }
    return NULL;
}

static struct hs_error *parse_color(const char *value, struct hs_arguments *arguments)
{
    arguments->render.colour = strcasecmp(value, "always") == 0;
    if (strcasecmp(value, "auto") == 0)
        arguments->given &= ~(unsigned)HS_OPTION_COLOR;
    else if (!arguments->render.colour && strcasecmp(value, "never") != 0)
        return hs_error_new(HS_ERROR_USAGE, "--color takes auto, always or never, not '%s'", value);
    return NULL;
}

/* A shell leaves the ~ of --out=~/dumps as it is, and a script with CRLF line ends adds a CR to a last word.
 */
static const char *tidy(enum hs_option option, const char *value, struct hs_arena *arena)
{
    const char *home = getenv("HOME");
    if (option & (HS_OPTION_OUTPUT | HS_OPTION_OUT | HS_OPTION_SYSROOT | HS_OPTION_EXE)) {
        bool is_at_home = home && *home && value[0] == '~' && (value[1] == '/' || !value[1]);
        value += is_at_home;
        return hs_arena_printf(arena, "%s%.*s", is_at_home ? home : "",
                               (int)strlen(value) - hs_ends_with(value, "\r"), value);
    }
    const char *start = hs_skip_blanks(value);
    const char *end = start;
    while (*hs_skip_blanks(end))
        end++;
    return hs_arena_printf(arena, "%.*s", (int)(end - start), start);
}

static struct hs_error *take_option(enum hs_option option, const char *typed, struct hs_arguments *arguments)
{
    const char *value = tidy(option, typed ? typed : "", &arguments->arena);
    arguments->given |= option;
    switch (option) {
    case HS_OPTION_FORMAT:
        return hs_format_parse(value, &arguments->render.format);
    case HS_OPTION_TOP:
        return parse_top(value, &arguments->render.top);
    case HS_OPTION_COLOR:
        return parse_color(value, arguments);
    case HS_OPTION_FAIL_ON:
        return parse_kinds(value, &arguments->fail_on);
    case HS_OPTION_CALLS:
        return parse_calls(value, &arguments->per_call.calls);
    case HS_OPTION_IGNORE:
        return add_ignored(value, &arguments->per_call);
    case HS_OPTION_FOR:
        return hs_parse_duration(value, &arguments->for_seconds);
    case HS_OPTION_JOB:
        return parse_job(value, &arguments->job);
    case HS_OPTION_NODE_WAIT:
        return hs_parse_duration(value, &arguments->node_wait_seconds);
    case HS_OPTION_PEAK_WAIT:
        return hs_parse_duration(value, &arguments->open.peak_wait_seconds);
    case HS_OPTION_MAX_PAUSE:
        return hs_parse_duration(value, &arguments->open.max_pause_seconds);
    case HS_OPTION_MAX_MEMORY:
        return hs_parse_size(value, &arguments->max_memory);
    case HS_OPTION_OUTPUT:
        arguments->output = strcmp(value, "-") == 0 ? NULL : value;
        break;
    case HS_OPTION_DEVICE:
        arguments->render.device = value;
        break;
    case HS_OPTION_EXPLAIN:
        arguments->render.explain = true;
        break;
    case HS_OPTION_SYSROOT:
        arguments->open.sysroot = value;
        break;
    case HS_OPTION_EXE:
        arguments->open.executable = value;
        break;
    case HS_OPTION_OUT:
        arguments->out_folder = value;
        break;
    case HS_OPTION_LIMIT:
        arguments->limit = value;
        break;
    default:
        break;
    }
    return NULL;
}

static struct hs_error *take_options(const struct hs_command *command, int argc, char **argv,
                                     struct hs_arguments *arguments)
{
    struct option table[HS_COUNT(rows) + 2] = {{"help", no_argument, NULL, 'h'}};
    size_t count = 1;
    for (size_t row = 0; row < HS_COUNT(rows); row++)
        if (command->options & rows[row].option)
            table[count++] =
                (struct option){rows[row].name, rows[row].value ? required_argument : no_argument, NULL,
                                FIRST_LONG_OPTION + (int)row};
    const char *letters = command->options & HS_OPTION_OUTPUT ? "+:ho:" : "+:h";
    letters += !command->runs_a_command;

    opterr = 0;
    for (int found = 0; (found = getopt_long(argc, argv, letters, table, NULL)) != -1;) {
        if (found == ':')
            return hs_error_new(HS_ERROR_USAGE, "%s needs a value", argv[optind - 1]);
        if (found == '?' && optopt && optopt < FIRST_LONG_OPTION)
            return hs_error_new(HS_ERROR_USAGE, "`%s` has no option -%c", command->name, optopt);
        if (found == '?')
            return hs_error_new(HS_ERROR_USAGE, "`%s` has no option %s", command->name, argv[optind - 1]);
        if (found == 'h')
            arguments->wants_help = true;
        else
            HS_TRY(take_option(found == 'o' ? HS_OPTION_OUTPUT : rows[found - FIRST_LONG_OPTION].option,
                               optarg, arguments));
    }
    return NULL;
}

static void choose_defaults(struct hs_arguments *arguments)
{
    if (arguments->given & HS_OPTIONS_PEAK && arguments->open.peak_wait_seconds <= 0)
        arguments->open.peak_wait_seconds = HS_DEFAULT_PEAK_WAIT_SECONDS;
    if (arguments->output && !(arguments->given & HS_OPTION_FORMAT))
        (void)hs_format_of_file(arguments->output, &arguments->render.format);
    if (arguments->output)
        return;
    if (!(arguments->given & HS_OPTION_COLOR))
        arguments->render.colour = hs_console_has_colour(STDOUT_FILENO);
    arguments->render.width = hs_console_width(STDOUT_FILENO);
}

struct hs_error *hs_arguments_parse(const struct hs_command *command, int argc, char **argv,
                                    struct hs_arguments *arguments)
{
    *arguments = (struct hs_arguments){
        .accepted = command->options, .render.top = HS_DEFAULT_TOP, .open.progress = hs_console_progress()};
    HS_TRY(take_options(command, argc, argv, arguments));
    choose_defaults(arguments);
    arguments->operands = argv + optind;
    arguments->operand_count = argc - optind;
    if (arguments->wants_help)
        return NULL;
    if (arguments->job && arguments->operand_count)
        return hs_error_new(HS_ERROR_USAGE, "`%s --job` does not expect '%s'", command->name,
                            arguments->operands[0]);
    if (!arguments->job && arguments->given & HS_OPTION_NODE_WAIT)
        return hs_error_new(HS_ERROR_USAGE, "--node-wait needs --job");
    if (!arguments->job && arguments->operand_count < command->least_operands)
        return hs_error_new(HS_ERROR_USAGE, "`%s` needs %s", command->name, command->operands);
    if (arguments->operand_count > command->most_operands)
        return hs_error_new(HS_ERROR_USAGE, "`%s` does not expect '%s'", command->name,
                            arguments->operands[command->most_operands]);
    return NULL;
}

void hs_arguments_deinit(struct hs_arguments *arguments)
{
    hs_vec_deinit(&arguments->per_call.ignored);
    hs_arena_deinit(&arguments->arena);
}

void hs_print_command_help(const struct hs_command *command)
{
    printf("Usage: heapscope %s%s%s%s\n\n%s\n\nOptions:\n", command->name,
           command->options ? " [OPTIONS]" : "", *command->operands ? " " : "", command->operands,
           command->details);
    for (const struct option_row *row = rows; row < rows + HS_COUNT(rows); row++) {
        char spelling[32];
        (void)snprintf(spelling, sizeof(spelling), "%s --%s %s",
                       row->option == HS_OPTION_OUTPUT ? "-o," : "   ", row->name,
                       row->value ? row->value : "");
        const char *help = row->help;
        for (size_t index = 0; index < HS_COUNT(command->reworded); index++)
            help = command->reworded[index].option == row->option ? command->reworded[index].help : help;
        if (command->options & row->option)
            printf("  %-25s %s\n", spelling, help);
    }
    printf("  %-25s %s\n\nExamples:\n", "-h, --help", "show this help");
    for (const char *line = command->examples; *line;) {
        int length = (int)strcspn(line, "\n");
        printf("  %.*s\n", length, line);
        line += length + (line[length] == '\n');
    }
}
