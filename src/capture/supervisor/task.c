#include "capture/supervisor/task.h"

#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "analysis/notes.h"
#include "base/units.h"
#include "capture/dump.h"
#include "capture/snapshot/copy.h"
#include "capture/snapshot/gpu.h"
#include "capture/snapshot/pause.h"
#include "target/proc/proc.h"

/* The kernel's RSS counters may be off by this much. A process with less has lost its memory. */
#define RSS_ERROR_BYTES ((int64_t)HS_MIB)
#define OTHER_THREADS_SECONDS 0.2
/* A dying process loses nothing by waiting, but its launcher should hear of it before long. */
#define DEATH_SECONDS 60.0
enum {
    WAIT_MICROSECONDS = 1000,
    /* A reaper that has only just begun has taken a noticeable amount after this long. */
    REAPER_MICROSECONDS = 10000,
    MOST_ATTEMPTS = 3,
};

struct work {
    struct hs_supervised_task *task;
    struct hs_progress progress;
    struct hs_copy *copy;
    struct hs_pause pause;
    bool is_paused;
    bool is_stopping;      /* a pause is being begun */
    bool has_paused_early; /* an early pause, to keep the job from growing meanwhile, has been tried */
    bool must_finish;      /* the copy is made and is no baseline, so cancelling no longer stops the task */
};

static struct hs_error *begin_pause(struct work *work)
{
    struct hs_supervised_task *task = work->task;
    struct hs_task_shared *shared = task->shared;
    struct hs_thread traced;
    struct hs_error *error = NULL;
    hs_pause_deinit(&work->pause);
    work->pause = (struct hs_pause){.progress = &work->progress};
    if (hs_tracee_stop(task->tracee, shared->wake, shared->max_pause_seconds, &traced)) {
        work->pause.orders = (struct hs_guard_orders){
            .pid = task->tracee->pid, .exempt = traced.id, .most_seconds = shared->max_pause_seconds};
        work->is_stopping = true;
        error = hs_pause_begin(&work->pause);
        work->is_stopping = false;
    } else {
        work->pause.may_retry = task->tracee->state != HS_TRACEE_DYING;
        error = hs_error_new(HS_ERROR_SYSTEM, "the process did not stop");
    }
    work->is_paused = !error;
    if (error)
        hs_tracee_resume(task->tracee, shared->wake);
    else if (traced.id)
        hs_vec_push(&work->pause.threads, traced);
    return error;
}

/* A pause that ended early explains whatever went wrong in it, so its error replaces `error`. */
static struct hs_error *end_pause(struct work *work, struct hs_error *error)
{
    if (!work->is_paused)
        return error;
    work->is_paused = false;
    /* The traced thread is checked first, because the other threads may end the process once resumed. */
    bool stayed = hs_tracee_resume(work->task->tracee, work->task->shared->wake);
    struct hs_error *broken = hs_pause_end(&work->pause);
    if (!broken && !stayed)
        broken = hs_error_new(HS_ERROR_SYSTEM, "the pause was cut short");
    if (broken)
        hs_error_destroy(error);
    return broken ? broken : error;
}

static void pause_if_urgent(struct work *work)
{
    if (work->task->request.kind != HS_TASK_LIMIT || !work->task->shared->is_urgent || work->is_paused ||
        work->is_stopping || work->has_paused_early)
        return;
    work->has_paused_early = true;
    hs_error_destroy(begin_pause(work));
}

static bool tick(void *context, const char *stage)
{
    (void)stage;
    struct work *work = context;
    pause_if_urgent(work);
    return !work->task->is_cancelled || work->must_finish;
}

static struct hs_error *make_plan(struct work *work)
{
    struct hs_copy_plan *plan = work->task->plan;
    bool is_new = !plan->target;
    struct hs_error *error =
        is_new ? hs_copy_plan_init(plan, work->task->tracee->pid, &work->progress) : NULL;
    if (error) {
        hs_copy_plan_deinit(plan);
        return error;
    }
    /* A stale plan does no harm, and a dying process leaves no time for a better one. */
    return is_new || work->task->request.kind != HS_TASK_DEATH ? hs_copy_plan_update(plan, &work->progress)
                                                               : NULL;
}

