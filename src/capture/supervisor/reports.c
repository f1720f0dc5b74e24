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

#define ANALYST_BYTES (64 * HS_MIB)
#define FIRST_TO_BE_KILLED "1000"
enum {
    /* What an analysis needs for each byte of the copy. */
    ANALYSIS_RATIO = 3,
    ANALYST_NICENESS = 10,
};

char *hs_record_path(const struct hs_record *record, enum hs_task_kind kind, const char *ending)
{
    static const char *const names[HS_TASK_KINDS] = {
        [HS_TASK_PLAN] = "plan",   [HS_TASK_FIRST_BASELINE] = "start", [HS_TASK_LATER_BASELINE] = "later",
        [HS_TASK_PEER] = "peer",   [HS_TASK_LIMIT] = "limit",          [HS_TASK_EXCEPTION] = "exception",
        [HS_TASK_DEATH] = "death",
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

void hs_record_tidy(struct hs_record *record, bool all)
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
static char *baseline_for(const struct hs_member *member, enum hs_task_kind kind)
{
    const struct hs_capture *captures = member->record.captures;
    double later = captures[HS_TASK_LATER_BASELINE].seconds;
    if (later && captures[kind].seconds - later >= later - member->python_since)
        return hs_record_path(&member->record, HS_TASK_LATER_BASELINE, NULL);
    if (captures[HS_TASK_FIRST_BASELINE].seconds)
        return hs_record_path(&member->record, HS_TASK_FIRST_BASELINE, NULL);
    return kind > HS_TASK_LIMIT && captures[HS_TASK_LIMIT].seconds
               ? hs_record_path(&member->record, HS_TASK_LIMIT, NULL)
               : NULL;
}

static void step_aside(const struct hs_supervisor *supervisor)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "hs-analyst");
    hs_close_descriptors(NULL, 0);
    HS_AUTO_CLOSE int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    hs_error_destroy(hs_file_write_all(score, FIRST_TO_BE_KILLED, strlen(FIRST_TO_BE_KILLED), "a score"));
    if (!supervisor->has_job_ended)
        setpriority(PRIO_PROCESS, 0, ANALYST_NICENESS);
    hs_alloc_set_budget((uint64_t)hs_pressure_room(&supervisor->pressure) / 2 + 1,
                        hs_folder_spool(&supervisor->folder));
}

static void analyse(const struct hs_supervisor *supervisor, const struct hs_member *member,
                    enum hs_task_kind kind)
{
    const struct hs_record *record = &member->record;
    struct hs_report_order order = {.dump = hs_record_path(record, kind, NULL),
                                    .baseline = baseline_for(member, kind),
                                    .text = hs_record_path(record, kind, "txt"),
                                    .page = hs_record_path(record, kind, "html"),
                                    .wants_verdict = record->is_foremost && kind != HS_TASK_PEER};
    for (enum hs_task_kind better = kind + 1; better < HS_TASK_KINDS; better++)
        order.wants_verdict &= !record->captures[better].seconds;
    step_aside(supervisor);
    struct hs_error *error = order.dump && order.text && order.page
                                 ? supervisor->options->write_report(&order)
                                 : hs_error_no_memory();
    if (error)
        hs_log_say(&supervisor->log, "no report on %s: %s", order.dump ? order.dump : "a dump",
                   error->message);
    _exit(EXIT_SUCCESS);
}

static bool has_room(const struct hs_supervisor *supervisor, const struct hs_capture *capture)
{
    return supervisor->has_job_ended || (!hs_pressure_is_urgent(&supervisor->pressure) &&
                                         (uint64_t)hs_pressure_room(&supervisor->pressure) / 2 >
                                             ANALYST_BYTES + capture->bytes * ANALYSIS_RATIO);
}

static void end_analyst(struct hs_supervisor *supervisor, bool is_done)
{
    if (!is_done) {
        kill(supervisor->analyst, SIGKILL);
        waitpid(supervisor->analyst, NULL, 0);
        supervisor->analysed->needs_report = true;
    }
    supervisor->analyst = 0;
    supervisor->analysed = NULL;
}

static bool is_analyst_busy(struct hs_supervisor *supervisor)
{
    int status = 0;
    if (supervisor->analyst && waitpid(supervisor->analyst, &status, WNOHANG) != 0) {
        if (WIFSIGNALED(status))
            hs_log_add(&supervisor->log, "a report was cut short (%s); `heapscope core %s` reads the dumps",
                       strsignal(WTERMSIG(status)), supervisor->folder.path);
        end_analyst(supervisor, true);
    }
    /* The job needs the room that the analyst has. */
    if (supervisor->analyst && !supervisor->has_job_ended && hs_pressure_is_urgent(&supervisor->pressure))
        end_analyst(supervisor, false);
    return supervisor->analyst;
}

bool hs_reports_advance(struct hs_supervisor *supervisor)
{
    /* A fork is safe only while no task has a thread. */
    if (is_analyst_busy(supervisor) || !hs_schedule_is_idle(supervisor))
        return true;
    /* The verdict first: a scheduler may not wait for the rest. */
    for (enum hs_task_kind kind = HS_TASK_DEATH; kind >= HS_TASK_PEER; kind--) {
        hs_vec_each (member, &supervisor->members) {
            struct hs_capture *capture = &(*member)->record.captures[kind];
            if (!capture->needs_report || !has_room(supervisor, capture) ||
                ((*member)->record.is_provisional && !supervisor->has_job_failed))
                continue;
            capture->needs_report = false;
            pid_t analyst = fork();
            if (analyst == 0)
                analyse(supervisor, *member, kind);
            if (analyst < 0) {
                hs_log_add(&supervisor->log, "cannot start a report: %s", strerror(errno));
                continue;
            }
            supervisor->analyst = analyst;
            supervisor->analysed = capture;
            return true;
        }
    }
    return false;
}

void hs_reports_abandon(struct hs_supervisor *supervisor)
{
    if (supervisor->analyst)
        end_analyst(supervisor, false);
}
