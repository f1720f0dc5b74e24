/* What the reporting commands share: from a pid or a file to a report, and from a report to the user. */
#pragma once

#include "analysis/analyse.h"
#include "base/file.h"
#include "base/vec.h"
#include "cli/arguments.h"

typedef HS_VEC(struct hs_report *) hs_reports;
void hs_reports_deinit(hs_reports *reports);
/* Takes the report, even if this fails. */
struct hs_error *hs_reports_add(hs_reports *reports, struct hs_report *report);

/* Applies --max-memory, catches interrupts, and refuses an output that cannot be written before any pause. */
struct hs_error *hs_cli_prepare(const struct hs_arguments *arguments);
/* The Python process that the user means by `operand`, which may be its launcher. */
struct hs_error *hs_cli_find_python(const char *operand, int64_t *pid);
struct hs_error *hs_cli_snapshot(const struct hs_arguments *arguments, int64_t pid,
                                 struct hs_target **target);

/* `show_path` may be NULL. */
struct hs_error *hs_cli_report_on_process(const struct hs_arguments *arguments, int64_t pid,
                                          const char *show_path, struct hs_report **report);
struct hs_error *hs_cli_report_on_file(const struct hs_arguments *arguments, const char *path,
                                       const char *show_path, struct hs_report **report);

struct hs_error *hs_cli_print(const struct hs_arguments *arguments, const struct hs_report *report);
/* Prints the reports side by side, and leaves `reports` empty. */
struct hs_error *hs_cli_print_ranks(const struct hs_arguments *arguments, hs_reports *reports);