static struct hs_error *prepare(struct work *work)
{
    const struct hs_supervised_task *task = work->task;
    HS_TRY(hs_folder_make_ready(task->shared->folder, 0));
    HS_TRY(make_plan(work));
    /* The disk must hold the spool, and a dump of at most half its size. */
    HS_TRY(hs_folder_make_ready(task->shared->folder, task->plan->estimate.expected_bytes / 2 * 3));
    return hs_copy_prepare(task->plan, &work->copy);
}

static void drop_copy(struct work *work)
{
    if (work->copy)
        hs_target_destroy(work->copy->live.target);
    work->copy = NULL;
}

static struct hs_error *copy_once(struct work *work)
{
    pause_if_urgent(work);
    HS_TRY(prepare(work));
    HS_TRY(hs_progress_tick(&work->progress, "copying"));
    /* The copy needs a pause with time left in it. */
    if (work->pause.deadline - hs_monotonic_seconds() < work->task->shared->max_pause_seconds / 2)
        hs_error_destroy(end_pause(work, NULL));
    if (!work->is_paused)
        HS_TRY(begin_pause(work));
    for (int count = 1; count < HS_MOST_PAUSES_FOR_ALLOCATOR && !work->task->shared->is_urgent &&
                        hs_gpu_allocator_is_locked(work->task->plan);
         count++) {
        HS_TRY(end_pause(work, NULL));
        usleep(HS_ALLOCATOR_WAIT_MICROSECONDS);
        HS_TRY(begin_pause(work));
    }
    return hs_copy_take(work->copy, work->task->plan, &work->pause.threads, work->pause.deadline);
}

static struct hs_error *copy_living(struct work *work)
{
    for (int count = 1;; count++) {
        struct hs_error *error = end_pause(work, copy_once(work));
        if (!error)
            work->copy->live.target->process.pause_seconds = work->pause.seconds;
        if (!error || !work->pause.may_retry || count == MOST_ATTEMPTS)
            return error;
        hs_error_destroy(error);
        drop_copy(work);
    }
}

static int64_t own_bytes(int64_t thread)
{
    struct hs_proc_status status;
    return hs_proc_status(thread, &status) && status.anonymous != HS_UNKNOWN
               ? status.anonymous + HS_MAX(status.swap, 0)
               : 0;
}

/*
 * The OOM reaper, and a killer that calls process_mrelease, unmap the memory of a process that has not yet
 * exited. Its pages then look untouched, or like those of their file. Only that can lower its RSS now.
 */
static struct hs_error *copy_dying(struct work *work)
{
    const struct hs_tracee *tracee = work->task->tracee;
    int64_t thread = tracee->registers.id;
    double now = hs_monotonic_seconds();
    while (hs_proc_living_thread(tracee->pid) != thread &&
           hs_monotonic_seconds() < now + OTHER_THREADS_SECONDS)
        usleep(WAIT_MICROSECONDS);
    int64_t before = own_bytes(thread);
    HS_AUTO_VEC hs_threads threads = {0};
    hs_vec_push(&threads, tracee->registers);
    struct hs_error *error = prepare(work);
    if (!error)
        error = hs_copy_take(work->copy, work->task->plan, &threads, now + DEATH_SECONDS);
    usleep(REAPER_MICROSECONDS);
    if (before < RSS_ERROR_BYTES || own_bytes(thread) < before - RSS_ERROR_BYTES) {
        hs_error_destroy(error);
        return hs_error_new(HS_ERROR_NOT_FOUND,
                            "its memory is missing, because the kernel took it back first");
    }
    if (!error)
        work->copy->live.target->process.signal = tracee->fatal_signal;
    return error;
}

