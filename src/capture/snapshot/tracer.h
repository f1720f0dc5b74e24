/*
 * Holds every thread of a process still, with PTRACE_SEIZE and PTRACE_INTERRUPT. The calling thread is the
 * tracer.
 *
 * It sends no signal and consumes no stop. So when the calling thread ends, however it ends, the kernel lets
 * each thread go on exactly as it would have, with the signal that it was about to take. The calling thread
 * must end soon after: only that frees a thread which never stopped. pause.h arranges all this.
 */
#pragma once

#include <stdatomic.h>

#include "base/map.h"
#include "target/target.h"

enum hs_hold_result {
    HS_HOLD_OK,
    HS_HOLD_REFUSED,   /* see `errnum` and `refused_thread` */
    HS_HOLD_EXITED,    /* the process has ended */
    HS_HOLD_DISTURBED, /* the hold was not whole; another try may work */
    HS_HOLD_TOO_LONG,
};

struct hs_held_thread {
    struct hs_thread thread;
    enum {
        HS_THREAD_STOPPING,
        HS_THREAD_STOPPED,
        HS_THREAD_IN_KERNEL, /* in uninterruptible sleep: it will stop before it runs any more of the program
                              */
        HS_THREAD_GONE,
    } state;
    int signal; /* the one that it was about to take, or 0 */
};

struct hs_tracer {
    int64_t pid;
    int64_t exempt; /* a thread that someone else holds still, or 0 */
    double deadline;

    HS_VEC(struct hs_held_thread) threads;
    struct hs_map known;
    atomic_int seizing; /* the thread that PTRACE_SEIZE is busy with, or 0 */
    int errnum;
    int64_t refused_thread;
};

enum hs_hold_result hs_tracer_hold(struct hs_tracer *tracer);
/* Lets go, whatever the hold gave, and frees the tracer. HS_HOLD_OK if no thread ran or died in between. */
enum hs_hold_result hs_tracer_release(struct hs_tracer *tracer);
/* The registers of a thread that the caller traces and has stopped. */
struct hs_thread hs_tracer_describe(int64_t thread);
