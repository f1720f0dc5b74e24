#include "capture/snapshot/stops.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "target/proc/proc.h"

enum {
    EVENT_SHIFT = 8,
    SIGNAL_MASK = 0xff,
};

static struct hs_stop trapped(int status)
{
    return (struct hs_stop){HS_STOP_TRAPPED, status >> EVENT_SHIFT, status & SIGNAL_MASK};
}

/* PTRACE_GETSIGINFO succeeds only in a stop. For an event, si_code is what waitid would give as the status.
 */
static struct hs_stop peek_without_waiting(int64_t thread)
{
    siginfo_t info = {0};
    if (ptrace(PTRACE_GETSIGINFO, (pid_t)thread, NULL, &info) == 0) {
        bool is_event = info.si_code >> EVENT_SHIFT > 0 && (info.si_code & SIGNAL_MASK) == info.si_signo;
        return trapped(is_event ? info.si_code : info.si_signo);
    }
    struct hs_proc_status status;
    /* A status that cannot be read for want of a descriptor says nothing of the thread. */
    if (!hs_proc_status(thread, &status))
        return (struct hs_stop){.kind = errno == ENOENT || errno == ESRCH ? HS_STOP_UNTRACED : HS_STOP_NONE};
    if (status.tracer != syscall(SYS_gettid) && status.tracer != getpid())
        return (struct hs_stop){.kind = HS_STOP_UNTRACED};
    return (struct hs_stop){.kind = status.state == 'Z' ? HS_STOP_ENDED : HS_STOP_NONE};
}

struct hs_stop hs_stop_peek(int64_t thread)
{
    /* A tracer is told of ptrace stops without WSTOPPED. */
    const int flags = WEXITED | WNOHANG | WNOWAIT;
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)thread, &info, flags | __WALL) != 0) {
        if (errno != EINVAL)
            return (struct hs_stop){.kind = HS_STOP_UNTRACED};
        /* Before Linux 4.7 waitid takes no __WALL, and so sees only main threads. wait4 takes no WNOWAIT. */
        if (waitid(P_PID, (id_t)thread, &info, flags) != 0)
            return peek_without_waiting(thread);
    }
    if (!info.si_pid)
        return (struct hs_stop){.kind = HS_STOP_NONE};
    if (info.si_code == CLD_TRAPPED)
        return trapped(info.si_status);
    return (struct hs_stop){.kind = HS_STOP_ENDED};
}
