/* What the parts of the supervisor's main thread share. */
#pragma once

#include "capture/supervisor/hook.h"
#include "capture/supervisor/log.h"
#include "capture/supervisor/members.h"
#include "capture/supervisor/pressure.h"
#include "capture/supervisor/relay.h"
#include "capture/supervisor/supervisor.h"

struct hs_supervisor {
    const struct hs_supervisor_options *options;
    struct hs_log log;
    struct hs_folder folder;
    struct hs_hook hook;
    struct hs_relay *relay; /* NULL when watching */
    struct hs_workshop workshop;
    struct hs_members members;
    double now;

    struct hs_memory_limit limit;
    int64_t limit_pid;
    struct hs_pressure pressure;
    int64_t oom_kills;   /* those that have been put down to a process, or are too old to be */
    double oom_kills_at; /* when the count was last seen to rise */
    void *ballast;

    bool has_job_ended, has_job_failed;
    unsigned main_records, worker_records;
    pid_t analyst; /* or 0 */
    struct hs_capture *analysed;
    int interrupt; /* the signal that ended a watch */
};

/* loop.c: until the job has ended and its reports are made. Every signal must be blocked. */
struct hs_error *hs_supervisor_loop(struct hs_supervisor *supervisor);

/* triggers.c: what calls for a capture. */
void hs_triggers_check_memory(struct hs_supervisor *supervisor);
void hs_triggers_check_failures(struct hs_supervisor *supervisor);
/* Takes the connection on which the member's hook waits. */
void hs_triggers_meet_exception(struct hs_supervisor *supervisor, struct hs_member *member,
                                const struct hs_hook_message *message, int connection);

/* schedule.c: each member's tasks, one at a time. */
/* In place of a less important order. It has no effect where too many processes have left dumps. */
bool hs_schedule_order(struct hs_supervisor *supervisor, struct hs_member *member, enum hs_task_kind kind,
                       const char *trigger);
void hs_schedule_advance(struct hs_supervisor *supervisor);
bool hs_schedule_is_idle(const struct hs_supervisor *supervisor);

/* reports.c: the files of each member, and the analyst. */
/* `ending` is such as "txt"; NULL gives the capture's own. The caller frees the path. */
char *hs_record_path(const struct hs_record *record, enum hs_task_kind kind, const char *ending);
bool hs_record_has_dump(const struct hs_record *record);
/* Removes what nobody will want: baselines without a later dump, and with `all` every file. */
void hs_record_tidy(struct hs_record *record, bool all);
/* Starts the next report where there is room. False once none is being made or waits. */
bool hs_reports_advance(struct hs_supervisor *supervisor);
void hs_reports_abandon(struct hs_supervisor *supervisor);
