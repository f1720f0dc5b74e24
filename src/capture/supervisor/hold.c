#include "capture/supervisor/hold.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/snapshot/tracer.h"
#include "target/proc/proc.h"

#define STOP_PATIENCE_SECONDS 3.0
enum {
    EVENT_SHIFT = 8,
    SIGNAL_MASK = 0xff,
    WAIT_MICROSECONDS = 100,
    /* So that a flood of signals to one thread does not keep the tracer from the others. */
    MOST_STOPS_AT_ONCE = 16,
};

static long request(enum __ptrace_request what, const struct hs_hold *hold, long data)
{
    return ptrace(what, (pid_t)hold->thread, NULL, data);
}

static void forget_thread(struct hs_hold *hold)
{
    hold->thread = 0;
    hold->is_interrupted = false;
    hold->stop_signal = 0;
    hold->state = HS_HELD_NOT;
}

static void detach(struct hs_hold *hold, int signal)
{
    /* It fails if the thread was killed since it stopped, and then there is another stop to come. */
    if (request(PTRACE_DETACH, hold, signal) == 0)
        forget_thread(hold);
}

static void seize(struct hs_hold *hold, int64_t thread)
{
    hold->thread = thread;
    hold->refusal = request(PTRACE_SEIZE, hold, PTRACE_O_TRACEEXIT) == 0 ? 0 : errno;
    if (hold->refusal)
        hold->thread = 0;
    else
        hold->state = HS_HELD_RUNNING;
}

static bool is_worth_a_dump(int signal)
{
    return signal == SIGKILL || signal == SIGSEGV || signal == SIGABRT || signal == SIGBUS;
}

static void meet_exit(struct hs_hold *hold)
{
    unsigned long message = 0;
    ptrace(PTRACE_GETEVENTMSG, (pid_t)hold->thread, NULL, &message);
    int status = (int)message;
    if (WIFSIGNALED(status) && is_worth_a_dump(WTERMSIG(status))) {
        hold->fatal_signal = WTERMSIG(status);
        hold->registers = hs_tracer_describe(hold->thread);
        hold->state = HS_HELD_DYING;
        return;
    }
    hold->preferred = hold->thread == hold->preferred ? 0 : hold->preferred;
    detach(hold, 0);
}

static bool wants_still(const struct hs_hold *hold)
{
    return hs_monotonic_seconds() < hold->still_until;
}

static bool wants_to_leave(const struct hs_hold *hold, bool is_wanted)
{
    return !is_wanted || (hold->preferred && hold->preferred != hold->thread);
}

/* False if the thread stays in this stop. */
static bool meet_stop(struct hs_hold *hold, int status, bool is_wanted)
{
    int event = status >> EVENT_SHIFT;
    int signal = status & SIGNAL_MASK;
    if (event == PTRACE_EVENT_EXIT) {
        meet_exit(hold);
        return hold->state != HS_HELD_DYING;
    }
    if (event == PTRACE_EVENT_STOP)
        hold->stop_signal = signal == SIGTRAP ? 0 : signal;
    if (wants_still(hold)) {
        if (hold->state != HS_HELD_STILL)
            hold->registers = hs_tracer_describe(hold->thread);
        hold->state = HS_HELD_STILL;
        return false;
    }
    hold->state = HS_HELD_RUNNING;
    hold->is_interrupted = false;
    if (wants_to_leave(hold, is_wanted))
        detach(hold, event ? 0 : signal);
    else if (event && hold->stop_signal)
        request(PTRACE_LISTEN, hold, 0);
    else
        request(PTRACE_CONT, hold, event ? 0 : signal);
    return true;
}

/* WNOWAIT leaves a stop's signal with the kernel, which delivers it if the tracer dies. */
static bool meet_next(struct hs_hold *hold, bool is_wanted)
{
    const int flags = WEXITED | WNOHANG | __WALL;
    siginfo_t news = {0};
    bool is_ours = waitid(P_PID, (id_t)hold->thread, &news, flags | WNOWAIT) == 0;
    if (is_ours && !news.si_pid)
        return false;
    if (is_ours && news.si_code == CLD_TRAPPED)
        return meet_stop(hold, news.si_status, is_wanted);
    if (is_ours && !(hold->is_own_child && hold->thread == hold->pid))
        waitid(P_PID, (id_t)hold->thread, &news, flags);
    forget_thread(hold);
    return false;
}

void hs_hold_service(struct hs_hold *hold, bool is_wanted)
{
    if (hold->state == HS_HELD_DYING)
        return;
    for (int count = 0; count < MOST_STOPS_AT_ONCE && hold->thread && meet_next(hold, is_wanted);)
        count++;
    bool is_asked = wants_still(hold);
    if (!hold->thread && is_wanted && !hold->has_died && !is_asked) {
        /* It may have ended unseen, and its id have gone to a stranger. */
        if (hold->preferred && syscall(SYS_tgkill, hold->pid, hold->preferred, 0) != 0 && errno == ESRCH)
            hold->preferred = 0;
        seize(hold, hold->preferred ? hold->preferred : hold->pid);
        if (hold->refusal && hold->preferred) {
            hold->preferred = 0;
            seize(hold, hold->pid);
        }
    }
    hold->is_unheld = is_asked && !hold->thread;
    if (hold->state == HS_HELD_RUNNING && !hold->is_interrupted &&
        (is_asked || wants_to_leave(hold, is_wanted)))
        hold->is_interrupted = request(PTRACE_INTERRUPT, hold, 0) == 0;
}

void hs_hold_choose_thread(struct hs_hold *hold)
{
    HS_AUTO_VEC hs_pids threads = {0};
    /* The oldest is the likeliest to last, as a pool's are. */
    if (!hold->preferred && hs_proc_threads(hold->pid, &threads) && threads.count > 1)
        hold->preferred = threads.items[1];
}

void hs_hold_let_die(struct hs_hold *hold)
{
    if (hold->state != HS_HELD_DYING)
        return;
    hold->has_died = true;
    hold->state = HS_HELD_RUNNING;
    detach(hold, 0);
}

bool hs_hold_begin_still(struct hs_hold *hold, int wake, double seconds, struct hs_thread *thread)
{
    double patience = hs_monotonic_seconds() + STOP_PATIENCE_SECONDS;
    *thread = (struct hs_thread){0};
    hold->is_unheld = false;
    hold->still_until = patience + seconds;
    eventfd_write(wake, 1);
    while (hold->state != HS_HELD_STILL && !hold->is_unheld) {
        if (hold->state == HS_HELD_DYING || hs_monotonic_seconds() > patience)
            return false;
        usleep(WAIT_MICROSECONDS);
    }
    if (!hold->is_unheld)
        *thread = hold->registers;
    hold->still_until = hs_monotonic_seconds() + seconds;
    return true;
}

bool hs_hold_end_still(struct hs_hold *hold, int wake)
{
    bool stayed = wants_still(hold) && (hold->state == HS_HELD_STILL || hold->is_unheld);
    hold->still_until = 0;
    eventfd_write(wake, 1);
    return stayed;
}
