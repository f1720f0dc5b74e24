/* What a subcommand is. Each lives in its own file, and main.c lists them. */
#pragma once

#include "base/error.h"

enum hs_option {
    HS_OPTION_FORMAT = 1 << 0,
    HS_OPTION_OUTPUT = 1 << 1,
    HS_OPTION_TOP = 1 << 2,
    HS_OPTION_DEVICE = 1 << 3,
    HS_OPTION_COLOR = 1 << 4,
    HS_OPTION_FOR = 1 << 5,
    HS_OPTION_ALL = 1 << 6,
    HS_OPTION_MAX_PAUSE = 1 << 7,
    HS_OPTION_MAX_MEMORY = 1 << 8,
    HS_OPTION_SYSROOT = 1 << 9,
    HS_OPTION_EXE = 1 << 10,
    HS_OPTION_OUT = 1 << 11,
    HS_OPTION_LIMIT = 1 << 12,
    HS_OPTION_NO_HOOK = 1 << 13,
    HS_OPTION_EXPLAIN = 1 << 14,
    HS_OPTION_FAIL_ON = 1 << 15,
    HS_OPTION_CALLS = 1 << 16,
    HS_OPTION_IGNORE = 1 << 17,
    HS_OPTION_PEAK = 1 << 18,
    HS_OPTION_PEAK_WAIT = 1 << 19,
    HS_OPTION_JOB = 1 << 20,
    HS_OPTION_NODE_WAIT = 1 << 21,

    HS_OPTIONS_REPORT = HS_OPTION_FORMAT | HS_OPTION_OUTPUT | HS_OPTION_TOP | HS_OPTION_DEVICE |
                        HS_OPTION_EXPLAIN | HS_OPTION_COLOR | HS_OPTION_FAIL_ON | HS_OPTION_MAX_MEMORY,
    HS_OPTIONS_LEAK_TEST = HS_OPTION_CALLS | HS_OPTION_IGNORE,
    HS_OPTIONS_PEAK = HS_OPTION_PEAK | HS_OPTION_PEAK_WAIT,
    HS_OPTIONS_JOB = HS_OPTION_JOB | HS_OPTION_NODE_WAIT,
    HS_OPTIONS_CORE = HS_OPTION_SYSROOT | HS_OPTION_EXE,
};

struct hs_arguments;

struct hs_command {
    const char *name;
    const char *operands; /* "PID", "OLD NEW" */
    const char *summary;  /* one line, for the list of commands */
    const char *details;  /* the body of its --help */
    const char *examples; /* lines, each ending in a newline */
    unsigned options;     /* of enum hs_option */
    /* The options that mean something else here than in other commands, and what. */
    struct {
        enum hs_option option;
        const char *help;
    } reworded[2];
    int least_operands, most_operands;
    bool runs_a_command; /* its options end at the first operand */
    /* main prints an error, and exits with 1, or 2 for bad usage, unless arguments->exit_status is set. */
    struct hs_error *(*run)(struct hs_arguments *arguments);
};

extern const struct hs_command hs_command_attach, hs_command_core, hs_command_dump, hs_command_diff,
    hs_command_show, hs_command_query, hs_command_run, hs_command_watch, hs_command_ps, hs_command_layouts,
    hs_command_gdb_script;
