#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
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

static size_t usable_cores(void)
{
    cpu_set_t cores;
    /* It fails on a machine with more cores than the set can hold. */
    return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? (size_t)CPU_COUNT(&cores) : HS_MOST_WORKERS;
}

void hs_parallel(size_t count, hs_task *task, void *context)
{
    struct work work = {.task = task, .context = context, .count = count};
    size_t cores = usable_cores();
    size_t wanted = HS_MIN(HS_MIN(cores, count), HS_MOST_WORKERS);
    pthread_t threads[HS_MOST_WORKERS];
    size_t started = 0;
    while (started + 1 < wanted && pthread_create(&threads[started], NULL, work_through, &work) == 0)
        started++;
    work_through(&work);
    while (started)
        pthread_join(threads[--started], NULL);
}
