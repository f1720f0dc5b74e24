#include "capture/snapshot/guard.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "base/units.h"
#include "target/proc/proc.h"

#define TICK_SECONDS 0.005
/* How long after the deadline the kernel kills a guard that has itself been stopped. */
#define GRACE_SECONDS 0.05
#define MILLISECONDS 1e3
#define NANOSECONDS 1e9

enum {
    MOST_TICKS_IN_SEIZE = 10,
    STAT_BYTES = 1024,
    CALL_CLOSE_RANGE = 436, /* on every machine; the build machine's headers may lack it */
};

/* What the tick handler needs. Only a guard process sets it. */
static struct {
    struct hs_tracer tracer;
    int parent_stat;
    int last_seizing, ticks_in_seize;
} watched;

static bool send_all(int socket, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t length =
            TEMP_FAILURE_RETRY(send(socket, (const char *)bytes + done, size - done, MSG_NOSIGNAL));
        if (length <= 0)
            return false;
        done += (size_t)length;
    }
    return true;
}

static bool announce(const struct hs_tracer *tracer, struct hs_guard_message message, int socket)
{
    HS_AUTO_VEC hs_threads threads = {0};
    hs_vec_each (held, &tracer->threads)
        if (held->state != HS_THREAD_GONE && !hs_vec_push(&threads, held->thread))
            return false;
    message.thread_count = threads.count;
    return send_all(socket, &message, sizeof(message)) &&
           send_all(socket, threads.items, threads.count * sizeof(*threads.items));
}

static enum hs_hold_result await_word(int socket, double deadline)
{
    for (;;) {
        double left = deadline - hs_monotonic_seconds();
        if (left <= 0)
            return HS_HOLD_TOO_LONG;
        struct pollfd word = {.fd = socket, .events = POLLIN};
        if (poll(&word, 1, (int)(HS_MIN(left, 1) * MILLISECONDS) + 1) > 0)
            return HS_HOLD_OK;
    }
}

static void serve(const struct hs_guard_orders *orders, struct hs_tracer *tracer)
{
    struct hs_guard_message message = {.started = hs_monotonic_seconds()};
    tracer->pid = orders->pid;
    tracer->exempt = orders->exempt;
    tracer->deadline = message.started + orders->most_seconds;
    message.result = hs_tracer_hold(tracer);
    message.errnum = tracer->errnum;
    message.refused_thread = tracer->refused_thread;
    if (!message.result)
        message.result = announce(tracer, message, orders->socket)
                             ? await_word(orders->socket, tracer->deadline)
                             : HS_HOLD_DISTURBED;
    enum hs_hold_result released = hs_tracer_release(tracer);
    message.result = message.result ? message.result : released;
    message.ended = hs_monotonic_seconds();
    send_all(orders->socket, &message, sizeof(message));
}

void *hs_guard_run_thread(void *orders)
{
    struct hs_tracer tracer = {0};
    serve(orders, &tracer);
    return NULL;
}

static bool parent_is_stopped(void)
{
    char bytes[STAT_BYTES];
    struct hs_proc_stat stat;
    ssize_t length = pread(watched.parent_stat, bytes, sizeof(bytes), 0);
    return length > 0 && hs_proc_parse_stat(bytes, (size_t)length, &stat) && stat.state == 'T';
}

/* PTRACE_SEIZE waits for an exec to finish, and the exec for the threads that are held already. */
static bool is_stuck_in_seize(void)
{
    int seizing = watched.tracer.seizing;
    watched.ticks_in_seize = seizing && seizing == watched.last_seizing ? watched.ticks_in_seize + 1 : 0;
    watched.last_seizing = seizing;
    return watched.ticks_in_seize >= MOST_TICKS_IN_SEIZE;
}

static void tick(int signal)
{
    (void)signal;
    int saved = errno;
    if (parent_is_stopped() || is_stuck_in_seize())
        _exit(HS_HOLD_DISTURBED);
    errno = saved;
}

static struct timespec timespec_of(double seconds)
{
    time_t whole = (time_t)seconds;
    return (struct timespec){whole, (long)((seconds - (double)whole) * NANOSECONDS)};
}

static void signal_every(double seconds, int signal)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal};
    struct itimerspec period = {timespec_of(seconds), timespec_of(seconds)};
    timer_t timer = NULL;
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) == 0)
        timer_settime(timer, 0, &period, NULL);
}

/* Another pause's socket, or a pipe of the host's, must not stay open for the guard's sake. */
static void close_all_but(int kept)
{
    if (kept > 0)
        syscall(CALL_CLOSE_RANGE, 0, kept - 1, 0);
    syscall(CALL_CLOSE_RANGE, kept + 1, INT32_MAX, 0);
}

void hs_guard_run_process(const struct hs_guard_orders *orders)
{
    setpgid(0, 0);
    close_all_but(orders->socket);
    prctl(PR_SET_NAME, HS_GUARD_NAME);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    watched.parent_stat = hs_proc_open(getppid(), "stat", 0);

    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick, .sa_flags = SA_RESTART}, NULL);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    signal_every(TICK_SECONDS, SIGALRM);
    signal_every(orders->most_seconds + GRACE_SECONDS, SIGKILL);

    serve(orders, &watched.tracer);
    _exit(HS_HOLD_OK);
}
