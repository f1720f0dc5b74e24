/* The options of all commands, parsed in one place so that they mean the same everywhere. */
#pragma once

#include "report/render.h"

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

    HS_OPTIONS_REPORT = HS_OPTION_FORMAT | HS_OPTION_OUTPUT | HS_OPTION_TOP | HS_OPTION_DEVICE |
                        HS_OPTION_EXPLAIN | HS_OPTION_COLOR | HS_OPTION_MAX_MEMORY,
    HS_OPTIONS_CORE = HS_OPTION_SYSROOT | HS_OPTION_EXE,
};

enum {
    HS_DEFAULT_TOP = 10,
    HS_REPORT_FILE_MODE = 0666
};

/* Strings point into argv, and are NULL where the option was not given. */
struct hs_arguments {
    unsigned given; /* of enum hs_option */
    bool wants_help;
    struct hs_render_options render;
    const char *output;
    double for_seconds, max_pause_seconds;
    uint64_t max_memory;
    const char *sysroot, *executable;
    const char *out_folder, *limit;
    char **operands; /* ends in NULL */
    int operand_count;

    int exit_status; /* a command may set it */
};

struct hs_error *hs_parse_pid(const char *text, int64_t *pid);
bool hs_is_number(const char *text);
