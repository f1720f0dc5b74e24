#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    /* With more cores than this, one in KEPT_SHARE is left to the job, and one at least. */
    FEW_CORES = 2,
    KEPT_SHARE = 4,
    DECIMAL = 10,
};

struct work {
    hs_task *task;
    void *context;
    size_t count;
    atomic_size_t next_index, other_workers;
};

static void work_through(struct work *work, size_t worker)
{
    for (size_t index = work->next_index++; index < work->count; index = work->next_index++)
        work->task(work->context, index, worker);
}

static void *run_worker(void *argument)
{
    struct work *work = argument;
    work_through(work, ++work->other_workers);
    return NULL;
}

static _Thread_local bool is_confined, is_paused;
static atomic_size_t quota;

void hs_parallel_confine(bool confines)
{
    is_confined = confines;
}

void hs_parallel_set_paused(bool paused)
{
    is_paused = paused;
}

void hs_parallel_set_quota(size_t cores)
{
    quota = cores;
}

size_t hs_parallel_share(size_t cores)
{
    return cores <= FEW_CORES ? cores : cores - HS_MAX(cores / KEPT_SHARE, 1);
}

static size_t allowed_cores(void)
{
    cpu_set_t set;
    /* sched_getaffinity fails on a machine with more cores than cpu_set_t holds. */
    size_t cores = sched_getaffinity(0, sizeof(set), &set) == 0 ? (size_t)CPU_COUNT(&set) : CPU_SETSIZE;
    size_t most = quota;
    return most ? HS_MIN(cores, most) : cores;
}

size_t hs_parallel_workers(void)
{
    if (is_confined)
        return 1;
    const char *chosen = getenv(HS_THREADS_VARIABLE);
    long count = chosen ? strtol(chosen, NULL, DECIMAL) : 0;
    if (count <= 0)
        count = (long)(is_paused ? allowed_cores() : hs_parallel_share(allowed_cores()));
    return (size_t)HS_MIN(count, HS_MOST_WORKERS);
}

/* Workers block signals, so that the host's own threads get them, as gdb requires. Faults cannot be
 * blocked. */
static bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    bool is_started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return is_started;
}

void hs_parallel(size_t count, hs_task *task, void *context)
{
    struct work work = {.task = task, .context = context, .count = count};
    size_t workers = hs_parallel_workers();
    pthread_t threads[HS_MOST_WORKERS];
    size_t started = 0;
    while (started + 1 < HS_MIN(workers, count) && start_thread(&threads[started], run_worker, &work))
        started++;
    work_through(&work, 0);
    while (started)
        pthread_join(threads[--started], NULL);
}

struct slicing {
    size_t count, length;
    hs_slice_task *task;
    void *context;
};

static void run_slice(void *context, size_t index, size_t worker)
{
    const struct slicing *slicing = context;
    size_t first = index * slicing->length;
    slicing->task(slicing->context,
                  (struct hs_slice){first, HS_MIN(first + slicing->length, slicing->count), index, worker});
}

void hs_parallel_slices(size_t count, size_t length, hs_slice_task *task, void *context)
{
    hs_parallel(hs_slice_count(count, length), run_slice, &(struct slicing){count, length, task, context});
}

struct side_job {
    hs_job *job;
    void *context;
};

static void *run_side_job(void *argument)
{
    const struct side_job *side = argument;
    side->job(side->context);
    return NULL;
}

void hs_parallel_pair(hs_job *here, hs_job *beside, void *context)
{
    struct side_job side = {beside, context};
    pthread_t thread;
    bool is_started = hs_parallel_workers() > 1 && start_thread(&thread, run_side_job, &side);
    here(context);
    if (is_started)
        pthread_join(thread, NULL);
    else
        beside(context);
}
