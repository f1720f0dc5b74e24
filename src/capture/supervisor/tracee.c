#include "capture/supervisor/tracee.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/snapshot/stops.h"
#include "capture/snapshot/tracer.h"
#include "target/proc/proc.h"

#define STOP_TIMEOUT_SECONDS 3.0
enum {
    WAIT_MICROSECONDS = 100,
    /* This limit keeps a flood of signals to one thread from starving the others. */
    MOST_STOPS_AT_ONCE = 16,
};

static long request(enum __ptrace_request what, const struct hs_tracee *tracee, long data)
{
    return ptrace(what, (pid_t)tracee->thread, NULL, data);
}

static void forget_thread(struct hs_tracee *tracee)
{
    tracee->thread = 0;
    tracee->is_interrupted = false;
    tracee->stop_signal = 0;
    tracee->state = HS_TRACEE_DETACHED;
}

static void detach(struct hs_tracee *tracee, int signal)
{
    /* It fails if the thread was killed since it stopped, and then there is another stop to come. */
    if (request(PTRACE_DETACH, tracee, signal) == 0)
        forget_thread(tracee);
}

static void seize(struct hs_tracee *tracee, int64_t thread)
{
    tracee->thread = thread;
    tracee->refusal = request(PTRACE_SEIZE, tracee, PTRACE_O_TRACEEXIT) == 0 ? 0 : errno;
    if (tracee->refusal)
        tracee->thread = 0;
    else
        tracee->state = HS_TRACEE_RUNNING;
}

static bool is_worth_a_dump(int signal)
{
    return signal == SIGKILL || signal == SIGSEGV || signal == SIGABRT || signal == SIGBUS;
}

static void handle_exit(struct hs_tracee *tracee)
{
    unsigned long message = 0;
    ptrace(PTRACE_GETEVENTMSG, (pid_t)tracee->thread, NULL, &message);
    int status = (int)message;
    if (WIFSIGNALED(status) && is_worth_a_dump(WTERMSIG(status))) {
        tracee->fatal_signal = WTERMSIG(status);
        tracee->registers = hs_tracer_describe(tracee->thread);
        tracee->state = HS_TRACEE_DYING;
        return;
    }
    tracee->preferred = tracee->thread == tracee->preferred ? 0 : tracee->preferred;
    detach(tracee, 0);
}

static bool is_stop_wanted(const struct hs_tracee *tracee)
{
    return hs_monotonic_seconds() < tracee->stop_until;
}

static bool wants_to_detach(const struct hs_tracee *tracee, bool is_wanted)
{
    return !is_wanted || (tracee->preferred && tracee->preferred != tracee->thread);
}

/* False if the thread stays in this stop. */
static bool handle_stop(struct hs_tracee *tracee, int event, int signal, bool is_wanted)
{
    if (event == PTRACE_EVENT_EXIT) {
        handle_exit(tracee);
        return tracee->state != HS_TRACEE_DYING;
    }
    if (event == PTRACE_EVENT_STOP)
        tracee->stop_signal = signal == SIGTRAP ? 0 : signal;
    if (is_stop_wanted(tracee)) {
        if (tracee->state != HS_TRACEE_STOPPED)
            tracee->registers = hs_tracer_describe(tracee->thread);
        tracee->state = HS_TRACEE_STOPPED;
        return false;
    }
    tracee->state = HS_TRACEE_RUNNING;
    tracee->is_interrupted = false;
    if (wants_to_detach(tracee, is_wanted))
        detach(tracee, event ? 0 : signal);
    else if (event && tracee->stop_signal)
        request(PTRACE_LISTEN, tracee, 0);
    else
        request(PTRACE_CONT, tracee, event ? 0 : signal);
    return true;
}

static bool handle_event(struct hs_tracee *tracee, bool is_wanted)
{
    struct hs_stop stop = hs_stop_peek(tracee->thread);
    if (stop.kind == HS_STOP_NONE)
        return false;
    if (stop.kind == HS_STOP_TRAPPED)
        return handle_stop(tracee, stop.event, stop.signal, is_wanted);
    if (stop.kind == HS_STOP_ENDED && !(tracee->is_own_child && tracee->thread == tracee->pid))
        waitpid((pid_t)tracee->thread, NULL, WNOHANG | __WALL);
    forget_thread(tracee);
    return false;
}

void hs_tracee_service(struct hs_tracee *tracee, bool is_wanted)
{
    if (tracee->state == HS_TRACEE_DYING)
        return;
    for (int count = 0; count < MOST_STOPS_AT_ONCE && tracee->thread && handle_event(tracee, is_wanted);)
        count++;
    bool is_asked = is_stop_wanted(tracee);
    if (!tracee->thread && is_wanted && !tracee->has_died && !is_asked) {
        /* The preferred thread may have ended, and another process may have its id now. */
        if (tracee->preferred && syscall(SYS_tgkill, tracee->pid, tracee->preferred, 0) != 0 &&
            errno == ESRCH)
            tracee->preferred = 0;
        seize(tracee, tracee->preferred ? tracee->preferred : tracee->pid);
        if (tracee->refusal && tracee->preferred) {
            tracee->preferred = 0;
            seize(tracee, tracee->pid);
        }
    }
    tracee->is_untraced = is_asked && !tracee->thread;
    if (tracee->state == HS_TRACEE_RUNNING && !tracee->is_interrupted &&
        (is_asked || wants_to_detach(tracee, is_wanted)))
        tracee->is_interrupted = request(PTRACE_INTERRUPT, tracee, 0) == 0;
}

void hs_tracee_choose_thread(struct hs_tracee *tracee)
{
    HS_AUTO_VEC hs_pids threads = {0};
    /* The oldest thread is the likeliest to last: it usually belongs to a pool. */
    if (!tracee->preferred && hs_proc_threads(tracee->pid, &threads) && threads.count > 1)
        tracee->preferred = threads.items[1];
}

void hs_tracee_let_die(struct hs_tracee *tracee)
{
    if (tracee->state != HS_TRACEE_DYING)
        return;
    tracee->has_died = true;
    tracee->state = HS_TRACEE_RUNNING;
    detach(tracee, 0);
}

bool hs_tracee_stop(struct hs_tracee *tracee, int wake, double seconds, struct hs_thread *thread)
{
    double deadline = hs_monotonic_seconds() + STOP_TIMEOUT_SECONDS;
    *thread = (struct hs_thread){0};
    tracee->is_untraced = false;
    tracee->stop_until = deadline + seconds;
    eventfd_write(wake, 1);
    while (tracee->state != HS_TRACEE_STOPPED && !tracee->is_untraced) {
        if (tracee->state == HS_TRACEE_DYING || hs_monotonic_seconds() > deadline)
            return false;
        usleep(WAIT_MICROSECONDS);
    }
    if (!tracee->is_untraced)
        *thread = tracee->registers;
    tracee->stop_until = hs_monotonic_seconds() + seconds;
    return true;
}

bool hs_tracee_resume(struct hs_tracee *tracee, int wake)
{
    bool stayed = is_stop_wanted(tracee) && (tracee->state == HS_TRACEE_STOPPED || tracee->is_untraced);
    tracee->stop_until = 0;
    eventfd_write(wake, 1);
    return stayed;
}
