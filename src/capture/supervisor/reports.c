#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "capture/supervisor/descriptors.h"
#include "capture/supervisor/state.h"
#include "capture/supervisor/supervisor.h"

#define REPORTER_BYTES (64 * HS_MIB)
#define FIRST_TO_BE_KILLED "1000"
enum {
    /* An analysis needs about this many bytes for each byte of the copy. */
    ANALYSIS_RATIO = 3,
    REPORTER_NICENESS = 10,
};

char *hs_record_path(const struct hs_record *record, enum hs_task_kind kind, const char *ending)
{
    static const char *const names[HS_TASK_KINDS] = {
        [HS_TASK_PLAN] = "plan",   [HS_TASK_FIRST_BASELINE] = "start", [HS_TASK_LATER_BASELINE] = "later",
        [HS_TASK_PEER] = "peer",   [HS_TASK_LIMIT] = "limit",          [HS_TASK_EXCEPTION] = "exception",
        [HS_TASK_DEATH] = "death", [HS_TASK_GPU_COPY] = "gpu",
    };
    const char *own_ending = kind < HS_TASK_PEER ? "baseline" : "dump";
    return record->stem ? hs_format("%s-%s.%s", record->stem, names[kind], ending ? ending : own_ending)
                        : NULL;
}

bool hs_record_has_dump(const struct hs_record *record)
{
    for (enum hs_task_kind kind = HS_TASK_PEER; kind < HS_TASK_KINDS; kind++)
        if (record->captures[kind].seconds)
            return true;
    return false;
}

void hs_record_remove_files(struct hs_record *record, bool all)
{
    if (!all && hs_record_has_dump(record))
        return;
    for (enum hs_task_kind kind = 0; kind < HS_TASK_KINDS; kind++) {
        HS_AUTO_FREE char *path = record->captures[kind].seconds ? hs_record_path(record, kind, NULL) : NULL;
        if (path)
            unlink(path);
        record->captures[kind] = (struct hs_capture){0};
    }
}

/* The later baseline leaves out what a job loads at its start, but it must not be too close to the end. */
static char *baseline_for(const struct hs_job_process *process, enum hs_task_kind kind)
{
    const struct hs_capture *captures = process->record.captures;
    double later = captures[HS_TASK_LATER_BASELINE].seconds;
    if (later && captures[kind].seconds - later >= later - process->python_since)
        return hs_record_path(&process->record, HS_TASK_LATER_BASELINE, NULL);
    if (captures[HS_TASK_FIRST_BASELINE].seconds)
        return hs_record_path(&process->record, HS_TASK_FIRST_BASELINE, NULL);
    return kind > HS_TASK_LIMIT && captures[HS_TASK_LIMIT].seconds
               ? hs_record_path(&process->record, HS_TASK_LIMIT, NULL)
               : NULL;
}

static void lower_priority(const struct hs_supervisor *supervisor)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "hs-analyst");
    hs_close_descriptors(NULL, 0);
    HS_AUTO_CLOSE int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    hs_error_destroy(hs_file_write_all(score, FIRST_TO_BE_KILLED, strlen(FIRST_TO_BE_KILLED), "a score"));
    if (!supervisor->has_job_ended)
        setpriority(PRIO_PROCESS, 0, REPORTER_NICENESS);
    hs_alloc_set_budget((uint64_t)hs_pressure_headroom(&supervisor->pressure) / 2 + 1,
                        hs_folder_spool(&supervisor->folder));
}

static void run_reporter(const struct hs_supervisor *supervisor, const struct hs_job_process *process,
                         enum hs_task_kind kind)
{
    const struct hs_record *record = &process->record;
    struct hs_report_request request = {.dump = hs_record_path(record, kind, NULL),
                                        .baseline = baseline_for(process, kind),
                                        .text = hs_record_path(record, kind, "txt"),
                                        .page = hs_record_path(record, kind, "html"),
                                        .wants_verdict = record->logs_verdict && kind != HS_TASK_PEER};
    for (enum hs_task_kind better = kind + 1; better < HS_TASK_KINDS; better++)
        request.wants_verdict &= !record->captures[better].seconds;
    lower_priority(supervisor);
    struct hs_error *error = request.dump && request.text && request.page
                                 ? supervisor->options->write_report(&request)
                                 : hs_error_no_memory();
    if (error)
        hs_log_print(&supervisor->log, "no report on %s: %s", request.dump ? request.dump : "a dump",
                     error->message);
    _exit(EXIT_SUCCESS);
}

static bool has_headroom(const struct hs_supervisor *supervisor, const struct hs_capture *capture)
{
    return supervisor->has_job_ended || (!hs_pressure_is_urgent(&supervisor->pressure) &&
                                         (uint64_t)hs_pressure_headroom(&supervisor->pressure) / 2 >
                                             REPORTER_BYTES + capture->bytes * ANALYSIS_RATIO);
}

static void end_reporter(struct hs_supervisor *supervisor, bool is_done)
{
    if (!is_done) {
        kill(supervisor->reporter, SIGKILL);
        waitpid(supervisor->reporter, NULL, 0);
        supervisor->reported->needs_report = true;
    }
    supervisor->reporter = 0;
    supervisor->reported = NULL;
}

static bool is_reporter_busy(struct hs_supervisor *supervisor)
{
    int status = 0;
    if (supervisor->reporter && waitpid(supervisor->reporter, &status, WNOHANG) != 0) {
        if (WIFSIGNALED(status))
            hs_log_add(&supervisor->log, "a report was cut short (%s); `heapscope core %s` reads the dumps",
                       strsignal(WTERMSIG(status)), supervisor->folder.path);
        end_reporter(supervisor, true);
    }
    /* The job needs the memory that the reporter uses. */
    if (supervisor->reporter && !supervisor->has_job_ended && hs_pressure_is_urgent(&supervisor->pressure))
        end_reporter(supervisor, false);
    return supervisor->reporter;
}

bool hs_reports_advance(struct hs_supervisor *supervisor)
{
    /* A fork is safe only while no task has a thread. */
    if (is_reporter_busy(supervisor) || !hs_schedule_is_idle(supervisor))
        return true;
    /* The most important report comes first, because a scheduler may not wait for the rest. */
    for (enum hs_task_kind kind = HS_TASK_DEATH; kind >= HS_TASK_PEER; kind--) {
        hs_vec_each (process, &supervisor->tree) {
            struct hs_capture *capture = &(*process)->record.captures[kind];
            if (!capture->needs_report || !has_headroom(supervisor, capture) ||
                ((*process)->record.is_provisional && !supervisor->has_job_failed))
                continue;
            capture->needs_report = false;
            pid_t reporter = fork();
            if (reporter == 0)
                run_reporter(supervisor, *process, kind);
            if (reporter < 0) {
                hs_log_add(&supervisor->log, "cannot start a report: %s", strerror(errno));
                continue;
            }
            supervisor->reporter = reporter;
            supervisor->reported = capture;
            return true;
        }
    }
    return false;
}

void hs_reports_abandon(struct hs_supervisor *supervisor)
{
    if (supervisor->reporter)
        end_reporter(supervisor, false);
}
