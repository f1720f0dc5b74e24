#include <errno.h>
#include <math.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "capture/supervisor/lend.h"
#include "capture/supervisor/state.h"
#include "target/live/access.h"

#define BRIEF_LOAN_SECONDS 0.2
#define LONG_LOAN_SECONDS 60.0
/* Scans start out frequent, for a job that dies young, and take one part in SCAN_RATIO of a core at most. */
#define FIRST_SCAN_SECONDS 0.005
#define SCAN_SLOWING 1.15
#define LAST_SCAN_SECONDS 0.5
#define SCAN_RATIO 400
/* A new fork is likely to exec, and a program such as sudo must not start out traced. */
#define YOUNG_FORK_SECONDS 0.1
/* How much the latest measure of a cost counts for. */
#define COST_WEIGHT 0.125
#define MILLISECONDS 1e3
#define NANOSECONDS 1e9
enum {
    MOST_CALLERS = 64,
    OWN_INPUTS = 3
};

struct loop {
    struct hs_supervisor *supervisor;
    int signals;
    int callers[MOST_CALLERS]; /* hooks that have connected and not yet spoken */
    size_t caller_count;
    double lent_until;
    double scan_at, scan_interval, scan_cost;
    double look_at, look_cost;
    uint64_t root_ticks;
    int child_stop_signal;
    bool wants_to_stop, has_told_refusal;
};

static double processor_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / NANOSECONDS;
}

/* One dear look, such as at a new program, must not put off the next for long. */
static void note_cost(double *cost, double since)
{
    double latest = processor_seconds() - since;
    *cost += (fmin(latest, 2 * *cost + 1 / MILLISECONDS / 2) - *cost) * COST_WEIGHT;
}

static void read_signals(struct loop *loop)
{
    struct hs_supervisor *supervisor = loop->supervisor;
    struct signalfd_siginfo info;
    while (read(loop->signals, &info, sizeof(info)) == sizeof(info)) {
        int signal = (int)info.ssi_signo;
        double loan = info.ssi_code == SI_QUEUE ? BRIEF_LOAN_SECONDS : LONG_LOAN_SECONDS;
        if (signal == HS_LEND_SIGNAL)
            loop->lent_until = fmax(loop->lent_until, supervisor->now + loan);
        else if (signal == SIGTSTP)
            loop->wants_to_stop = true;
        else if (signal != SIGCHLD)
            supervisor->interrupt = signal;
    }
}

static bool is_abandoned(const struct hs_supervisor *supervisor)
{
    return supervisor->interrupt ||
           (supervisor->relay && (supervisor->relay->is_front_gone || supervisor->relay->is_interrupted));
}

static void tell_refusal(struct loop *loop, const struct hs_member *member)
{
    struct hs_proc_status status;
    if (loop->has_told_refusal || member->hold.refusal != EPERM || member->hold.thread ||
        !hs_proc_status(member->pid, &status) || status.rss == HS_UNKNOWN || status.tracer > 0 ||
        loop->supervisor->now - member->python_since > LAST_SCAN_SECONDS)
        return;
    struct hs_error *error = hs_access_explain(member->pid, member->pid, EPERM);
    hs_log_add(&loop->supervisor->log, "%s\n%s", error->message, error->remedy ? error->remedy : "");
    hs_error_destroy(error);
    loop->has_told_refusal = true;
}

static void service_holds(struct loop *loop)
{
    struct hs_supervisor *supervisor = loop->supervisor;
    bool may_hold = supervisor->now >= loop->lent_until && !loop->wants_to_stop && !supervisor->has_job_ended;
    hs_vec_each (each, &supervisor->members) {
        struct hs_member *member = *each;
        bool is_young_fork = member->is_fork && supervisor->now - member->python_since < YOUNG_FORK_SECONDS;
        if (member->is_python)
            hs_hold_service(&member->hold, may_hold && !member->is_gone && !is_young_fork);
    }
}

static void meet_caller(struct loop *loop, int connection)
{
    struct hs_supervisor *supervisor = loop->supervisor;
    struct hs_hook_message message;
    struct hs_member *member = hs_hook_receive(connection, &message) && !supervisor->has_job_ended
                                   ? hs_members_greet(&supervisor->members, message.pid, supervisor->now)
                                   : NULL;
    service_holds(loop);
    if (member && message.exception) {
        hs_triggers_meet_exception(supervisor, member, &message, connection);
        return;
    }
    if (member)
        tell_refusal(loop, member);
    hs_hook_hang_up(&connection);
}

