#include <malloc.h>
#include <sys/resource.h>

#include "capture/supervisor/state.h"

/* The first baseline waits until the imports seem to be over, and the later one until training has begun. */
#define SETTLED_SECONDS 0.5
#define FIRST_BASELINE_SECONDS 1.0
#define LATER_BASELINE_SECONDS 120.0
/* Planning may take 1/PLAN_RATIO of the time. */
#define PLAN_RATIO 200
#define LEAST_PLAN_SECONDS 2.0
#define RETRY_SECONDS 5.0
/* The rest of a copy is spooled to disk, where the kernel can reclaim it. */
#define BUDGET_BYTES (24 * HS_MIB)
/* With less free memory than this, a capture takes as little memory as it can. */
#define LOW_MEMORY_BYTES (256 * (int64_t)HS_MIB)
enum {
    /* A plan is renewed when the process has grown by one part in this many. */
    GROWTH_SHARE = 4,
    MOST_ROUTINE_FAILURES = 3,
    FEWEST_DESCRIPTORS = 256,
    /* These bound the disk space that a job which fails over and over can take. */
    MOST_MAIN_RECORDS = 64,
    MOST_WORKER_RECORDS = 8,
};

static bool admit_record(struct hs_supervisor *supervisor, struct hs_job_process *process)
{
    bool is_helper = process->role == HS_PROCESS_WORKER || process->record.is_provisional;
    unsigned *count = is_helper ? &supervisor->worker_records : &supervisor->main_records;
    unsigned most = is_helper ? MOST_WORKER_RECORDS : MOST_MAIN_RECORDS;
    /* Helpers that were killed on purpose must leave room for one that runs out of memory. */
    most = process->record.is_provisional ? most / 2 : most;
    if (!process->record.is_admitted && *count < most) {
        ++*count;
        process->record.is_admitted = true;
    } else if (!process->record.is_admitted && !process->record.is_provisional && !process->has_logged_skip) {
        hs_log_add(&supervisor->log, "no dump of %s: %u others like it have left dumps already",
                   hs_process_label(process).text, most);
        process->has_logged_skip = true;
    }
    return process->record.is_admitted;
}

bool hs_schedule_request(struct hs_supervisor *supervisor, struct hs_job_process *process,
                         enum hs_task_kind kind, const char *trigger)
{
    if (kind < process->next.kind || (kind >= HS_TASK_PEER && !admit_record(supervisor, process)))
        return false;
    hs_text_deinit(&process->next.trigger);
    process->next = (struct hs_task_request){.kind = kind};
    hs_text_append(&process->next.trigger, trigger);
    if (process->task.request.kind && (process->task.request.kind < HS_TASK_PEER || kind == HS_TASK_DEATH))
        process->task.is_cancelled = true;
    return true;
}

/* Almost any call can fail for these, with an error that seems to be about something else. */
static void log_tight_limits(struct hs_supervisor *supervisor)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < FEWEST_DESCRIPTORS)
        hs_log_add(&supervisor->log,
                   "the limit on open files is %d, and a capture may need %d: raise `ulimit -n`",
                   (int)limit.rlim_cur, FEWEST_DESCRIPTORS);
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        hs_log_add(&supervisor->log, "`ulimit -v` limits heapscope too, which needs room for a copy of the "
                                     "job's heap: set it for the job alone");
}

static void log_failure(struct hs_supervisor *supervisor, struct hs_job_process *process,
                        const struct hs_error *error)
{
    const struct hs_task_request *request = &process->task.request;
    if (request->kind < HS_TASK_PEER) {
        /* One failed baseline does not matter, but the user should hear early if every capture fails. */
        process->routine_failures += error->kind != HS_ERROR_CANCELLED;
        if (process->routine_failures == MOST_ROUTINE_FAILURES && !hs_remote_is_gone(&process->program))
            hs_log_add(&supervisor->log, "cannot capture %s: %s", hs_process_label(process).text,
                       error->message);
    } else if (process->next.kind != HS_TASK_DEATH && !process->record.is_provisional) {
        hs_log_add(&supervisor->log, "%s: %s\nIt left no %sdump: %s.", hs_process_label(process).text,
                   hs_text_string(&request->trigger), hs_record_has_dump(&process->record) ? "new " : "",
                   error->message);
        log_tight_limits(supervisor);
    }
}

static void finish_task(struct hs_supervisor *supervisor, struct hs_job_process *process,
                        struct hs_error *error)
{
    struct hs_supervised_task *task = &process->task;
    enum hs_task_kind kind = task->request.kind;
    if (error)
        log_failure(supervisor, process, error);
    else if (kind != HS_TASK_PLAN && kind != HS_TASK_GPU_COPY)
        process->record.captures[kind] =
            (struct hs_capture){supervisor->now, task->copied_bytes, kind >= HS_TASK_PEER};
    /* The copy is kept, unless a later request has made it the wrong one. */
    if (kind == HS_TASK_GPU_COPY && process->next.kind != HS_TASK_GPU_COPY) {
        process->gpu.copy = task->gpu_copy;
        task->gpu_copy = NULL;
    }
    /* With memory.oom.group this may be the last that the log hears. */
    if (!error && kind == HS_TASK_LIMIT)
        hs_log_add(&supervisor->log, "wrote %s; `heapscope core` reads it", hs_text_string(&task->path));
    if (kind == HS_TASK_PLAN)
        process->planned.cost = supervisor->now - process->planned.seconds;
    if (!error)
        process->routine_failures = 0;
    if (process->role != HS_PROCESS_MAIN && !process->next.kind)
        hs_copy_plan_deinit(&process->plan);
    hs_error_destroy(error);
    hs_task_deinit(task);
    malloc_trim(0);
}

