/*
 * Spreads independent tasks over the cores that this process may use.
 *
 * A result must not depend on the number of threads. So work is cut into the same pieces whatever that number
 * is, and what the pieces give is joined in their order, or in a way in which order does not matter.
 */
#pragma once

#include "base/common.h"

/* The number of threads to use, whatever the cores. 0 is the same as unset. */
#define HS_THREADS_VARIABLE "HEAPSCOPE_THREADS"

enum {
    /* More threads would not help: memory bandwidth and the kernel's locks are the limit by then. */
    HS_MOST_WORKERS = 32
};

/* `worker` is below HS_MOST_WORKERS, and no two tasks run at once with the same one. */
typedef void hs_task(void *context, size_t index, size_t worker);

/* Runs `task` for each index below `count`, and waits. The caller is worker 0. Where no thread can be
 * started, it does it all. */
void hs_parallel(size_t count, hs_task *task, void *context);

/* The items from `first` to before `end`, which are piece number `index`. */
struct hs_slice {
    size_t first, end, index, worker;
};

typedef void hs_slice_task(void *context, struct hs_slice slice);

/* Runs `task` on `count` items, in slices of `length`. */
void hs_parallel_slices(size_t count, size_t length, hs_slice_task *task, void *context);

static inline size_t hs_slice_count(size_t count, size_t length)
{
    return (count + length - 1) / length;
}

typedef void hs_job(void *context);

/* Runs `here` on this thread and `beside` on another, and waits. With one core, `beside` runs afterwards. */
void hs_parallel_pair(hs_job *here, hs_job *beside, void *context);

/* How many threads hs_parallel uses at most. */
size_t hs_parallel_workers(void);
/* How many of `cores` heapscope takes while the job runs. */
size_t hs_parallel_share(size_t cores);
/* While this is set, the work that this thread starts leaves no core to the job. */
void hs_parallel_set_paused(bool paused);
/* Tells of a cgroup's quota, in whole cores; 0 for none. */
void hs_parallel_set_quota(size_t cores);
/* While this is set, the work that this thread starts runs on it alone. gdb can be called from no other. */
void hs_parallel_confine(bool confines);
