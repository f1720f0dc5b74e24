/*
 * Watches over a job, and leaves dumps and reports when it runs out of memory (doc/out-of-memory.md).
 *
 *     proxy         the process that the user started: it stands in for the job          proxy.c
 *       supervisor  the job's parent, since Yama lets only an ancestor read a process    loop.c
 *         job
 *         reporter  writes one report and ends                                           reports.c
 *
 * The supervisor's main thread only polls and decides (schedule.c); each capture has a thread (task.h).
 * Should the supervisor die, the proxy inherits the job. Watching a running job needs no proxy.
 *
 * These calls take over the calling process, its signals and its descriptors: it should end afterwards.
 */
#pragma once

#include "base/error.h"

/* One report to make. */
struct hs_report_request {
    const char *dump;
    const char *baseline; /* an earlier dump of the same process, or NULL */
    const char *text, *page;
    bool wants_verdict; /* the job's log should get its first lines */
};

struct hs_supervisor_options {
    const char *folder;
    const char *limit; /* as --limit takes it, or NULL */
    bool with_hook;
    double max_pause_seconds; /* 0 for the default */

    /* Both may be called in a forked process. `print` puts lines in the job's log. */
    void (*print)(const char *lines);
    struct hs_error *(*write_report)(const struct hs_report_request *request);
};

/* `command` is the tail of the program's own argv. `status` gets the job's wait status. */
struct hs_error *hs_supervise_command(const struct hs_supervisor_options *options, char **command,
                                      int *status);
/* Until the process ends, or until a signal ends the watch: `interrupt` gets that signal, or 0. */
struct hs_error *hs_supervise_process(const struct hs_supervisor_options *options, int64_t pid,
                                      int *interrupt);
