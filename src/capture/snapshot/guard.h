/*
 * The far side of a pause (pause.h): it holds the target's threads until it is told to let go.
 *
 * It runs as a process of its own, in its own process group, so that what stops heapscope does not stop it.
 * It ends, and so frees the target, as soon as heapscope dies or is stopped, and at the deadline.
 *
 * On the socket it sends a message and that many threads; waits for one byte; lets go; and sends another
 * message.
 */
#pragma once

#include "capture/snapshot/tracer.h"

/* The guard's process name, by which another heapscope knows that the wait will be short. */
#define HS_GUARD_NAME "heapscope-pause"

struct hs_guard_orders {
    int64_t pid, exempt;
    double most_seconds;
    int socket;
};

struct hs_guard_message {
    enum hs_hold_result result;
    int errnum;
    int64_t refused_thread;
    size_t thread_count;
    double started, ended; /* on the monotonic clock */
};

/* For a child that was just forked. If it ends early, its exit status is an enum hs_hold_result. */
void hs_guard_run_process(const struct hs_guard_orders *orders) __attribute__((noreturn));
/* For a thread, where no other process may trace the target. Stopping heapscope then does lengthen the pause.
 */
void *hs_guard_run_thread(void *orders);