static void await_news(struct loop *loop)
{
    struct hs_supervisor *supervisor = loop->supervisor;
    struct pollfd inputs[OWN_INPUTS + MOST_CALLERS] = {
        {.fd = loop->signals, .events = POLLIN},
        {.fd = supervisor->workshop.wake, .events = POLLIN},
        {.fd = loop->caller_count < MOST_CALLERS ? supervisor->hook.socket : -1, .events = POLLIN}};
    size_t count = loop->caller_count;
    for (size_t index = 0; index < count; index++)
        inputs[OWN_INPUTS + index] = (struct pollfd){.fd = loop->callers[index], .events = POLLIN};
    double until = fmin(loop->scan_at, loop->look_at);
    until = loop->lent_until > supervisor->now ? fmin(until, loop->lent_until) : until;
    poll(inputs, OWN_INPUTS + count, (int)ceil(fmax(until - hs_monotonic_seconds(), 0) * MILLISECONDS));
    supervisor->now = hs_monotonic_seconds();

    eventfd_t wakes = 0;
    eventfd_read(supervisor->workshop.wake, &wakes);
    read_signals(loop);
    loop->caller_count = 0;
    for (const struct pollfd *caller = inputs + OWN_INPUTS; caller < inputs + OWN_INPUTS + count; caller++)
        if (caller->revents)
            meet_caller(loop, caller->fd);
        else
            loop->callers[loop->caller_count++] = caller->fd;
    int connection = inputs[OWN_INPUTS - 1].revents ? hs_hook_accept(&supervisor->hook) : -1;
    if (connection >= 0)
        loop->callers[loop->caller_count++] = connection;
}

/* It only peeks: the front reaps the job, and the stops of a traced thread are its tracer's. */
static void follow_child(struct loop *loop)
{
    struct hs_supervisor *supervisor = loop->supervisor;
    siginfo_t news = {0};
    waitid(P_PID, (id_t)supervisor->members.root, &news, WEXITED | WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT);
    if (news.si_code == CLD_EXITED || news.si_code == CLD_KILLED || news.si_code == CLD_DUMPED) {
        supervisor->has_job_ended = true;
        supervisor->relay->has_job_ended = true;
        supervisor->has_job_failed = news.si_code != CLD_EXITED || news.si_status;
    }
    const struct hs_member *root = hs_members_find(&supervisor->members, supervisor->members.root);
    if (news.si_code == CLD_STOPPED)
        loop->child_stop_signal = news.si_status;
    else if (root && root->hold.thread == root->pid)
        loop->child_stop_signal = root->hold.stop_signal;
    else if (news.si_code != CLD_TRAPPED)
        loop->child_stop_signal = 0;
    hs_relay_mirror(supervisor->relay, supervisor->has_job_ended ? 0 : loop->child_stop_signal);
}

static void follow_stranger(struct loop *loop)
{
    struct hs_supervisor *supervisor = loop->supervisor;
    int64_t pid = supervisor->members.root;
    struct hs_proc_stat stat;
    if (!hs_proc_stat(pid, &stat) || stat.start_ticks != loop->root_ticks ||
        (stat.state == 'Z' && !hs_proc_living_thread(pid)))
        supervisor->has_job_ended = supervisor->has_job_failed = true;
}

static void forget_the_gone(struct hs_members *members)
{
    size_t kept = 0;
    hs_vec_each (each, members) {
        struct hs_member *member = *each;
        bool is_over =
            member->is_gone && !member->hold.thread && !member->task.order.kind && !member->next.kind;
        if (is_over) {
            hs_copy_plan_deinit(&member->plan);
            hs_record_tidy(&member->record, false);
        }
        if (is_over && !hs_record_has_dump(&member->record))
            hs_member_destroy(member);
        else
            members->items[kept++] = member;
    }
    members->count = kept;
}

