/*
 * A thread has one tracer, and a supervisor is the tracer of one thread in each process of its job. It lets
 * go of them for a while when it gets HS_LEND_SIGNAL: briefly if the signal was queued, as it is here, and
 * for long enough to start a debugger if it came from kill(1).
 */
#pragma once

#include <signal.h>
#include <string.h>

#include "base/common.h"

#define HS_LEND_SIGNAL SIGRTMAX
/* Process names. A signal for every "heapscope" must miss the first: see relay.h. */
#define HS_SUPERVISOR_NAME "hs-supervisor"
#define HS_WATCHER_NAME "heapscope-watch"

/* False if the tracer, whose process name is `name`, is no supervisor or cannot be asked. */
static inline bool hs_lend_ask(int64_t tracer, const char *name)
{
    return (strcmp(name, HS_SUPERVISOR_NAME) == 0 || strcmp(name, HS_WATCHER_NAME) == 0) &&
           sigqueue((pid_t)tracer, HS_LEND_SIGNAL, (union sigval){0}) == 0;
}
