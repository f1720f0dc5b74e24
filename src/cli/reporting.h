/* What the reporting commands share: from a pid or a file to a report, and from a report to the user. */
#pragma once

#include "base/file.h"
#include "cli/arguments.h"

/* Applies --max-memory, catches interrupts, and refuses an output that cannot be written before any pause. */
struct hs_error *hs_cli_prepare(const struct hs_arguments *arguments);
/* The Python process that the user means by `operand`, which may be its launcher. */
struct hs_error *hs_cli_find_python(const char *operand, int64_t *pid);

struct hs_error *hs_cli_open_file(const struct hs_arguments *arguments, const char *path,
                                  struct hs_inspector **inspector);
/* A number is a pid, and anything else is a file. */
struct hs_error *hs_cli_open(const struct hs_arguments *arguments, const char *operand,
                             struct hs_inspector **inspector);

struct hs_error *hs_cli_print(const struct hs_arguments *arguments, const struct hs_report *report);
/* Prints the reports side by side, and leaves `reports` empty. */
struct hs_error *hs_cli_print_ranks(const struct hs_arguments *arguments, hs_reports *reports);
