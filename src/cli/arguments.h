/* The options of all commands, parsed in one place so that they mean the same everywhere. */
#pragma once

#include "cli/command.h"
#include "inspection/inspection.h"

enum {
    HS_DEFAULT_TOP = 10,
    HS_REPORT_FILE_MODE = 0666
};

/* Strings point into argv or the arena, and are NULL where the option was not given. */
struct hs_arguments {
    unsigned accepted, given; /* of enum hs_option */
    bool wants_help;
    struct hs_render_options render;
    const char *output;
    struct hs_open_options open;
    double for_seconds, node_wait_seconds;
    const char *job;
    uint64_t max_memory;
    uint64_t fail_on; /* a bit for each index of hs_finding_kind */
    struct hs_per_call_options per_call;
    const char *out_folder, *limit;
    char **operands; /* ends in NULL */
    int operand_count;
    struct hs_arena arena;

    bool has_failing_finding; /* a report had one that --fail-on names */
    int exit_status;          /* a command may set it */
};

struct hs_error *hs_parse_pid(const char *text, int64_t *pid);
struct hs_error *hs_parse_address(const char *text, hs_addr *address);
bool hs_is_number(const char *text);
/* Fills `arguments` from what follows the command's name in `argv`. Call deinit whatever this gives. */
struct hs_error *hs_arguments_parse(const struct hs_command *command, int argc, char **argv,
                                    struct hs_arguments *arguments);
void hs_arguments_deinit(struct hs_arguments *arguments);
void hs_print_command_help(const struct hs_command *command);
