/* What a subcommand is. Each lives in its own file, and main.c lists them. */
#pragma once

#include "cli/arguments.h"

struct hs_command {
    const char *name;
    const char *operands; /* "PID", "OLD NEW" */
    const char *summary;  /* one line, for the list of commands */
    const char *details;  /* the body of its --help */
    const char *examples; /* lines, each ending in a newline */
    unsigned options;     /* of enum hs_option */
    /* An option that means something else here than in other commands, and what. */
    enum hs_option reworded_option;
    const char *reworded_help;
    int least_operands, most_operands;
    bool runs_a_command; /* its options end at the first operand */
    /* An error is printed, and gives exit status 1, or 2 for bad usage, unless arguments->exit_status is set.
     */
    struct hs_error *(*run)(struct hs_arguments *arguments);
};

extern const struct hs_command hs_command_attach;
extern const struct hs_command hs_command_core;
extern const struct hs_command hs_command_dump;
extern const struct hs_command hs_command_diff;
extern const struct hs_command hs_command_show;
extern const struct hs_command hs_command_run;
extern const struct hs_command hs_command_watch;
extern const struct hs_command hs_command_ps;
extern const struct hs_command hs_command_layouts;
extern const struct hs_command hs_command_gdb_script;

/* Fills `arguments` from what follows the command's name in `argv`. */
struct hs_error *hs_arguments_parse(const struct hs_command *command, int argc, char **argv,
                                    struct hs_arguments *arguments);
void hs_print_command_help(const struct hs_command *command);
