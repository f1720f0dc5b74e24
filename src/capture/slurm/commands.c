#include "capture/slurm/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "layout/find/child.h"

/* srun needs a moment to cancel its step. */
#define SECONDS_TO_END 2.0
/* After an interrupt, the command line ends itself in 0.4 s. */
#define SECONDS_TO_END_IN_HASTE 0.2
enum {
    MOST_AT_ONCE = 32,
    POLL_MILLISECONDS = 10,
    MOST_COMPLAINT = 400,
};

struct running {
    pid_t pid; /* 0 in a free slot */
    size_t queue;
    const char *program;
    int output, complaints;
    off_t printed;
    double heard_at, ended_at; /* the second is 0 unless it was told to end */
};

/* Inside an allocation, Slurm's variables would give the command that job's options. */
static bool is_inherited(const char *variable)
{
    static const char *const kept[] = {"SLURM_CONF", "SLURM_JWT=", "SLURM_CLUSTERS="};
    for (size_t index = 0; index < HS_COUNT(kept); index++)
        if (hs_starts_with(variable, kept[index]))
            return true;
    return !hs_starts_with(variable, "SLURM_") && !hs_starts_with(variable, "SRUN_") &&
           !hs_starts_with(variable, "SQUEUE_");
}

/* Gives an errno. In a group of its own, the command does not get the terminal's Ctrl-C. */
static int spawn(struct running *command, hs_strings *words)
{
    HS_AUTO_VEC HS_VEC(char *) environment = {0};
    for (char **variable = environ; *variable; variable++)
        if (is_inherited(*variable) && !hs_vec_push(&environment, *variable))
            return ENOMEM;
    if (!hs_vec_push(&environment, NULL) || !hs_vec_push(words, NULL))
        return ENOMEM;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, command->output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, command->complaints, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int failure = posix_spawnp(&command->pid, command->program, &actions, &attributes,
                               (char *const *)words->items, environment.items);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static void release(struct running *command)
{
    hs_close_at(&command->output);
    hs_close_at(&command->complaints);
    command->pid = 0;
}

/* A dump is large and holds secrets, so its file is on disk and has no name. */
static int open_nameless_file(void)
{
    HS_AUTO_FREE char *path = hs_format("%s/heapscope-XXXXXX", hs_spool_folder());
    int file = path ? mkostemp(path, O_CLOEXEC) : -1;
    if (file >= 0)
        unlink(path);
    return file;
}

/* Leaves the slot free if the queue is empty. */
static struct hs_error *start_next(const struct hs_command_queues *queues, size_t queue,
                                   struct running *command)
{
    HS_AUTO_VEC hs_strings words = {0};
    queues->next(queues->context, queue, &words);
    if (!words.count)
        return NULL;
    *command = (struct running){.queue = queue,
                                .program = words.items[0],
                                .complaints = hs_memory_file(),
                                .output = open_nameless_file(),
                                .heard_at = hs_monotonic_seconds()};
    if (command->output < 0 || command->complaints < 0) {
        struct hs_error *error = hs_error_errno(errno, "cannot make a file in %s", hs_spool_folder());
        release(command);
        return hs_error_remedy(error, "Set TMPDIR to a folder with room for some dumps.");
    }
    int failure = spawn(command, &words);
    if (!failure)
        return NULL;
    release(command);
    struct hs_error *error = hs_error_errno(failure, "cannot run %s", command->program);
    return failure == ENOENT ? hs_error_remedy(error, "--job needs Slurm's commands: run it on a login node.")
                             : error;
}

/* heapscope's own words on the node say more than srun's that follow them. */
static struct hs_error *complaint_of(const struct running *command, int status)
{
    HS_AUTO_TEXT struct hs_text all = {0};
    HS_AUTO_TEXT struct hs_text shown = {0};
    hs_error_destroy(hs_read_open_file(command->complaints, HS_MIB, &all));
    const char *text = hs_text_string(&all);
    const char *own = NULL;
    for (const char *found = text; (found = strstr(found, "heapscope: ")); found++)
        own = found == text || found[-1] == '\n' ? found + strlen("heapscope: ") : own;
    text = own ? own : text;
    size_t length = strcspn(text, "\n");
    hs_text_append_inert(&shown, text, length, MOST_COMPLAINT);
    if (own && hs_starts_with(text + length, "\n  ")) {
        const char *remedy = hs_skip_blanks(text + length);
        hs_text_append(&shown, ". ");
        hs_text_append_inert(&shown, remedy, strcspn(remedy, "\n"), MOST_COMPLAINT);
    }
    if (shown.count)
        return hs_error_new(HS_ERROR_UNSUPPORTED, "%s", hs_text_string(&shown));
    return hs_error_new(HS_ERROR_UNSUPPORTED, "%s ended with %s %d", command->program,
                        WIFSIGNALED(status) ? "signal" : "status",
                        WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
}

static void tell_to_end(struct running *command, double grace_seconds)
{
    double now = hs_monotonic_seconds();
    if (!command->ended_at) {
        command->ended_at = now;
        kill(command->pid, SIGTERM);
    } else if (now > command->ended_at + grace_seconds) {
        kill(-command->pid, SIGKILL);
    }
}

static void end_if_silent(struct running *command, double most_seconds)
{
    struct stat file;
    if (fstat(command->output, &file) == 0 && file.st_size > command->printed) {
        command->printed = file.st_size;
        command->heard_at = hs_monotonic_seconds();
    }
    if (command->ended_at || hs_monotonic_seconds() > command->heard_at + most_seconds)
        tell_to_end(command, SECONDS_TO_END);
}

static struct hs_error *attend(const struct hs_command_queues *queues, struct running *command)
{
    int status = 0;
    if (waitpid(command->pid, &status, WNOHANG) == 0) {
        end_if_silent(command, queues->most_silent_seconds);
        return NULL;
    }
    struct hs_error *failure = NULL;
    if (command->ended_at)
        failure = hs_error_new(HS_ERROR_SYSTEM, "%s gave no answer for %s", command->program,
                               hs_duration_label(queues->most_silent_seconds).text);
    else if (status)
        failure = complaint_of(command, status);
    struct hs_error *error = queues->finish(queues->context, command->queue, command->output, failure);
    hs_error_destroy(failure);
    release(command);
    return error ? error : start_next(queues, command->queue, command);
}

static void end_all(struct running *slots)
{
    for (bool is_any_left = true; is_any_left; poll(NULL, 0, POLL_MILLISECONDS)) {
        is_any_left = false;
        for (struct running *command = slots; command < slots + MOST_AT_ONCE; command++) {
            if (command->pid && waitpid(command->pid, NULL, WNOHANG) != 0)
                release(command);
            if (command->pid)
                tell_to_end(command, SECONDS_TO_END_IN_HASTE);
            is_any_left |= command->pid != 0;
        }
    }
}

static struct hs_error *run_queues(const struct hs_command_queues *queues, struct running *slots)
{
    size_t started = 0;
    for (bool is_any_running = true; is_any_running; poll(NULL, 0, POLL_MILLISECONDS)) {
        HS_TRY(hs_progress_tick(queues->progress, queues->stage));
        is_any_running = false;
        for (struct running *command = slots; command < slots + MOST_AT_ONCE; command++) {
            if (command->pid)
                HS_TRY(attend(queues, command));
            while (!command->pid && started < queues->count)
                HS_TRY(start_next(queues, started++, command));
            is_any_running |= command->pid != 0;
        }
    }
    return NULL;
}

struct hs_error *hs_command_queues_run(const struct hs_command_queues *queues)
{
    struct running slots[MOST_AT_ONCE] = {0};
    struct hs_error *error = run_queues(queues, slots);
    end_all(slots);
    return error;
}
