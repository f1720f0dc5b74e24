#include "capture/supervisor/proxy.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/supervisor/relay.h"

struct proxy {
    pid_t supervisor, job;
    int socket; /* -1 once the supervisor has hung up */
    bool has_supervisor, has_status;
    int status;
};

/*
 * The signal is made pending first, and only then is the socket checked for a later message. So the SIGCONT
 * that follows such a message cannot come too early to undo the stop.
 */
static void stop_by(const struct proxy *proxy, int signal)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    kill(getpid(), signal);
    if (poll(&(struct pollfd){.fd = proxy->socket, .events = POLLIN}, 1, 0) > 0) {
        sigtimedwait(&only, NULL, &(struct timespec){0});
        return;
    }
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

static void read_messages(struct proxy *proxy)
{
    while (proxy->socket >= 0) {
        struct hs_relay_message message;
        ssize_t length = recv(proxy->socket, &message, sizeof(message), MSG_DONTWAIT);
        if (length < 0 && errno == EAGAIN)
            return;
        /* ECONNRESET is reported once, ahead of the messages that are still to be read. */
        if (length < 0 && errno == ECONNRESET)
            continue;
        if (length != sizeof(message)) {
            proxy->socket = -1;
        } else if (message.kind == HS_RELAY_STARTED) {
            proxy->job = message.value;
        } else if (message.kind == HS_RELAY_STOPPED) {
            stop_by(proxy, message.value);
            hs_relay_send(proxy->socket, (struct hs_relay_message){.kind = HS_RELAY_RUNNING});
        }
    }
}

/* Orphans come here too, and as pid 1 so does every process that is entered into the container. */
static void reap(struct proxy *proxy)
{
    int status = 0;
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        read_messages(proxy);
        if (WIFSTOPPED(status)) {
            if (child == proxy->job)
                stop_by(proxy, WSTOPSIG(status));
        } else if (child == proxy->supervisor) {
            proxy->has_supervisor = false;
        } else if (child == proxy->job) {
            proxy->has_status = true;
            proxy->status = status;
        }
    }
}

static void take_signal(struct proxy *proxy, const struct signalfd_siginfo *info)
{
    int signal = (int)info->ssi_signo;
    pid_t sender = (pid_t)info->ssi_pid;
    if (signal == SIGCHLD || sender == proxy->supervisor)
        return;
    if (proxy->socket >= 0)
        hs_relay_send(proxy->socket,
                      (struct hs_relay_message){HS_RELAY_SIGNAL, signal, sender, hs_monotonic_seconds()});
    else if (proxy->job && !proxy->has_status && info->ssi_code != SI_KERNEL)
        kill(proxy->job, signal);
}

int hs_proxy_run(pid_t supervisor, int signals, int socket)
{
    struct proxy proxy = {.supervisor = supervisor,
                          .socket = socket,
                          .has_supervisor = true,
                          .status = W_EXITCODE(EXIT_FAILURE, 0)};
    while (proxy.has_supervisor || (proxy.job && !proxy.has_status)) {
        struct pollfd inputs[] = {{.fd = signals, .events = POLLIN}, {.fd = proxy.socket, .events = POLLIN}};
        poll(inputs, HS_COUNT(inputs), -1);
        read_messages(&proxy);
        struct signalfd_siginfo info;
        while (read(signals, &info, sizeof(info)) == sizeof(info))
            take_signal(&proxy, &info);
        reap(&proxy);
    }
    return proxy.status;
}
