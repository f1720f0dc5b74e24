/*
 * The library's one entry point, for the command line, gdb, the supervisor's reports and Python.
 *
 * An inspector is one moment of one process. It is opened once, analysed at the first question, and then
 * answers any number of them. Each answer is a report (analysis/report.h), which hs_render (report/render.h)
 * turns into any format. To compare moments or processes, collect their reports in an hs_reports.
 */
#pragma once

#include "analysis/growth/per_call.h"
#include "analysis/inspect/tensors.h"
#include "base/progress.h"
#include "base/vec.h"
#include "report/render.h"

struct hs_inspector;
struct hs_snapshot_cache;
struct hs_target;

struct hs_open_options {
    double max_pause_seconds;           /* for a process; 0 is the default */
    const char *sysroot, *executable;   /* where a core's binaries are; either may be NULL */
    const struct hs_progress *progress; /* or NULL; it must outlive the inspector */
    double peak_wait_seconds; /* not 0 to look at the peak of a process's step, waiting this long for one */
    struct hs_snapshot_cache *cache; /* or NULL; it makes later looks quicker, and must outlive them */
};

/* The process is paused only during this call. */
struct hs_error *hs_inspector_open_process(int64_t pid, const struct hs_open_options *options,
                                           struct hs_inspector **inspector);
/* A core or a dump; "-" is standard input. */
struct hs_error *hs_inspector_open_file(const char *path, const struct hs_open_options *options,
                                        struct hs_inspector **inspector);
/* The target is borrowed. It must outlive the inspector, and its memory must not change. */
struct hs_error *hs_inspector_open_target(struct hs_target *target, const struct hs_progress *progress,
                                          struct hs_inspector **inspector);
/* Sets *inspector to NULL, which it may be already. */
void hs_inspector_close(struct hs_inspector **inspector);
#define HS_AUTO_INSPECTOR HS_CLEANUP(hs_inspector_close)

/*
 * The questions. The inspector owns each answer, which is valid until the next question. A path or an address
 * that is not found fails only that question. Once the analysis itself has failed, every question does.
 */

/* The whole report, with as much detail as `format` shows. */
struct hs_error *hs_inspector_report(struct hs_inspector *inspector, enum hs_format format,
                                     const struct hs_report **report);
/* What is inside the holder at `path`, and what keeps it alive. */
struct hs_error *hs_inspector_show(struct hs_inspector *inspector, const char *path,
                                   const struct hs_report **answer);
/* What keeps the object or storage at `address` alive. */
struct hs_error *hs_inspector_why(struct hs_inspector *inspector, hs_addr address,
                                  const struct hs_report **answer);

/* Every tensor. Release list->arena even on failure. */
struct hs_error *hs_inspector_tensors(struct hs_inspector *inspector, struct hs_tensor_list *list);

/* Closes the inspector, even on failure, and gives its report to the caller. A report needs little memory. */
struct hs_error *hs_inspector_finish_only_look(struct hs_inspector **inspector, enum hs_format format,
                                               struct hs_report **report);
/* The same for a report that is to be compared with others. */
struct hs_error *hs_inspector_finish_look(struct hs_inspector **inspector, enum hs_format format,
                                          struct hs_report **report);

/* Owned reports: the looks at one process, oldest first, or one report for each rank of a job. */
typedef HS_VEC(struct hs_report *) hs_reports;
void hs_reports_deinit(hs_reports *reports);
/* Takes the report, even on failure. */
struct hs_error *hs_reports_add(hs_reports *reports, struct hs_report *report);
/* Appends what hs_inspector_finish_look gives. */
struct hs_error *hs_reports_collect(hs_reports *reports, struct hs_inspector **inspector,
                                    enum hs_format format);
/* Adds what grew, and the findings on that, to the last of two or more looks. */
struct hs_error *hs_reports_compare_looks(hs_reports *looks);
/* Renders the ranks side by side, and leaves `ranks` empty. */
struct hs_error *hs_reports_render_ranks(hs_reports *ranks, const hs_missing_processes *missing,
                                         const struct hs_render_options *options, struct hs_text *out);

/* Looks at one process, the last of which stays open for questions. A zeroed one is empty. */
struct hs_series {
    struct hs_per_call_options per_call; /* the caller sets this for a leak test */
    hs_reports looks;
    struct hs_tracker tracker;
};

/* Takes an earlier look, oldest first, and on success closes its inspector. */
struct hs_error *hs_series_add(struct hs_series *series, struct hs_inspector **inspector);
/* Adds what grew since those to the report of `inspector`. */
struct hs_error *hs_series_end(struct hs_series *series, struct hs_inspector *inspector);
void hs_series_deinit(struct hs_series *series);
