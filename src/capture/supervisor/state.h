/* What the parts of the supervisor's main thread share. */
#pragma once

#include "capture/supervisor/hook.h"
#include "capture/supervisor/job_tree.h"
#include "capture/supervisor/log.h"
#include "capture/supervisor/pressure.h"
#include "capture/supervisor/relay.h"

struct hs_supervisor {
    const struct hs_supervisor_options *options;
    struct hs_log log;
    struct hs_folder folder;
    struct hs_hook hook;
    struct hs_relay *relay; /* NULL when watching */
    struct hs_task_shared shared;
    struct hs_job_tree tree;
    double now;

    struct hs_memory_limit limit;
    int64_t limit_pid;
    struct hs_pressure pressure;
    int64_t oom_kills;   /* those already attributed to a process, or too old to attribute */
    double oom_kills_at; /* when the count was last seen to rise */
    void *reserve;       /* memory that is freed to capture a dying process in a full cgroup */

    bool has_job_ended, has_job_failed;
    unsigned main_records, worker_records;
    pid_t reporter; /* or 0 */
    struct hs_capture *reported;
    int interrupt; /* the signal that ended a watch */
};

/* loop.c: runs until the job has ended and its reports are made. Every signal must be blocked. */
struct hs_error *hs_supervisor_loop(struct hs_supervisor *supervisor);

/* triggers.c: the events that trigger a capture. */
void hs_triggers_check_memory(struct hs_supervisor *supervisor);
void hs_triggers_check_failures(struct hs_supervisor *supervisor);
/* Takes the connection on which the process's hook waits. */
void hs_triggers_handle_exception(struct hs_supervisor *supervisor, struct hs_job_process *process,
                                  const struct hs_hook_message *message, int connection);

/* gpu_copy.c. The first takes the connection on which the hook waits; the second ends that wait, and old
 * copies. */
void hs_gpu_copy_request(struct hs_supervisor *supervisor, struct hs_job_process *process,
                         const struct hs_hook_message *message, int connection);
void hs_gpu_copy_tend(const struct hs_supervisor *supervisor, struct hs_job_process *process);

/* schedule.c: each process's tasks, one at a time. */
/* Replaces a less important request. False if a more important one waits, or there are too many dumps. */
bool hs_schedule_request(struct hs_supervisor *supervisor, struct hs_job_process *process,
                         enum hs_task_kind kind, const char *trigger);
void hs_schedule_advance(struct hs_supervisor *supervisor);
bool hs_schedule_is_idle(const struct hs_supervisor *supervisor);

/* reports.c: the files of each process, and the child process that writes reports. */
/* `ending` is such as "txt"; NULL gives the capture's own. The caller frees the path. */
char *hs_record_path(const struct hs_record *record, enum hs_task_kind kind, const char *ending);
bool hs_record_has_dump(const struct hs_record *record);
/* Removes baselines that no dump followed, or with `all` every file. */
void hs_record_remove_files(struct hs_record *record, bool all);
/* Starts the next report if memory allows. False once none is being made or waits. */
bool hs_reports_advance(struct hs_supervisor *supervisor);
void hs_reports_abandon(struct hs_supervisor *supervisor);