static void look_around(struct loop *loop)
{
    struct hs_supervisor *supervisor = loop->supervisor;
    double now = supervisor->now;
    if (now >= loop->scan_at) {
        double since = processor_seconds();
        if (!supervisor->has_job_ended)
            hs_members_scan(&supervisor->members, now);
        forget_the_gone(&supervisor->members);
        note_cost(&loop->scan_cost, since);
        loop->scan_interval =
            fmin(loop->scan_interval * SCAN_SLOWING, fmax(LAST_SCAN_SECONDS, loop->scan_cost * SCAN_RATIO));
        loop->scan_at = now + loop->scan_interval;
        service_holds(loop);
    }
    if (now >= loop->look_at) {
        double since = processor_seconds();
        hs_triggers_check_memory(supervisor);
        note_cost(&loop->look_cost, since);
        loop->look_at = now + hs_pressure_interval(&supervisor->pressure, loop->look_cost);
    }
}

/* A tracer that is stopped would hold up the signals of the threads that it traces. */
static void stop_if_asked(struct loop *loop)
{
    if (!loop->wants_to_stop || !hs_schedule_is_idle(loop->supervisor))
        return;
    hs_vec_each (member, &loop->supervisor->members)
        if ((*member)->hold.thread)
            return;
    loop->wants_to_stop = false;
    kill(getpid(), SIGSTOP);
}

/* False when there is nothing left to do. */
static bool step(struct loop *loop)
{
    struct hs_supervisor *supervisor = loop->supervisor;
    bool had_ended = supervisor->has_job_ended;
    service_holds(loop);
    hs_triggers_check_failures(supervisor);
    if (supervisor->relay)
        follow_child(loop);
    else
        follow_stranger(loop);
    if (is_abandoned(supervisor)) {
        supervisor->has_job_ended = true;
        hs_reports_abandon(supervisor);
    }
    /* The analyst's budget is the room that the job has left behind. */
    loop->look_at = had_ended == supervisor->has_job_ended ? loop->look_at : 0;
    look_around(loop);
    hs_schedule_advance(supervisor);
    /* A task that has just ended may be the last that a failed process waited for. */
    hs_triggers_check_failures(supervisor);
    hs_schedule_advance(supervisor);
    stop_if_asked(loop);
    bool is_all_said = hs_log_flush(&supervisor->log);
    if (is_abandoned(supervisor))
        return !hs_schedule_is_idle(supervisor) || !supervisor->has_job_ended;
    return hs_reports_advance(supervisor) || !is_all_said || !supervisor->has_job_ended;
}

static void finish(struct hs_supervisor *supervisor)
{
    size_t dumped = 0;
    hs_vec_each (each, &supervisor->members) {
        struct hs_record *record = &(*each)->record;
        hs_record_tidy(record, record->is_provisional && !supervisor->has_job_failed);
        dumped += hs_record_has_dump(record);
        hs_member_destroy(*each);
    }
    hs_vec_deinit(&supervisor->members);
    hs_memory_limit_deinit(&supervisor->limit);
    if (dumped > 1)
        hs_log_add(&supervisor->log, "`heapscope core %s` sets the %zu processes side by side",
                   supervisor->folder.path, dumped);
}

static int open_signals(bool is_watching)
{
    sigset_t signals;
    sigemptyset(&signals);
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction action;
        bool is_for_watch = is_watching && (hs_signal_is_interrupt(signal) || signal == SIGTSTP) &&
                            sigaction(signal, NULL, &action) == 0 && action.sa_handler != SIG_IGN;
        if (is_for_watch || signal == SIGCHLD || signal == HS_LEND_SIGNAL)
            sigaddset(&signals, signal);
    }
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

struct hs_error *hs_supervisor_loop(struct hs_supervisor *supervisor)
{
    HS_AUTO_CLOSE int signals = open_signals(!supervisor->relay);
    if (signals < 0)
        return hs_error_errno(errno, "cannot wait for signals");
    struct hs_proc_stat root = {0};
    hs_proc_stat(supervisor->members.root, &root);
    struct loop loop = {.supervisor = supervisor,
                        .signals = signals,
                        .scan_interval = FIRST_SCAN_SECONDS,
                        .root_ticks = root.start_ticks};
    supervisor->now = hs_monotonic_seconds();
    while (step(&loop))
        await_news(&loop);
    finish(supervisor);
    return NULL;
}
