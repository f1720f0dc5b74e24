/*
 * Traces one thread of a process, so that the process stops, with its memory still there, when it is killed.
 *
 * It avoids the main thread where it can, because the kernel delivers the process's signals there. Any
 * signal that does reach the thread is passed on at once, and the kernel detaches if the tracer dies.
 * The supervisor's main thread is the tracer, and makes every call but the last two.
 */
#pragma once

#include <stdatomic.h>

#include "target/target.h"

enum hs_tracee_state {
    HS_TRACEE_DETACHED,
    HS_TRACEE_RUNNING,
    HS_TRACEE_STOPPED, /* stopped on request */
    HS_TRACEE_DYING,   /* stopped at its exit, until hs_tracee_let_die */
};

struct hs_tracee {
    int64_t pid;
    bool is_own_child;
    int64_t thread, preferred;
    _Atomic enum hs_tracee_state state;
    bool is_interrupted;
    bool has_died;              /* it is never traced again */
    int stop_signal;            /* the one that keeps the process stopped, or 0 */
    int fatal_signal;           /* once it is dying */
    int refusal;                /* the errno of the last PTRACE_SEIZE, or 0 */
    struct hs_thread registers; /* while it is stopped or dying */
    _Atomic double stop_until;
    atomic_bool is_untraced; /* the answer to a request, when there is no thread to stop */
};

/* Handles the thread's pending ptrace stops, then attaches or detaches as wanted. It never blocks. */
void hs_tracee_service(struct hs_tracee *tracee, bool is_wanted);
/* Picks a thread other than the main one, if there is one. */
void hs_tracee_choose_thread(struct hs_tracee *tracee);
void hs_tracee_let_die(struct hs_tracee *tracee);

/*
 * For other threads, which write to the eventfd `wake` to wake the tracer. The first stops the thread
 * for at most `seconds`, and gives its registers (id 0 if none is traced); false if it would not stop. The
 * second must follow either way, and says whether the thread stayed stopped.
 */
bool hs_tracee_stop(struct hs_tracee *tracee, int wake, double seconds, struct hs_thread *thread);
bool hs_tracee_resume(struct hs_tracee *tracee, int wake);
