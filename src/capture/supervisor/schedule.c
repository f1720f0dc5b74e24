#include <malloc.h>

#include "base/units.h"
#include "capture/supervisor/state.h"

/* The first baseline waits until the imports seem to be over, and the later one until training has begun. */
#define SETTLED_SECONDS 0.5
#define FIRST_BASELINE_SECONDS 1.0
#define LATER_BASELINE_SECONDS 120.0
/* Planning gets at most one part in so many of the time. */
#define PLAN_RATIO 200
#define LEAST_PLAN_SECONDS 2.0
#define RETRY_SECONDS 5.0
/* The rest of a copy is spooled to disk, where the kernel can reclaim it. */
#define BUDGET_BYTES (24 * HS_MIB)
/* With less room than this, a capture takes as little memory as it can. */
#define CRAMPED_BYTES (256 * (int64_t)HS_MIB)
enum {
    /* A plan is renewed when the process has grown by one part in this many. */
    GROWTH_SHARE = 4,
    MOST_FAILED_CHORES = 3,
    /* These bound the disk space that a job which fails over and over can take. */
    MOST_MAIN_RECORDS = 64,
    MOST_WORKER_RECORDS = 8,
};

static bool admit_record(struct hs_supervisor *supervisor, struct hs_member *member)
{
    bool is_helper = member->role == HS_PROCESS_WORKER || member->record.is_provisional;
    unsigned *count = is_helper ? &supervisor->worker_records : &supervisor->main_records;
    unsigned most = is_helper ? MOST_WORKER_RECORDS : MOST_MAIN_RECORDS;
    /* Helpers that were killed on purpose must leave room for one that runs out of memory. */
    most = member->record.is_provisional ? most / 2 : most;
    if (!member->record.is_admitted && *count < most) {
        ++*count;
        member->record.is_admitted = true;
    } else if (!member->record.is_admitted && !member->record.is_provisional && !member->has_complained) {
        hs_log_add(&supervisor->log, "no dump of %s: %u others like it have left dumps already",
                   hs_member_name(member).text, most);
        member->has_complained = true;
    }
    return member->record.is_admitted;
}

bool hs_schedule_order(struct hs_supervisor *supervisor, struct hs_member *member, enum hs_task_kind kind,
                       const char *trigger)
{
    if (kind < member->next.kind || (kind >= HS_TASK_PEER && !admit_record(supervisor, member)))
        return false;
    hs_text_deinit(&member->next.trigger);
    member->next = (struct hs_order){.kind = kind};
    hs_text_append(&member->next.trigger, trigger);
    if (member->task.order.kind && (member->task.order.kind < HS_TASK_PEER || kind == HS_TASK_DEATH))
        member->task.is_cancelled = true;
    return true;
}

static void complain(struct hs_supervisor *supervisor, struct hs_member *member, const struct hs_error *error)
{
    const struct hs_order *order = &member->task.order;
    if (order->kind < HS_TASK_PEER) {
        /* A baseline is a nicety, but a process that can never be captured is better known of early. */
        member->failed_chores += error->kind != HS_ERROR_CANCELLED;
        if (member->failed_chores == MOST_FAILED_CHORES && !hs_remote_is_gone(&member->program))
            hs_log_add(&supervisor->log, "cannot capture %s: %s", hs_member_name(member).text,
                       error->message);
    } else if (member->next.kind != HS_TASK_DEATH && !member->record.is_provisional) {
        hs_log_add(&supervisor->log, "%s: %s\nIt left no %sdump: %s.", hs_member_name(member).text,
                   hs_text_string(&order->trigger), hs_record_has_dump(&member->record) ? "new " : "",
                   error->message);
    }
}

static void conclude(struct hs_supervisor *supervisor, struct hs_member *member, struct hs_error *error)
{
    struct hs_supervised_task *task = &member->task;
    enum hs_task_kind kind = task->order.kind;
    if (error)
        complain(supervisor, member, error);
    else if (kind != HS_TASK_PLAN)
        member->record.captures[kind] =
            (struct hs_capture){supervisor->now, task->copied_bytes, kind >= HS_TASK_PEER};
    /* With memory.oom.group this may be the last that the log hears. */
    if (!error && kind == HS_TASK_LIMIT)
        hs_log_add(&supervisor->log, "wrote %s; `heapscope core` reads it", hs_text_string(&task->path));
    if (kind == HS_TASK_PLAN)
        member->planned.cost = supervisor->now - member->planned.seconds;
    if (!error)
        member->failed_chores = 0;
    if (member->role != HS_PROCESS_MAIN && !member->next.kind)
        hs_copy_plan_deinit(&member->plan);
    hs_error_destroy(error);
    hs_task_deinit(task);
    malloc_trim(0);
}

