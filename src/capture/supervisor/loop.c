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
#include "capture/supervisor/detach.h"
#include "capture/supervisor/state.h"
#include "target/live/access.h"

#define BRIEF_DETACH_SECONDS 0.2
#define LONG_DETACH_SECONDS 60.0
/* Scans start out frequent, for a job that dies young, and take at most 1/SCAN_RATIO of a core. */
#define FIRST_SCAN_SECONDS 0.005
#define SCAN_SLOWING 1.15
#define LAST_SCAN_SECONDS 0.5
#define SCAN_RATIO 400
/* A new fork is likely to exec, and a program such as sudo must not start out traced. */
#define YOUNG_FORK_SECONDS 0.1
/* A Python that has a hook has called by this age. */
#define HOOK_SECONDS 1.0
/* The weight of the latest sample in the moving average of a cost. */
#define COST_WEIGHT 0.125
#define MILLISECONDS 1e3
#define NANOSECONDS 1e9
enum {
    MOST_HOOKS = 64,
    OWN_INPUTS = 3
};

struct loop {
    struct hs_supervisor *supervisor;
    int signals;
    int hooks[MOST_HOOKS]; /* hooks that have connected and sent nothing yet */
    size_t hook_count;
    double detached_until;
    double scan_at, scan_interval, scan_cost;
    double poll_at, poll_cost;
    uint64_t root_ticks;
    int child_stop_signal;
    bool wants_to_stop, has_logged_refusal;
    int64_t unhooked; /* the latest Python that ran without the hook, or 0 */
};

static double processor_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / NANOSECONDS;
}

/* Samples are capped, so that one slow poll, such as of a new program, does not delay the next for long. */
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
        double seconds = info.ssi_code == SI_QUEUE ? BRIEF_DETACH_SECONDS : LONG_DETACH_SECONDS;
        if (signal == HS_DETACH_SIGNAL)
            loop->detached_until = fmax(loop->detached_until, supervisor->now + seconds);
        else if (signal == SIGTSTP)
            loop->wants_to_stop = true;
        else if (signal != SIGCHLD)
            supervisor->interrupt = signal;
    }
}

static bool is_abandoned(const struct hs_supervisor *supervisor)
{
    return supervisor->interrupt ||
           (supervisor->relay && (supervisor->relay->is_proxy_gone || supervisor->relay->is_interrupted));
}

static void log_refusal(struct loop *loop, const struct hs_job_process *process)
{
    struct hs_proc_status status;
    if (loop->has_logged_refusal || process->tracee.refusal != EPERM || process->tracee.thread ||
        !hs_proc_status(process->pid, &status) || status.rss == HS_UNKNOWN || status.tracer > 0 ||
        loop->supervisor->now - process->python_since > LAST_SCAN_SECONDS)
        return;
    struct hs_error *error = hs_access_explain(process->pid, process->pid, EPERM);
    hs_log_add(&loop->supervisor->log, "%s\n%s", error->message, error->remedy ? error->remedy : "");
    hs_error_destroy(error);
    loop->has_logged_refusal = true;
}

static void service_tracees(struct loop *loop)
{
    struct hs_supervisor *supervisor = loop->supervisor;
    bool may_trace =
        supervisor->now >= loop->detached_until && !loop->wants_to_stop && !supervisor->has_job_ended;
    hs_vec_each (each, &supervisor->tree) {
        struct hs_job_process *process = *each;
        bool is_young_fork = process->is_fork && supervisor->now - process->python_since < YOUNG_FORK_SECONDS;
        if (process->is_python)
            hs_tracee_service(&process->tracee, may_trace && !process->is_gone && !is_young_fork);
    }
}

static void handle_hook(struct loop *loop, int connection)
{
    struct hs_supervisor *supervisor = loop->supervisor;
    struct hs_hook_message message;
    struct hs_job_process *process =
        hs_hook_receive(connection, &message) && !supervisor->has_job_ended
            ? hs_job_tree_add_python(&supervisor->tree, message.pid, supervisor->now)
            : NULL;
    service_tracees(loop);
    if (process) {
        process->has_hook = true;
        loop->unhooked = loop->unhooked == process->pid ? 0 : loop->unhooked;
    }
    if (process && message.exception) {
        hs_triggers_handle_exception(supervisor, process, &message, connection);
        return;
    }
    if (process && message.gpu_request.bytes) {
        hs_gpu_copy_request(supervisor, process, &message, connection);
        return;
    }
    if (process)
        log_refusal(loop, process);
    hs_hook_hang_up(&connection);
}

