/*
 * Traces one thread of a process, so that the process stops, with its memory still there, when it is killed.
 *
 * Where it can, it takes another thread than the first, to which the kernel gives a process's signals. Any
 * signal that does reach the thread is passed on at once, and the kernel lets go if the tracer dies.
 * One thread of the supervisor, the tracer, makes every call but the two that say otherwise.
 */
#pragma once

#include <stdatomic.h>

#include "target/target.h"

enum hs_hold_state {
    HS_HELD_NOT,
    HS_HELD_RUNNING,
    HS_HELD_STILL, /* stopped on request */
    HS_HELD_DYING, /* stopped at its exit, until hs_hold_let_die */
};

struct hs_hold {
    int64_t pid;
    bool is_own_child;
    int64_t thread, preferred;
    _Atomic enum hs_hold_state state;
    bool is_interrupted;
    bool has_died;              /* it is never taken again */
    int stop_signal;            /* the one that keeps the process stopped, or 0 */
    int fatal_signal;           /* once it is dying */
    int refusal;                /* the errno of the last try to take a thread, or 0 */
    struct hs_thread registers; /* while it is still or dying */
    _Atomic double still_until;
    atomic_bool is_unheld; /* the answer to a request, when there is no thread to stop */
};

/* Answers whatever the thread has stopped for, and takes or leaves a thread. It never waits. */
void hs_hold_service(struct hs_hold *hold, bool is_wanted);
/* Looks for a better thread than the first. */
void hs_hold_choose_thread(struct hs_hold *hold);
void hs_hold_let_die(struct hs_hold *hold);

/*
 * For other threads, which write to the eventfd `wake` to rouse the tracer. The first stops the held thread
 * for at most `seconds`, and gives it, or one with id 0 if none is held; false if it would not stop. The
 * second must follow either way, and says whether the thread stayed stopped.
 */
bool hs_hold_begin_still(struct hs_hold *hold, int wake, double seconds, struct hs_thread *thread);
bool hs_hold_end_still(struct hs_hold *hold, int wake);
