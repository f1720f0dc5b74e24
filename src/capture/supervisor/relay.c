#include "capture/supervisor/relay.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/supervisor/detach.h"
#include "target/proc/proc.h"

/* A signal that the proxy has not reported within this time was for the supervisor alone. */
#define MATCH_SECONDS 1.0
/* How long the proxy may take to read a signal. */
#define MERGE_SECONDS 0.02
/* This is longer than a SIGCONT takes to get from the proxy to the job. */
#define DISAGREEMENT_SECONDS 0.5
enum {
    /* Slurm and systemd signal one process after another. */
    GRACE_MILLISECONDS = 20
};

void hs_relay_send(int socket, struct hs_relay_message message)
{
    send(socket, &message, sizeof(message), MSG_NOSIGNAL);
}

bool hs_signal_is_interrupt(int signal)
{
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

static bool is_recent(const struct hs_seen_signal *seen, pid_t sender)
{
    return seen->sender == sender && hs_monotonic_seconds() - seen->seconds < MATCH_SECONDS;
}

static void record_signals(struct hs_relay *relay)
{
    struct signalfd_siginfo info;
    while (read(relay->signals, &info, sizeof(info)) == sizeof(info)) {
        struct hs_seen_signal *seen = &relay->seen[info.ssi_signo % NSIG];
        unsigned earlier = is_recent(seen, (pid_t)info.ssi_pid) ? seen->count : 0;
        *seen = (struct hs_seen_signal){earlier + 1, (pid_t)info.ssi_pid, hs_monotonic_seconds()};
    }
}

static bool match_signal(struct hs_relay *relay, const struct hs_relay_message *message)
{
    struct hs_seen_signal *seen = &relay->seen[message->value % NSIG];
    record_signals(relay);
    bool was_seen = seen->count && is_recent(seen, message->sender);
    seen->count -= was_seen;
    /* Like signals merge while they are pending, so one that was read this late may stand for several. */
    return was_seen || (seen->sender == message->sender && seen->seconds > message->seconds - MERGE_SECONDS);
}

static bool has_reached_job(struct hs_relay *relay, const struct hs_relay_message *message)
{
    if (!match_signal(relay, message)) {
        poll(&(struct pollfd){.fd = relay->signals, .events = POLLIN}, 1, GRACE_MILLISECONDS);
        if (!match_signal(relay, message))
            return false;
    }
    /* A job that has left our process group did not get a signal that was sent to the group. */
    return getpgid(relay->job) == getpgrp();
}

static void pass_on(struct hs_relay *relay, const struct hs_relay_message *message)
{
    if (!relay->has_job_ended) {
        if (!has_reached_job(relay, message))
            kill(relay->job, message->value);
    } else if (hs_signal_is_interrupt(message->value)) {
        relay->is_interrupted = true;
        eventfd_write(relay->wake, 1);
    }
}

static void *run(void *context)
{
    struct hs_relay *relay = context;
    for (;;) {
        struct pollfd inputs[] = {{.fd = relay->socket, .events = POLLIN},
                                  {.fd = relay->signals, .events = POLLIN}};
        poll(inputs, HS_COUNT(inputs), -1);
        record_signals(relay);
        struct hs_relay_message message;
        ssize_t length = recv(relay->socket, &message, sizeof(message), MSG_DONTWAIT);
        if (length == sizeof(message) && message.kind == HS_RELAY_RUNNING)
            relay->open_stops--;
        else if (length == sizeof(message))
            pass_on(relay, &message);
        else if (length == 0 || (errno != EAGAIN && errno != EINTR))
            break;
    }
    relay->is_proxy_gone = true;
    eventfd_write(relay->wake, 1);
    return NULL;
}

struct hs_error *hs_relay_start(struct hs_relay *relay)
{
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGCHLD);
    sigdelset(&signals, HS_DETACH_SIGNAL);
    relay->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    pthread_t thread = 0;
    int errnum = relay->signals < 0 ? errno : pthread_create(&thread, NULL, run, relay);
    if (errnum)
        return hs_error_errno(errnum, "cannot pass signals on");
    pthread_detach(thread);
    return NULL;
}

/* Both may have been continued, and the job stopped again, between two polls. */
static bool has_missed_a_stop(struct hs_relay *relay)
{
    struct hs_proc_stat proxy;
    double now = hs_monotonic_seconds();
    if (!hs_proc_stat(relay->proxy, &proxy) || proxy.state == 'T' || proxy.state == 't')
        relay->proxy_runs_since = 0;
    else if (!relay->proxy_runs_since)
        relay->proxy_runs_since = now;
    return relay->proxy_runs_since && now - relay->proxy_runs_since > DISAGREEMENT_SECONDS;
}

void hs_relay_mirror(struct hs_relay *relay, int stop_signal)
{
    bool has_changed = !stop_signal != !relay->stop_signal || (stop_signal && has_missed_a_stop(relay));
    if (!has_changed || relay->is_proxy_gone)
        return;
    /* A SIGCONT discards pending stop signals, so one that the proxy does not need could lose a Ctrl-Z. */
    bool may_be_stopped = relay->stop_signal == SIGSTOP || relay->open_stops;
    relay->proxy_runs_since = 0;
    relay->stop_signal = stop_signal;
    if (stop_signal == SIGSTOP) {
        kill(relay->proxy, SIGSTOP);
    } else if (stop_signal) {
        relay->open_stops++;
        hs_relay_send(relay->socket,
                      (struct hs_relay_message){.kind = HS_RELAY_STOPPED, .value = stop_signal});
    } else if (may_be_stopped) {
        hs_relay_send(relay->socket, (struct hs_relay_message){.kind = HS_RELAY_CONTINUED});
        kill(relay->proxy, SIGCONT);
    }
}