/* The dump's writer starts a compressor for each core that the calling thread may use. */
static void keep_to_one_core(void)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    int core = sched_getcpu();
    CPU_SET((size_t)HS_MAX(core, 0), &cores);
    sched_setaffinity(0, sizeof(cores), &cores);
}

static struct hs_error *write_dump(struct work *work, struct hs_target *target)
{
    struct hs_supervised_task *task = work->task;
    const struct hs_task_request *request = &task->request;
    if (request->trigger.count)
        hs_target_attach(target, HS_NOTE_TRIGGER, request->trigger.items, request->trigger.count);
    if (request->exception && !task->gpu_copy)
        hs_target_attach(target, HS_NOTE_EXCEPTION, &request->exception, sizeof(request->exception));
    if (task->timeline.count)
        hs_target_attach(target, HS_NOTE_TIMELINE, task->timeline.items, task->timeline.count);
    task->copied_bytes = hs_ranges_size(&target->copied);

    pthread_mutex_lock(&task->shared->writing);
    if (task->shared->is_memory_low)
        keep_to_one_core();
    struct hs_error *error = hs_dump_write(target, hs_text_string(&task->path), &work->progress, NULL);
    pthread_mutex_unlock(&task->shared->writing);
    return error;
}

static struct hs_error *capture(struct work *work)
{
    struct hs_supervised_task *task = work->task;
    if (task->gpu_copy) {
        task->is_copied = true;
        work->must_finish = true;
        eventfd_write(task->shared->wake, 1);
        return write_dump(work, task->gpu_copy);
    }
    HS_TRY(task->request.kind == HS_TASK_DEATH ? copy_dying(work) : copy_living(work));
    work->must_finish = task->request.kind >= HS_TASK_PEER;
    /* The first pause had to end to validate the copy, so an urgent job is paused again. */
    work->has_paused_early = false;
    pause_if_urgent(work);
    HS_TRY(hs_copy_finish(work->copy));
    if (task->request.kind == HS_TASK_GPU_COPY) {
        task->gpu_copy = work->copy->live.target;
        work->copy = NULL;
        hs_target_attach(task->gpu_copy, HS_NOTE_GPU_REQUEST, &task->request.gpu_request,
                         sizeof(task->request.gpu_request));
        return NULL;
    }
    task->is_copied = true;
    eventfd_write(task->shared->wake, 1);
    return write_dump(work, work->copy->live.target);
}

/* One process that ran on could get the others killed before their dumps are written. */
static void await_other_dumps(struct work *work)
{
    struct hs_task_shared *shared = work->task->shared;
    shared->unwritten--;
    while (work->is_paused && shared->unwritten > 0 && !work->task->is_cancelled &&
           hs_monotonic_seconds() < work->pause.deadline)
        usleep(WAIT_MICROSECONDS);
    hs_error_destroy(end_pause(work, NULL));
}

static void *run(void *context)
{
    struct hs_supervised_task *task = context;
    struct work work = {.task = task, .progress = {tick, &work}};
    task->error = task->request.kind == HS_TASK_PLAN ? make_plan(&work) : capture(&work);
    if (task->request.kind == HS_TASK_LIMIT)
        await_other_dumps(&work);
    drop_copy(&work);
    hs_pause_deinit(&work.pause);
    int wake = task->shared->wake;
    task->is_copied = true;
    task->is_done = true;
    eventfd_write(wake, 1);
    return NULL;
}

struct hs_error *hs_task_start(struct hs_supervised_task *task)
{
    task->shared->unwritten += task->request.kind == HS_TASK_LIMIT;
    int errnum = pthread_create(&task->thread, NULL, run, task);
    if (!errnum)
        return NULL;
    task->shared->unwritten -= task->request.kind == HS_TASK_LIMIT;
    return hs_error_errno(errnum, "cannot start a thread");
}

void hs_task_deinit(struct hs_supervised_task *task)
{
    hs_text_deinit(&task->request.trigger);
    hs_target_destroy(task->gpu_copy);
    hs_text_deinit(&task->path);
    hs_text_deinit(&task->timeline);
    *task = (struct hs_supervised_task){0};
}
