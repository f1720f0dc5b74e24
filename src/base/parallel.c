#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

struct work {
    hs_task *task;
    void *context;
    size_t count;
    atomic_size_t next_index, next_worker;
};

static void *work_through(void *argument)
{
    struct work *work = argument;
    size_t worker = work->next_worker++;
    for (size_t index = work->next_index++; index < work->count; index = work->next_index++)
        work->task(work->context, index, worker);
    return NULL;
}

static _Thread_local bool is_confined;

void hs_parallel_confine(bool confines)
{
    is_confined = confines;
}

static size_t usable_cores(void)
{
    if (is_confined)
        return 1;
    cpu_set_t cores;
    /* sched_getaffinity fails on a machine with more cores than cpu_set_t holds. */
    return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? (size_t)CPU_COUNT(&cores) : HS_MOST_WORKERS;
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
    size_t cores = usable_cores();
    size_t wanted = HS_MIN(HS_MIN(cores, count), HS_MOST_WORKERS);
    pthread_t threads[HS_MOST_WORKERS];
    size_t started = 0;
    while (started + 1 < wanted && start_thread(&threads[started], work_through, &work))
        started++;
    work_through(&work);
    while (started)
        pthread_join(threads[--started], NULL);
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
    bool is_started = usable_cores() > 1 && start_thread(&thread, run_side_job, &side);
    here(context);
    if (is_started)
        pthread_join(thread, NULL);
    else
        beside(context);
}
