/*
 * One pause of a process. The threads are held by a guard (guard.h), so the pause ends at its deadline
 * whatever becomes of the caller. What the caller read in between is good only if hs_pause_end says so.
 */
#pragma once

#include <pthread.h>

#include "base/progress.h"
#include "capture/snapshot/guard.h"

struct hs_pause {
    /* Set by the caller, in a value that is otherwise zero. `socket` is not used. */
    struct hs_guard_orders orders;
    const struct hs_progress *progress;
    /* Or NULL. hs_pause_begin calls it first, and pauses as soon as it returns without an error. */
    struct hs_error *(*await)(void *context);
    void *await_context;

    hs_threads threads;
    double deadline; /* on the monotonic clock */
    double seconds;  /* how long it lasted */
    bool may_retry;  /* the error was one that another try may not meet */

    int socket;
    pid_t process; /* the guard, or 0 if `thread` is */
    pthread_t thread;
};

/* It waits a while for another tracer to leave. Call hs_pause_end if, and only if, this succeeds. */
struct hs_error *hs_pause_begin(struct hs_pause *pause);
struct hs_error *hs_pause_end(struct hs_pause *pause);
void hs_pause_deinit(struct hs_pause *pause);

/* The error for a process that went away while heapscope was busy with it. */
struct hs_error *hs_pause_exited(int64_t pid);
