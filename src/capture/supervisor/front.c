#include "capture/supervisor/front.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "capture/supervisor/relay.h"

struct front {
    pid_t supervisor, job;
    int socket; /* -1 once the supervisor has hung up */
    bool has_supervisor, has_status;
    int status;
};

/*
 * The signal is made pending first, and only then is the socket checked for later news. So the SIGCONT that
 * follows such news cannot come too early to undo the stop.
 */
static void stop_by(const struct front *front, int signal)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    kill(getpid(), signal);
    if (poll(&(struct pollfd){.fd = front->socket, .events = POLLIN}, 1, 0) > 0) {
        sigtimedwait(&only, NULL, &(struct timespec){0});
        return;
    }
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

static void read_messages(struct front *front)
{
    while (front->socket >= 0) {
        struct hs_relay_message message;
        ssize_t length = recv(front->socket, &message, sizeof(message), MSG_DONTWAIT);
        if (length < 0 && errno == EAGAIN)
            return;
        /* A reset is told once, ahead of the messages that are still to be read. */
        if (length < 0 && errno == ECONNRESET)
            continue;
        if (length != sizeof(message))
            front->socket = -1;
        else if (message.kind == HS_RELAY_STARTED)
            front->job = message.value;
        else if (message.kind == HS_RELAY_STOPPED)
            stop_by(front, message.value);
    }
}

/* Orphans come here too, and as pid 1 so does every process that is entered into the container. */
static void reap(struct front *front)
{
    int status = 0;
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        read_messages(front);
        if (WIFSTOPPED(status)) {
            if (child == front->job)
                stop_by(front, WSTOPSIG(status));
        } else if (child == front->supervisor) {
            front->has_supervisor = false;
        } else if (child == front->job) {
            front->has_status = true;
            front->status = status;
        }
    }
}

static void take_signal(struct front *front, const struct signalfd_siginfo *info)
{
    int signal = (int)info->ssi_signo;
    pid_t sender = (pid_t)info->ssi_pid;
    if (signal == SIGCHLD || sender == front->supervisor)
        return;
    if (front->socket >= 0)
        hs_relay_send(front->socket, (struct hs_relay_message){HS_RELAY_SIGNAL, signal, sender});
    else if (front->job && !front->has_status && info->ssi_code != SI_KERNEL)
        kill(front->job, signal);
}

int hs_front_run(pid_t supervisor, int signals, int socket)
{
    struct front front = {.supervisor = supervisor,
                          .socket = socket,
                          .has_supervisor = true,
                          .status = W_EXITCODE(EXIT_FAILURE, 0)};
    while (front.has_supervisor || (front.job && !front.has_status)) {
        struct pollfd inputs[] = {{.fd = signals, .events = POLLIN}, {.fd = front.socket, .events = POLLIN}};
        poll(inputs, HS_COUNT(inputs), -1);
        read_messages(&front);
        struct signalfd_siginfo info;
        while (read(signals, &info, sizeof(info)) == sizeof(info))
            take_signal(&front, &info);
        reap(&front);
    }
    return front.status;
}
