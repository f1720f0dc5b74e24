/* What the reporting commands share: from a pid or a file to a report, and from a report to the user. */
#pragma once

#include "base/file.h"
#include "capture/slurm/job.h"
#include "cli/arguments.h"

/* Applies --max-memory, catches interrupts, and refuses an output that cannot be written before any pause. */
struct hs_error *hs_cli_prepare(const struct hs_arguments *arguments);
/* The Python process that the user means by `operand`, which may be its launcher. */
struct hs_error *hs_cli_find_python(const char *operand, int64_t *pid);

/* Finds the ranks of --job. Call hs_slurm_job_deinit whatever this gives. */
struct hs_error *hs_cli_find_job(const struct hs_arguments *arguments, struct hs_slurm_job *job);

struct hs_error *hs_cli_open_file(const struct hs_arguments *arguments, const char *path,
                                  struct hs_inspector **inspector);
/* A number is a pid, and anything else is a file. */
struct hs_error *hs_cli_open(const struct hs_arguments *arguments, const char *operand,
                             struct hs_inspector **inspector);
/* Opens the files that are the operands, and gives the last, with what grew. Close it even on failure. */
struct hs_error *hs_cli_open_series(const struct hs_arguments *arguments, struct hs_inspector **inspector);

/* Applies --fail-on. Printing a report does that too. */
void hs_cli_check_findings(struct hs_arguments *arguments, const struct hs_report *report);
struct hs_error *hs_cli_print(struct hs_arguments *arguments, const struct hs_report *report);
/* Prints the reports side by side, and leaves `reports` empty. */
struct hs_error *hs_cli_print_ranks(struct hs_arguments *arguments, hs_reports *reports,
                                    const hs_missing_processes *missing);
