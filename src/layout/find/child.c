#include "layout/find/child.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/units.h"

enum {
    EXIT_CANNOT_DROP = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_INSTALLED = 127,
    NO_GROUP = 65534,
    NICENESS = 5,
    POLL_MILLISECONDS = 10,
    MOST_SECONDS = 1800,
    MOST_COMPLAINT = 300,
    STREAM_COUNT = 3,
    FILES_WITHOUT_CLOSE_RANGE = 4096,
};
#define MOST_OUTPUT (256 * HS_MIB)
#define MOST_ADDRESS_SPACE (8 * HS_GIB)

int hs_memory_file(void)
{
    /* glibc has had a wrapper only since 2.27. */
    HS_AUTO_CLOSE int file = (int)syscall(SYS_memfd_create, "heapscope", MFD_CLOEXEC);
    return file < 0 ? -1 : fcntl(file, F_DUPFD_CLOEXEC, STREAM_COUNT);
}

struct hs_error *hs_read_open_file(int file, size_t most, struct hs_text *text)
{
    HS_AUTO_FREE char *path = hs_format("/proc/self/fd/%d", file);
    return path ? hs_file_read(path, most, text) : hs_error_no_memory();
}

static void volunteer_for_oom_killer(void)
{
    HS_AUTO_CLOSE int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    ssize_t written = write(score, "1000", strlen("1000"));
    (void)written; /* it is only a preference */
}

/* A host such as gdb may hold files, the target's memory among them, that are not marked to close. */
static void keep_only(const int *files, size_t count)
{
#if defined(SYS_close_range) && defined(CLOSE_RANGE_CLOEXEC)
    if (syscall(SYS_close_range, STREAM_COUNT, ~0U, CLOSE_RANGE_CLOEXEC) != 0)
#endif
        for (int file = STREAM_COUNT; file < FILES_WITHOUT_CLOSE_RANGE; file++)
            fcntl(file, F_SETFD, FD_CLOEXEC);
    for (size_t i = 0; i < count; i++)
        fcntl(files[i], F_SETFD, 0);
}

/* This runs between fork and exec, so it must not allocate. */
__attribute__((noreturn)) static void become(const struct hs_child_request *request, const int *streams,
                                             gid_t group, char *const *environment)
{
    setsid();
    for (int i = 0; i < STREAM_COUNT; i++)
        dup2(streams[i], i);
    keep_only(request->files, request->file_count);
    volunteer_for_oom_killer();
    setpriority(PRIO_PROCESS, 0, HS_MAX(NICENESS, getpriority(PRIO_PROCESS, 0)));
    setrlimit(RLIMIT_AS, &(struct rlimit){MOST_ADDRESS_SPACE, MOST_ADDRESS_SPACE});
    uid_t user = request->user;
    if (user &&
        (setgroups(0, NULL) != 0 || setresgid(group, group, group) != 0 || setresuid(user, user, user) != 0 ||
         prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || chdir("/") != 0))
        _exit(EXIT_CANNOT_DROP);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execvpe(request->arguments[0], (char *const *)request->arguments, environment);
    /* A folder in PATH that the user may not search gives EACCES. */
    _exit(errno == ENOENT || (errno == EACCES && !strchr(request->arguments[0], '/')) ? EXIT_NOT_INSTALLED
                                                                                      : EXIT_CANNOT_RUN);
}

static struct hs_error *await(const struct hs_child_request *request, pid_t pid, int *status)
{
    double deadline = hs_monotonic_seconds() + MOST_SECONDS;
    for (pid_t ended; (ended = waitpid(pid, status, WNOHANG)) != pid; poll(NULL, 0, POLL_MILLISECONDS)) {
        if (ended < 0 && errno != EINTR)
            return hs_error_errno(errno, "cannot wait for %s", request->arguments[0]);
        struct hs_error *error = hs_progress_tick(request->progress, request->stage);
        if (!error && hs_monotonic_seconds() > deadline)
            error = hs_error_new(HS_ERROR_SYSTEM, "%s did not finish in %s", request->arguments[0],
                                 hs_duration_label(MOST_SECONDS).text);
        if (error) {
            kill(pid, SIGKILL);
            kill(-pid, SIGKILL);
            TEMP_FAILURE_RETRY(waitpid(pid, status, 0));
            return error;
        }
    }
    return NULL;
}

/* A compiler's first error, or else the last line, which is where Python puts its exception. */
static void append_complaint(struct hs_text *complaint, int file)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_error_destroy(hs_read_open_file(file, MOST_OUTPUT, &text));
    while (text.count && text.items[text.count - 1] == '\n')
        hs_text_truncate(&text, text.count - 1);
    const char *all = hs_text_string(&text);
    const char *line = strstr(all, "error: ");
    if (!line)
        line = strrchr(all, '\n') ? strrchr(all, '\n') + 1 : all;
    hs_text_append(complaint, *line ? ": " : "");
    hs_text_append_inert(complaint, line, strcspn(line, "\n"), MOST_COMPLAINT);
}

static struct hs_error *failure(const struct hs_child_request *request, int status, int complaints)
{
    const char *program = request->arguments[0];
    if (WIFSIGNALED(status))
        return hs_error_new(HS_ERROR_SYSTEM, "%s was ended by signal %d", program, WTERMSIG(status));
    if (WEXITSTATUS(status) == EXIT_NOT_INSTALLED)
        return hs_error_new(HS_ERROR_NOT_FOUND, "cannot find the program %s", program);
    if (WEXITSTATUS(status) == EXIT_CANNOT_RUN)
        return hs_error_new(HS_ERROR_PERMISSION, "cannot run %s", program);
    if (WEXITSTATUS(status) == EXIT_CANNOT_DROP)
        return hs_error_new(HS_ERROR_PERMISSION, "cannot become user %u to run %s", request->user, program);
    HS_AUTO_TEXT struct hs_text complaint = {0};
    append_complaint(&complaint, complaints);
    return hs_error_new(HS_ERROR_UNSUPPORTED, "%s failed%s", program, hs_text_string(&complaint));
}

static gid_t group_of(uid_t user)
{
    const struct passwd *entry = user ? getpwuid(user) : NULL;
    return entry && entry->pw_gid ? entry->pw_gid : NO_GROUP;
}

struct hs_error *hs_child_run(const struct hs_child_request *request, struct hs_text *output)
{
    HS_AUTO_CLOSE int input = hs_memory_file();
    HS_AUTO_CLOSE int printed = hs_memory_file();
    HS_AUTO_CLOSE int complaints = hs_memory_file();
    if (input < 0 || printed < 0 || complaints < 0)
        return hs_error_errno(errno, "cannot run %s", request->arguments[0]);
    HS_TRY(hs_file_write_all(input, request->input, strlen(request->input), "a probe"));
    lseek(input, 0, SEEK_SET);

    HS_AUTO_FREE char *path = hs_format("PATH=%s", getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin");
    char *const bare_environment[] = {path, NULL};
    gid_t group = group_of(request->user);
    pid_t pid = fork();
    if (pid < 0)
        return hs_error_errno(errno, "cannot run %s", request->arguments[0]);
    if (pid == 0)
        become(request, (const int[]){input, printed, complaints}, group,
               request->user ? bare_environment : environ);
    int status = 0;
    HS_TRY(await(request, pid, &status));
    return status ? failure(request, status, complaints) : hs_read_open_file(printed, MOST_OUTPUT, output);
}
