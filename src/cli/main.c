#include "config.h"

#include <stdio.h>
#include <string.h>

#include "base/parallel.h"
#include "base/similar.h"
#include "capture/budget.h"
#include "cli/arguments.h"
#include "cli/console.h"

enum {
    EXIT_NO_REPORT = 1,
    EXIT_USAGE = 2,
    EXIT_FINDING = 3,
    MOST_TYPOS = 2
};

static const struct hs_command *const commands[] = {
    /* clang-format off */
    &hs_command_attach,
    &hs_command_core,
    &hs_command_dump,
    &hs_command_diff,
    &hs_command_show,
    &hs_command_query,
    &hs_command_run,
    &hs_command_watch,
    &hs_command_ps,
    &hs_command_layouts,
    &hs_command_gdb_script,
    NULL,
    /* clang-format on */
};

static void print_help(FILE *stream)
{
    (void)fputs("heapscope names the variable that holds a PyTorch job's memory.\n\n"
                "Usage: heapscope COMMAND [OPTIONS]\n\nCommands:\n",
                stream);
    for (const struct hs_command *const *command = commands; *command; command++) {
        char usage[40];
        (void)snprintf(usage, sizeof(usage), "%s %s", (*command)->name, (*command)->operands);
        (void)fprintf(stream, "  %-24s %s\n", usage, (*command)->summary);
    }
    (void)fputs("\n`heapscope COMMAND --help` gives a command's options and examples.\n"
                "`heapscope --version` gives the version.\n",
                stream);
}

static struct hs_error *find_command(const char *name, const struct hs_command **found)
{
    const char *nearest = NULL;
    size_t least = MOST_TYPOS + 1;
    for (const struct hs_command *const *command = commands; *command; command++) {
        size_t distance = hs_edit_distance(name, (*command)->name);
        if (distance == 0) {
            *found = *command;
            return NULL;
        }
        if (distance < least) {
            least = distance;
            nearest = (*command)->name;
        }
    }
    struct hs_error *error = hs_error_new(HS_ERROR_USAGE, "there is no command '%s'", name);
    if (hs_is_number(name))
        return hs_error_remedy(error, "Did you mean `heapscope attach %s`?", name);
    return nearest ? hs_error_remedy(error, "Did you mean `heapscope %s`?", nearest)
                   : hs_error_remedy(error, "`heapscope --help` lists the commands.");
}

static struct hs_error *check_thread_count(void)
{
    const char *count = getenv(HS_THREADS_VARIABLE);
    if (!count || !*count || hs_is_number(count))
        return NULL;
    return hs_error_remedy(
        hs_error_new(HS_ERROR_USAGE, HS_THREADS_VARIABLE " is '%s', which is not a number of threads", count),
        "Set it to a whole number, such as 4, or unset it.");
}

static struct hs_error *dispatch(int argc, char **argv, struct hs_arguments *arguments)
{
    bool is_help =
        strcmp(argv[0], "help") == 0 || strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0;
    if (is_help && argc == 1) {
        print_help(stdout);
        return NULL;
    }
    if (strcmp(argv[0], "--version") == 0 || strcmp(argv[0], "-V") == 0) {
        puts(PACKAGE_STRING);
        return NULL;
    }
    const struct hs_command *command = NULL;
    HS_TRY(find_command(argv[is_help], &command));
    struct hs_error *error = is_help ? NULL : hs_arguments_parse(command, argc, argv, arguments);
    if (error)
        return error->remedy ? error : hs_error_remedy(error, "See `heapscope %s --help`.", command->name);
    if (is_help || arguments->wants_help) {
        hs_print_command_help(command);
        return NULL;
    }
    HS_TRY(check_thread_count());
    hs_budget_limit_cores();
    return command->run(arguments);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    struct hs_arguments arguments = {0};
    struct hs_error *error = dispatch(argc - 1, argv + 1, &arguments);
    hs_arguments_deinit(&arguments);
    hs_console_clear();
    hs_console_raise_interrupt();
    if (!error)
        return arguments.has_failing_finding ? EXIT_FINDING : arguments.exit_status;
    hs_console_error(error);
    int status = error->kind == HS_ERROR_USAGE ? EXIT_USAGE : EXIT_NO_REPORT;
    hs_error_destroy(error);
    return arguments.exit_status ? arguments.exit_status : status;
}
