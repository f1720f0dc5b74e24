#include "capture/snapshot/pause.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/supervisor/detach.h"
#include "target/live/access.h"

/* How long to wait for a tracer to leave: another heapscope will; a sampler such as py-spy may. */
#define PATIENCE_WITH_GUARD 60.0
#define PATIENCE_WITH_STRANGER 0.3

enum {
    WAIT_MICROSECONDS = 5000,
    /* A refusal with no tracer in sight may be that of a tracer which has just left. */
    MOST_UNEXPLAINED_REFUSALS = 4,
};

struct hs_error *hs_pause_exited(int64_t pid)
{
    return hs_error_remedy(
        hs_error_new(HS_ERROR_NOT_FOUND, "process %" PRId64 " exited while heapscope was reading it", pid),
        "To catch a job as it dies, start it with `heapscope run -- COMMAND`.");
}

static struct hs_error *start_guard(struct hs_pause *pause, bool as_process)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return hs_error_errno(errno, "cannot prepare the pause");
    pause->socket = ends[0];
    pause->orders.socket = ends[1];
    pid_t child = as_process ? fork() : -1;
    if (child == 0) {
        close(ends[0]);
        hs_guard_run_process(&pause->orders);
    }
    pause->process = HS_MAX(child, 0);
    if (child > 0) {
        close(ends[1]);
        return NULL;
    }
    int errnum = pthread_create(&pause->thread, NULL, hs_guard_run_thread, &pause->orders);
    if (!errnum)
        return NULL;
    close(ends[0]);
    close(ends[1]);
    return hs_error_errno(errnum, "cannot start a thread for the pause");
}

static bool receive(const struct hs_pause *pause, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t length = TEMP_FAILURE_RETRY(recv(pause->socket, (char *)out + done, size - done, 0));
        if (length <= 0)
            return false;
        done += (size_t)length;
    }
    return true;
}

/* A guard that ended without a word was cut short. */
static struct hs_guard_message next_message(const struct hs_pause *pause)
{
    struct hs_guard_message message;
    return receive(pause, &message, sizeof(message)) ? message
                                                     : (struct hs_guard_message){.result = HS_HOLD_DISTURBED};
}

static void finish_guard(struct hs_pause *pause, struct hs_guard_message *message)
{
    close(pause->socket);
    if (!pause->process) {
        pthread_join(pause->thread, NULL);
        close(pause->orders.socket);
        return;
    }
    /* It has let go already, unless it was stopped. */
    if (message->ended > 0)
        kill(pause->process, SIGKILL);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pause->process, &status, 0));
    if (message->ended <= 0 && WIFSIGNALED(status) && hs_monotonic_seconds() > pause->deadline)
        message->result = HS_HOLD_TOO_LONG;
}

static struct hs_error *explain(struct hs_pause *pause, const struct hs_guard_message *message)
{
    int64_t pid = pause->orders.pid;
    if (message->result == HS_HOLD_OK)
        return NULL;
    if (message->result == HS_HOLD_EXITED || !hs_proc_living_thread(pid))
        return hs_pause_exited(pid);
    if (message->result == HS_HOLD_REFUSED)
        return hs_access_explain(pid, message->refused_thread, message->errnum);
    if (message->result == HS_HOLD_TOO_LONG)
        return hs_error_remedy(
            hs_error_new(HS_ERROR_SYSTEM,
                         "the pause reached its limit of %g s before the copy was whole, so process %" PRId64
                         " was resumed",
                         pause->orders.most_seconds, pid),
            "The job is unharmed. If it can bear a longer pause, allow one with --max-pause.");
    pause->may_retry = true;
    return hs_error_remedy(
        hs_error_new(HS_ERROR_SYSTEM, "the pause of process %" PRId64 " was cut short", pid),
        "The job is unharmed. Try again.");
}

static bool receive_threads(struct hs_pause *pause, size_t count)
{
    pause->threads.count = 0;
    if (!hs_vec_reserve(&pause->threads, count) ||
        !receive(pause, pause->threads.items, count * sizeof(struct hs_thread)))
        return false;
    pause->threads.count = count;
    return true;
}

static struct hs_error *try_once(struct hs_pause *pause, bool as_process, struct hs_guard_message *message)
{
    pause->deadline = hs_monotonic_seconds() + pause->orders.most_seconds;
    HS_TRY(start_guard(pause, as_process));
    *message = next_message(pause);
    if (!message->result && !receive_threads(pause, message->thread_count))
        message->result = HS_HOLD_DISTURBED;
    if (message->result)
        finish_guard(pause, message);
    else
        pause->deadline = message->started + pause->orders.most_seconds;
    return NULL;
}

/* How long to wait for whoever traces `thread`; 0 if nobody does. */
static double patience_with_tracer(int64_t thread)
{
    struct hs_proc_status status;
    if (!hs_proc_status(thread, &status) || status.tracer <= 0 || !hs_proc_status(status.tracer, &status))
        return 0;
    bool will_leave =
        strcmp(status.name, HS_GUARD_NAME) == 0 || hs_request_detach(status.process, status.name);
    return will_leave ? PATIENCE_WITH_GUARD : PATIENCE_WITH_STRANGER;
}

struct hs_error *hs_pause_begin(struct hs_pause *pause)
{
    if (pause->await)
        HS_TRY(pause->await(pause->await_context));
    double start = hs_monotonic_seconds();
    struct hs_guard_message message = {0};
    pause->may_retry = false;
    for (int unexplained = 0; unexplained <= MOST_UNEXPLAINED_REFUSALS;) {
        /* Under Yama, a child of heapscope may not trace heapscope's other descendants; heapscope itself may.
         */
        HS_TRY(try_once(pause, unexplained < MOST_UNEXPLAINED_REFUSALS, &message));
        if (message.result != HS_HOLD_REFUSED || message.errnum != EPERM)
            break;
        double patience = patience_with_tracer(message.refused_thread);
        unexplained = patience > 0 ? 0 : unexplained + 1;
        while (patience > 0) {
            if (hs_monotonic_seconds() - start > patience)
                return explain(pause, &message);
            HS_TRY(hs_progress_tick(pause->progress, "waiting for another tracer"));
            usleep(WAIT_MICROSECONDS);
            patience = patience_with_tracer(message.refused_thread);
        }
    }
    return explain(pause, &message);
}

struct hs_error *hs_pause_end(struct hs_pause *pause)
{
    send(pause->socket, "", 1, MSG_NOSIGNAL);
    struct hs_guard_message message = next_message(pause);
    finish_guard(pause, &message);
    pause->seconds = message.ended - message.started;
    return explain(pause, &message);
}

void hs_pause_deinit(struct hs_pause *pause)
{
    hs_vec_deinit(&pause->threads);
}