static void set_budget(struct hs_supervisor *supervisor)
{
    hs_vec_each (member, &supervisor->members)
        if ((*member)->task.order.kind)
            return;
    supervisor->workshop.is_cramped = hs_pressure_room(&supervisor->pressure) < CRAMPED_BYTES;
    hs_alloc_set_budget(supervisor->workshop.is_cramped ? 1 : BUDGET_BYTES,
                        hs_folder_spool(&supervisor->folder));
}

static void start(struct hs_supervisor *supervisor, struct hs_member *member)
{
    set_budget(supervisor);
    struct hs_supervised_task *task = &member->task;
    *task = (struct hs_supervised_task){.workshop = &supervisor->workshop,
                                        .hold = &member->hold,
                                        .plan = &member->plan,
                                        .order = member->next};
    member->next = (struct hs_order){0};
    /* torch may have been imported since. */
    if (member->planned.library_bytes != member->library_bytes)
        hs_copy_plan_deinit(&member->plan);
    member->planned.library_bytes = member->library_bytes;
    member->planned.own_bytes = member->own_bytes;
    member->planned.seconds = supervisor->now;

    if (!member->record.stem)
        member->record.stem = hs_folder_stem(&supervisor->folder, member->rank, member->pid);
    HS_AUTO_FREE char *path = hs_record_path(&member->record, task->order.kind, NULL);
    hs_text_append(&task->path, path ? path : "");
    hs_timeline_encode(&member->timeline, &task->timeline);
    struct hs_error *error = task->path.count ? hs_task_start(task) : hs_error_no_memory();
    if (error)
        conclude(supervisor, member, error);
}

static enum hs_task_kind chore_for(const struct hs_supervisor *supervisor, const struct hs_member *member)
{
    double now = supervisor->now;
    double age = now - member->python_since;
    if (!hs_member_is_principal(&supervisor->members, member) || member->failed_at ||
        member->failed_chores >= MOST_FAILED_CHORES ||
        now - member->planned.seconds < member->failed_chores * RETRY_SECONDS ||
        age < FIRST_BASELINE_SECONDS || now - member->libraries_changed_at < SETTLED_SECONDS)
        return HS_TASK_NONE;
    const struct hs_capture *captures = member->record.captures;
    bool is_calm = !hs_record_has_dump(&member->record);
    /* Workers are many and short-lived, so only the one that leads the job gets a baseline. */
    if (member->role == HS_PROCESS_WORKER && member->is_fork &&
        member != hs_members_largest(&supervisor->members))
        return HS_TASK_NONE;
    if (is_calm && !captures[HS_TASK_FIRST_BASELINE].seconds)
        return HS_TASK_FIRST_BASELINE;
    if (is_calm && !captures[HS_TASK_LATER_BASELINE].seconds && age >= LATER_BASELINE_SECONDS)
        return HS_TASK_LATER_BASELINE;
    bool is_stale =
        member->own_bytes > member->planned.own_bytes + member->planned.own_bytes / GROWTH_SHARE ||
        member->library_bytes != member->planned.library_bytes;
    bool has_rested =
        now - member->planned.seconds >= HS_MAX(member->planned.cost * PLAN_RATIO, LEAST_PLAN_SECONDS);
    return member->role == HS_PROCESS_MAIN && is_stale && has_rested ? HS_TASK_PLAN : HS_TASK_NONE;
}

static void start_a_chore(struct hs_supervisor *supervisor)
{
    hs_vec_each (each, &supervisor->members) {
        struct hs_member *member = *each;
        enum hs_task_kind kind = chore_for(supervisor, member);
        if (kind &&
            hs_schedule_order(supervisor, member, kind, kind == HS_TASK_PLAN ? "" : "An early baseline.")) {
            start(supervisor, member);
            return;
        }
    }
}

bool hs_schedule_is_idle(const struct hs_supervisor *supervisor)
{
    hs_vec_each (member, &supervisor->members)
        if ((*member)->task.order.kind || (*member)->next.kind)
            return false;
    return true;
}

void hs_schedule_advance(struct hs_supervisor *supervisor)
{
    hs_vec_each (each, &supervisor->members) {
        struct hs_member *member = *each;
        struct hs_supervised_task *task = &member->task;
        if (task->order.kind && task->order.kind < HS_TASK_PEER &&
            (member->is_gone || supervisor->has_job_ended))
            task->is_cancelled = true;
        if (task->order.kind && task->is_done) {
            hs_task_join(task);
            conclude(supervisor, member, task->error);
        }
        if (!task->order.kind && member->next.kind)
            start(supervisor, member);
    }
    if (!supervisor->has_job_ended && hs_schedule_is_idle(supervisor) &&
        !hs_pressure_is_urgent(&supervisor->pressure))
        start_a_chore(supervisor);
}