static void set_budget(struct hs_supervisor *supervisor)
{
    hs_vec_each (process, &supervisor->tree)
        if ((*process)->task.request.kind)
            return;
    supervisor->shared.is_memory_low = hs_pressure_headroom(&supervisor->pressure) < LOW_MEMORY_BYTES;
    hs_alloc_set_budget(supervisor->shared.is_memory_low ? 1 : BUDGET_BYTES,
                        hs_folder_spool(&supervisor->folder));
}

static void start(struct hs_supervisor *supervisor, struct hs_job_process *process)
{
    set_budget(supervisor);
    struct hs_supervised_task *task = &process->task;
    *task = (struct hs_supervised_task){.shared = &supervisor->shared,
                                        .tracee = &process->tracee,
                                        .plan = &process->plan,
                                        .request = process->next};
    process->next = (struct hs_task_request){0};
    if (task->request.uses_gpu_copy) {
        task->gpu_copy = process->gpu.copy;
        process->gpu.copy = NULL;
    }
    /* torch may have been imported since. */
    if (process->planned.library_bytes != process->library_bytes)
        hs_copy_plan_deinit(&process->plan);
    process->planned.library_bytes = process->library_bytes;
    process->planned.own_bytes = process->own_bytes;
    process->planned.seconds = supervisor->now;

    if (!process->record.stem)
        process->record.stem = hs_folder_stem(&supervisor->folder, process->rank, process->pid);
    HS_AUTO_FREE char *path = hs_record_path(&process->record, task->request.kind, NULL);
    hs_text_append(&task->path, path ? path : "");
    hs_timeline_encode(&process->timeline, &task->timeline);
    struct hs_error *error = task->path.count ? hs_task_start(task) : hs_error_no_memory();
    if (error)
        finish_task(supervisor, process, error);
}

static enum hs_task_kind routine_task_for(const struct hs_supervisor *supervisor,
                                          const struct hs_job_process *process)
{
    double now = supervisor->now;
    double age = now - process->python_since;
    if (!hs_job_tree_is_major(&supervisor->tree, process) || process->failed_at ||
        process->routine_failures >= MOST_ROUTINE_FAILURES ||
        now - process->planned.seconds < process->routine_failures * RETRY_SECONDS ||
        age < FIRST_BASELINE_SECONDS || now - process->libraries_changed_at < SETTLED_SECONDS)
        return HS_TASK_NONE;
    const struct hs_capture *captures = process->record.captures;
    bool has_no_dump = !hs_record_has_dump(&process->record);
    /* Workers are many and short-lived, so only the one that leads the job gets a baseline. */
    if (process->role == HS_PROCESS_WORKER && process->is_fork &&
        process != hs_job_tree_largest(&supervisor->tree))
        return HS_TASK_NONE;
    if (has_no_dump && !captures[HS_TASK_FIRST_BASELINE].seconds)
        return HS_TASK_FIRST_BASELINE;
    if (has_no_dump && !captures[HS_TASK_LATER_BASELINE].seconds && age >= LATER_BASELINE_SECONDS)
        return HS_TASK_LATER_BASELINE;
    bool is_stale =
        process->own_bytes > process->planned.own_bytes + process->planned.own_bytes / GROWTH_SHARE ||
        process->library_bytes != process->planned.library_bytes;
    bool is_due =
        now - process->planned.seconds >= HS_MAX(process->planned.cost * PLAN_RATIO, LEAST_PLAN_SECONDS);
    return process->role == HS_PROCESS_MAIN && is_stale && is_due ? HS_TASK_PLAN : HS_TASK_NONE;
}

static void start_routine_task(struct hs_supervisor *supervisor)
{
    hs_vec_each (each, &supervisor->tree) {
        struct hs_job_process *process = *each;
        enum hs_task_kind kind = routine_task_for(supervisor, process);
        if (kind && hs_schedule_request(supervisor, process, kind,
                                        kind == HS_TASK_PLAN ? "" : "An early baseline.")) {
            start(supervisor, process);
            return;
        }
    }
}

bool hs_schedule_is_idle(const struct hs_supervisor *supervisor)
{
    hs_vec_each (process, &supervisor->tree)
        if ((*process)->task.request.kind || (*process)->next.kind)
            return false;
    return true;
}

void hs_schedule_advance(struct hs_supervisor *supervisor)
{
    hs_vec_each (each, &supervisor->tree) {
        struct hs_job_process *process = *each;
        struct hs_supervised_task *task = &process->task;
        if (task->request.kind && task->request.kind < HS_TASK_PEER &&
            (process->is_gone || supervisor->has_job_ended))
            task->is_cancelled = true;
        if (task->request.kind && task->is_done) {
            pthread_join(task->thread, NULL);
            finish_task(supervisor, process, task->error);
        }
        if (!task->request.kind && process->next.kind)
            start(supervisor, process);
    }
    if (!supervisor->has_job_ended && hs_schedule_is_idle(supervisor) &&
        !hs_pressure_is_urgent(&supervisor->pressure))
        start_routine_task(supervisor);
}
