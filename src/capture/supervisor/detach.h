/*
 * A thread can have only one tracer, and a supervisor traces one thread in each process of its job. It
 * detaches for a while when it gets HS_DETACH_SIGNAL: briefly if the signal came from sigqueue, as below, and
 * for long enough to start a debugger if it came from kill(1).
 */
#pragma once

#include <signal.h>
#include <string.h>

#include "base/common.h"

#define HS_DETACH_SIGNAL SIGRTMAX
/* Process names. `pkill heapscope` must not match the first (see relay.h). */
#define HS_SUPERVISOR_NAME "hs-supervisor"
#define HS_WATCHER_NAME "heapscope-watch"

/* False if the tracer, whose process name is `name`, is no supervisor or cannot be asked. */
static inline bool hs_request_detach(int64_t tracer, const char *name)
{
    return (strcmp(name, HS_SUPERVISOR_NAME) == 0 || strcmp(name, HS_WATCHER_NAME) == 0) &&
           sigqueue((pid_t)tracer, HS_DETACH_SIGNAL, (union sigval){0}) == 0;
}