static void wait_for_events(struct loop *loop)
{
    struct hs_supervisor *supervisor = loop->supervisor;
    struct pollfd inputs[OWN_INPUTS + MOST_HOOKS] = {
        {.fd = loop->signals, .events = POLLIN},
        {.fd = supervisor->shared.wake, .events = POLLIN},
        {.fd = loop->hook_count < MOST_HOOKS ? supervisor->hook.socket : -1, .events = POLLIN}};
    size_t count = loop->hook_count;
    for (size_t index = 0; index < count; index++)
        inputs[OWN_INPUTS + index] = (struct pollfd){.fd = loop->hooks[index], .events = POLLIN};
    double until = fmin(loop->scan_at, loop->poll_at);
    until = loop->detached_until > supervisor->now ? fmin(until, loop->detached_until) : until;
    poll(inputs, OWN_INPUTS + count, (int)ceil(fmax(until - hs_monotonic_seconds(), 0) * MILLISECONDS));
    supervisor->now = hs_monotonic_seconds();

    eventfd_t wakes = 0;
    eventfd_read(supervisor->shared.wake, &wakes);
    read_signals(loop);
    loop->hook_count = 0;
    for (const struct pollfd *caller = inputs + OWN_INPUTS; caller < inputs + OWN_INPUTS + count; caller++)
        if (caller->revents)
            handle_hook(loop, caller->fd);
        else
            loop->hooks[loop->hook_count++] = caller->fd;
    int connection = inputs[OWN_INPUTS - 1].revents ? hs_hook_accept(&supervisor->hook) : -1;
    if (connection >= 0)
        loop->hooks[loop->hook_count++] = connection;
}

/* WNOWAIT leaves the exit for the proxy to reap, and ptrace stops for tracee.c to handle. */
static void follow_child(struct loop *loop)
{
    struct hs_supervisor *supervisor = loop->supervisor;
    siginfo_t info = {0};
    waitid(P_PID, (id_t)supervisor->tree.root, &info, WEXITED | WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT);
    if (info.si_code == CLD_EXITED || info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED) {
        supervisor->has_job_ended = true;
        supervisor->relay->has_job_ended = true;
        supervisor->has_job_failed = info.si_code != CLD_EXITED || info.si_status;
    }
    const struct hs_job_process *root = hs_job_tree_find(&supervisor->tree, supervisor->tree.root);
    if (info.si_code == CLD_STOPPED)
        loop->child_stop_signal = info.si_status;
    else if (root && root->tracee.thread == root->pid)
        loop->child_stop_signal = root->tracee.stop_signal;
    else if (info.si_code != CLD_TRAPPED)
        loop->child_stop_signal = 0;
    hs_relay_mirror(supervisor->relay, supervisor->has_job_ended ? 0 : loop->child_stop_signal);
}

static void follow_watched(struct loop *loop)
{
    struct hs_supervisor *supervisor = loop->supervisor;
    int64_t pid = supervisor->tree.root;
    struct hs_proc_stat stat;
    if (!hs_proc_stat(pid, &stat) || stat.start_ticks != loop->root_ticks ||
        (stat.state == 'Z' && !hs_proc_living_thread(pid)))
        supervisor->has_job_ended = supervisor->has_job_failed = true;
}

static void remove_exited(struct hs_job_tree *tree)
{
    size_t kept = 0;
    hs_vec_each (each, tree) {
        struct hs_job_process *process = *each;
        bool is_over =
            process->is_gone && !process->tracee.thread && !process->task.request.kind && !process->next.kind;
        if (is_over) {
            hs_copy_plan_deinit(&process->plan);
            hs_record_remove_files(&process->record, false);
        }
        if (is_over && !hs_record_has_dump(&process->record))
            hs_job_process_destroy(process);
        else
            tree->items[kept++] = process;
    }
    tree->count = kept;
}

