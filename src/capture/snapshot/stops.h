/*
 * Tells what has become of a thread that the calling thread traces. It never blocks, and consumes no stop, so
 * the kernel still delivers a stop's signal if the tracer dies.
 */
#pragma once

#include "base/common.h"

struct hs_stop {
    enum {
        HS_STOP_NONE, /* it runs, or waits after PTRACE_LISTEN */
        HS_STOP_TRAPPED,
        HS_STOP_ENDED, /* it waits to be reaped */
        HS_STOP_UNTRACED,
    } kind;
    int event;  /* a PTRACE_EVENT_*, or 0 where it is about to take `signal` */
    int signal; /* with PTRACE_EVENT_STOP: the one that stops the process, or SIGTRAP */
};

struct hs_stop hs_stop_peek(int64_t thread);
