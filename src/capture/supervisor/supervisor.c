#include "capture/supervisor/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "capture/budget.h"
#include "capture/supervisor/descriptors.h"
#include "capture/supervisor/detach.h"
#include "capture/supervisor/proxy.h"
#include "capture/supervisor/state.h"
#include "target/live.h"
#include "target/live/access.h"

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NO_COMMAND = 127
};

/* What heapscope changes for itself, and the job must get as it was. */
struct inheritance {
    sigset_t mask;
    struct sigaction on_child;
};

static void supervisor_deinit(struct hs_supervisor *supervisor)
{
    hs_alloc_set_budget(0, NULL);
    hs_text_deinit(&supervisor->log.waiting);
    hs_hook_deinit(&supervisor->hook);
    hs_folder_deinit(&supervisor->folder);
    hs_close_at(&supervisor->shared.wake);
}

static struct hs_error *supervisor_init(struct hs_supervisor *supervisor,
                                        const struct hs_supervisor_options *options,
                                        struct inheritance *inheritance)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &inheritance->mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance->on_child);
    hs_fill_standard_streams();
    *supervisor =
        (struct hs_supervisor){.options = options,
                               .log.print = options->print,
                               .hook = HS_NO_HOOK,
                               .shared = {.folder = &supervisor->folder,
                                          .max_pause_seconds = hs_pause_limit(options->max_pause_seconds),
                                          .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                          .writing = PTHREAD_MUTEX_INITIALIZER}};
    if (supervisor->shared.wake < 0)
        return hs_error_errno(errno, "cannot prepare to supervise");
    HS_TRY(hs_access_check_proc());
    HS_TRY(hs_pressure_init(&supervisor->pressure, options->limit));
    return hs_folder_init(&supervisor->folder, options->folder);
}

static struct hs_error *supervise(struct hs_supervisor *supervisor)
{
    /* Each process of the job takes a few descriptors. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    /* Under `ulimit -v` a copy needs nearly all the addresses, and each of malloc's arenas would reserve 64
     * MiB. */
    if (getrlimit(RLIMIT_AS, &limit) == 0)
        setrlimit(RLIMIT_AS, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    mallopt(M_ARENA_MAX, 1);
    return hs_supervisor_loop(supervisor);
}

static void become_job(const struct hs_supervisor *supervisor, char **command, int socket,
                       const struct inheritance *inheritance)
{
    hs_relay_send(socket, (struct hs_relay_message){.kind = HS_RELAY_STARTED, .value = getpid()});
    hs_hook_export(&supervisor->hook);
    sigaction(SIGCHLD, &inheritance->on_child, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
    execvp(command[0], command);
    int errnum = errno;
    hs_log_print(&supervisor->log, "cannot run %s: %s", command[0],
                 errnum == ENOENT ? "command not found" : strerror(errnum));
    _exit(errnum == ENOENT ? EXIT_NO_COMMAND : EXIT_CANNOT_RUN);
}

/*
 * A tool that selects processes by command line must match the supervisor exactly when it matches the job
 * (relay.h). So its command line keeps the job's words and loses heapscope's.
 */
static void rename_supervisor(char **command)
{
    char *start = program_invocation_name;
    prctl(PR_SET_NAME, HS_SUPERVISOR_NAME);
    if (command[0] <= start)
        return;
    size_t length = (size_t)(command[0] - start) - 1;
    (void)snprintf(start, length + 1, "%-*s", (int)length, HS_SUPERVISOR_NAME);
}

static struct hs_error *start_and_supervise(struct hs_supervisor *supervisor, char **command,
                                            struct hs_relay *relay, const struct inheritance *inheritance)
{
    relay->job = fork();
    if (relay->job < 0)
        return hs_error_errno(errno, "cannot start %s", command[0]);
    if (relay->job == 0)
        become_job(supervisor, command, relay->socket, inheritance);
    rename_supervisor(command);
    const int kept[] = {relay->socket, relay->wake, supervisor->hook.socket};
    hs_close_descriptors(kept, HS_COUNT(kept));
    supervisor->relay = relay;
    supervisor->tree = (struct hs_job_tree){.root = relay->job, .is_root_own_child = true};
    HS_TRY(hs_relay_start(relay));
    return supervise(supervisor);
}

static void become_supervisor(struct hs_supervisor *supervisor, char **command, int socket,
                              const struct inheritance *inheritance)
{
    struct hs_relay relay = {.socket = socket, .wake = supervisor->shared.wake, .proxy = getppid()};
    struct hs_error *error = start_and_supervise(supervisor, command, &relay, inheritance);
    if (error)
        hs_log_print(&supervisor->log, "%s", error->message);
    /* Both the supervisor and the proxy clean up, since either may have been killed. */
    hs_hook_deinit(&supervisor->hook);
    hs_folder_deinit(&supervisor->folder);
    _exit(EXIT_SUCCESS);
}

struct hs_error *hs_supervise_command(const struct hs_supervisor_options *options, char **command,
                                      int *status)
{
    HS_CLEANUP(supervisor_deinit) struct hs_supervisor supervisor;
    struct inheritance inheritance;
    HS_TRY(supervisor_init(&supervisor, options, &inheritance));
    if (options->with_hook)
        HS_TRY(hs_hook_init(&supervisor.hook, supervisor.folder.path));
    sigset_t all;
    sigfillset(&all);
    HS_AUTO_CLOSE int signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    int ends[2];
    if (signals < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return hs_error_errno(errno, "cannot start %s", command[0]);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t child = fork();
    if (child < 0)
        return hs_error_errno(errno, "cannot start %s", command[0]);
    if (child == 0)
        become_supervisor(&supervisor, command, ends[1], &inheritance);
    const int kept[] = {signals, ends[0]};
    hs_close_descriptors(kept, HS_COUNT(kept));
    supervisor.hook.socket = supervisor.shared.wake = -1;
    *status = hs_proxy_run(child, signals, ends[0]);
    return NULL;
}

struct hs_error *hs_supervise_process(const struct hs_supervisor_options *options, int64_t pid,
                                      int *interrupt)
{
    HS_CLEANUP(supervisor_deinit) struct hs_supervisor supervisor;
    struct inheritance inheritance;
    HS_TRY(supervisor_init(&supervisor, options, &inheritance));
    HS_CLEANUP(hs_python_processes_deinit) struct hs_python_processes ranks = {0};
    HS_TRY(hs_discover_ranks(pid, &ranks));
    int64_t thread = 0;
    HS_TRY(hs_access_find(&pid, &thread));
    struct hs_target *target = NULL;
    HS_TRY(hs_live_open(ranks.items[0].pid, &target));
    hs_target_destroy(target);

    prctl(PR_SET_NAME, HS_WATCHER_NAME);
    supervisor.tree.root = pid;
    hs_log_print(&supervisor.log, "watching process %lld until it ends; any dumps go to %s", (long long)pid,
                 supervisor.folder.path);
    struct hs_error *error = supervise(&supervisor);
    *interrupt = supervisor.interrupt;
    return error;
}