static void poll_job(struct loop *loop)
{
    struct hs_supervisor *supervisor = loop->supervisor;
    double now = supervisor->now;
    if (now >= loop->scan_at) {
        double since = processor_seconds();
        if (!supervisor->has_job_ended)
            hs_job_tree_scan(&supervisor->tree, now);
        hs_vec_each (each, &supervisor->tree)
            if ((*each)->is_python && !(*each)->is_fork && !(*each)->has_hook && !(*each)->is_gone &&
                now - (*each)->python_since > HOOK_SECONDS)
                loop->unhooked = (*each)->pid;
        remove_exited(&supervisor->tree);
        note_cost(&loop->scan_cost, since);
        loop->scan_interval =
            fmin(loop->scan_interval * SCAN_SLOWING, fmax(LAST_SCAN_SECONDS, loop->scan_cost * SCAN_RATIO));
        loop->scan_at = now + loop->scan_interval;
        service_tracees(loop);
    }
    if (now >= loop->poll_at) {
        double since = processor_seconds();
        hs_triggers_check_memory(supervisor);
        note_cost(&loop->poll_cost, since);
        loop->poll_at = now + hs_pressure_interval(&supervisor->pressure, loop->poll_cost);
    }
}

/* A tracer that is stopped would block the signals of the threads that it traces. */
static void stop_if_asked(struct loop *loop)
{
    if (!loop->wants_to_stop || !hs_schedule_is_idle(loop->supervisor))
        return;
    hs_vec_each (process, &loop->supervisor->tree)
        if ((*process)->tracee.thread)
            return;
    loop->wants_to_stop = false;
    kill(getpid(), SIGSTOP);
}

/* False when there is nothing left to do. */
static bool step(struct loop *loop)
{
    struct hs_supervisor *supervisor = loop->supervisor;
    bool had_ended = supervisor->has_job_ended;
    service_tracees(loop);
    hs_triggers_check_failures(supervisor);
    if (supervisor->relay)
        follow_child(loop);
    else
        follow_watched(loop);
    if (is_abandoned(supervisor)) {
        supervisor->has_job_ended = true;
        hs_reports_abandon(supervisor);
    }
    /* Memory is polled as soon as the job ends, because what it freed is the reporter's budget. */
    loop->poll_at = had_ended == supervisor->has_job_ended ? loop->poll_at : 0;
    poll_job(loop);
    hs_schedule_advance(supervisor);
    /* A task that has just ended may be the last that a failed process waited for. */
    hs_triggers_check_failures(supervisor);
    hs_schedule_advance(supervisor);
    stop_if_asked(loop);
    bool is_log_empty = hs_log_flush(&supervisor->log);
    if (is_abandoned(supervisor))
        return !hs_schedule_is_idle(supervisor) || !supervisor->has_job_ended;
    return hs_reports_advance(supervisor) || !is_log_empty || !supervisor->has_job_ended;
}

static void finish(struct hs_supervisor *supervisor, int64_t unhooked)
{
    size_t dumped = 0;
    hs_vec_each (each, &supervisor->tree) {
        struct hs_record *record = &(*each)->record;
        hs_record_remove_files(record, record->is_provisional && !supervisor->has_job_failed);
        dumped += hs_record_has_dump(record);
        hs_job_process_destroy(*each);
    }
    hs_vec_deinit(&supervisor->tree);
    hs_memory_limit_deinit(&supervisor->limit);
    if (!dumped && unhooked && supervisor->has_job_failed && supervisor->hook.folder)
        hs_log_add(
            &supervisor->log,
            "process %lld ran without the start-up hook, so an out-of-memory exception there was not seen\n"
            "Keep heapscope's entry first on PYTHONPATH. Python's -E, -I and -S, and a change of user, also "
            "lose it.",
            (long long)unhooked);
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
        if (is_for_watch || signal == SIGCHLD || signal == HS_DETACH_SIGNAL)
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
    hs_proc_stat(supervisor->tree.root, &root);
    struct loop loop = {.supervisor = supervisor,
                        .signals = signals,
                        .scan_interval = FIRST_SCAN_SECONDS,
                        .root_ticks = root.start_ticks};
    supervisor->now = hs_monotonic_seconds();
    while (step(&loop))
        wait_for_events(&loop);
    finish(supervisor, loop.unhooked);
    hs_log_flush(&supervisor->log);
    return NULL;
}
