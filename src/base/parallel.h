/* Spreads independent tasks over the cores that this process may use. */
#pragma once

#include "base/common.h"

enum {
    /* More threads would not help: memory bandwidth and the kernel's locks are the limit by then. */
    HS_MOST_WORKERS = 8
};

/* `worker` is below HS_MOST_WORKERS, and no two tasks run at once with the same one. */
typedef void hs_task(void *context, size_t index, size_t worker);

/* Runs `task` for each index below `count`, and waits. Where no thread can be started, the caller does it
 * all. */
void hs_parallel(size_t count, hs_task *task, void *context);

typedef void hs_job(void *context);

/* Runs `here` on this thread and `beside` on another, and waits. With one core, `beside` runs afterwards. */
void hs_parallel_pair(hs_job *here, hs_job *beside, void *context);

/* While this is set, the work that this thread starts runs on it alone. gdb can be called from no other. */
void hs_parallel_confine(bool confines);
