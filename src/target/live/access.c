#include "target/live/access.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

#define YAMA_SETTING "/proc/sys/kernel/yama/ptrace_scope"
#define CONTAINER_REMEDY                                                                               \
    "Docker: start the container with --cap-add SYS_PTRACE, or use `docker exec --privileged -u 0`.\n" \
    "Kubernetes: add SYS_PTRACE to securityContext.capabilities.add, or use "                          \
    "`kubectl debug -it POD --target CONTAINER --profile general --image IMAGE`."
#define ROOT_REMEDY "Shell: run the same command under `sudo env \"PATH=$PATH\"`.\n" CONTAINER_REMEDY

enum {
    YAMA_DESCENDANTS_ONLY = 1,
    YAMA_CAPABILITY_ONLY = 2,
    YAMA_NOBODY = 3,
    MOST_SETTING_BYTES = 64,
    MOST_NAME_CHARACTERS = 64,
};

static struct hs_error *no_such_process(int64_t pid)
{
    if (pid > 0 && pid <= INT32_MAX && kill((pid_t)pid, 0) != 0 && errno == EPERM)
        return hs_error_remedy(hs_error_new(HS_ERROR_PERMISSION,
                                            "process %" PRId64 " belongs to another user, and /proc hides it",
                                            pid),
                               ROOT_REMEDY);
    return hs_error_remedy(hs_error_new(HS_ERROR_NOT_FOUND, "no such process: %" PRId64, pid),
                           "`heapscope ps` lists the Python processes here. A process has one pid inside its "
                           "container and another outside; use the one that is seen where heapscope runs.");
}

struct hs_error *hs_access_check_proc(void)
{
    char link[MOST_SETTING_BYTES];
    const char *next = link;
    ssize_t length = readlink("/proc/self", link, sizeof(link));
    uint64_t self = 0;
    if (length > 0 && hs_proc_take_number(&next, link + length, 10, &self) && self == (uint64_t)getpid())
        return NULL;
    return hs_error_remedy(
        hs_error_new(HS_ERROR_UNSUPPORTED, "/proc is missing, or is that of another pid namespace"),
        "Mount it with `mount -t proc proc /proc`; give unshare --mount-proc, or nsenter --mount.");
}

struct hs_error *hs_access_find(int64_t *pid, int64_t *thread)
{
    HS_TRY(hs_access_check_proc());
    struct hs_proc_status status;
    if (!hs_proc_status(*pid, &status) || status.process <= 0)
        return no_such_process(*pid);
    *pid = status.process;
    *thread = hs_proc_living_thread(*pid);
    if (*thread)
        return NULL;
    struct hs_proc_stat stat;
    if (!hs_proc_stat(*pid, &stat))
        return no_such_process(*pid);
    if (stat.is_kernel_thread)
        return hs_error_remedy(
            hs_error_new(HS_ERROR_UNSUPPORTED, "process %" PRId64 " is a kernel thread, not Python", *pid),
            "`heapscope ps` lists the Python processes here.");
    return hs_error_remedy(
        hs_error_new(HS_ERROR_NOT_FOUND,
                     "process %" PRId64 " is a zombie: it has exited, and its memory is gone", *pid),
        "To catch a job as it dies, start it with `heapscope run -- COMMAND`.");
}

static struct hs_error *already_traced(const struct hs_proc_status *target)
{
    struct hs_proc_status tracer;
    bool known = hs_proc_status(target->tracer, &tracer);
    HS_AUTO_TEXT struct hs_text name = {0};
    hs_text_append_inert(&name, tracer.name, strlen(tracer.name), MOST_NAME_CHARACTERS);
    return hs_error_remedy(
        hs_error_new(HS_ERROR_PERMISSION, "process %" PRId64 " is already traced by %s (pid %" PRId64 ")",
                     target->process, known ? hs_text_string(&name) : "another process",
                     known ? tracer.process : target->tracer),
        "A process can have only one tracer. Detach that one or let it finish, then try again. "
        "Inside gdb, `source heapscope.py` and use `heapscope report`.");
}

static struct hs_error *denied(const struct hs_access_facts *facts, const char *cause, const char *remedy)
{
    return hs_error_remedy(hs_error_new(HS_ERROR_PERMISSION,
                                        "no permission to inspect process %" PRId64 ": %s",
                                        facts->target.process, cause),
                           "%s", remedy);
}

/* The kernel's checks that CAP_SYS_PTRACE overrides, in its order. */
static struct hs_error *judge_unprivileged(const struct hs_access_facts *facts)
{
    const struct hs_proc_status *own = &facts->own;
    const struct hs_proc_status *target = &facts->target;
    if (own->user_id != target->user_id || own->user_id != target->effective_user_id) {
        HS_AUTO_TEXT struct hs_text cause = {0};
        hs_text_printf(&cause,
                       "it belongs to another user (uid %" PRId64 "), and heapscope (uid %" PRId64
                       ") lacks CAP_SYS_PTRACE",
                       own->user_id != target->user_id ? target->user_id : target->effective_user_id,
                       own->user_id);
        return denied(facts, hs_text_string(&cause),
                      "Run heapscope as that user, or with the capability.\n" ROOT_REMEDY);
    }
    if (own->group_id != target->group_id)
        return denied(facts, "it runs under another group, and heapscope lacks CAP_SYS_PTRACE",
                      "Run heapscope under that group with `sg`, or with the capability.\n" ROOT_REMEDY);
    if (!facts->is_dumpable)
        return denied(facts,
                      "it is not dumpable (it changed user, is setuid, or called prctl), and heapscope lacks "
                      "CAP_SYS_PTRACE",
                      ROOT_REMEDY);
    if (target->permitted_capabilities & ~own->capabilities)
        return denied(facts, "it has capabilities that heapscope has not, and heapscope lacks CAP_SYS_PTRACE",
                      ROOT_REMEDY);
    if (facts->yama_scope == YAMA_DESCENDANTS_ONLY)
        return denied(facts, "Yama (kernel.yama.ptrace_scope = 1) lets only a process's ancestors trace it",
                      "Start the job with `heapscope run -- COMMAND`, or allow tracing on this machine with "
                      "`sudo sysctl kernel.yama.ptrace_scope=0`.\n" ROOT_REMEDY);
    if (facts->yama_scope == YAMA_CAPABILITY_ONLY)
        return denied(facts, "Yama (kernel.yama.ptrace_scope = 2) asks for CAP_SYS_PTRACE", ROOT_REMEDY);
    return NULL;
}

struct hs_error *hs_access_judge(const struct hs_access_facts *facts)
{
    if (facts->ptrace_is_filtered)
        return denied(
            facts, "a seccomp filter forbids heapscope to call ptrace",
            "Shell: run heapscope outside the sandbox; under systemd, add @debug to SystemCallFilter.\n"
            "Docker: start the container with --cap-add SYS_PTRACE, or --security-opt seccomp=unconfined.\n"
            "Kubernetes: add SYS_PTRACE to securityContext.capabilities.add, or set "
            "securityContext.seccompProfile.type to Unconfined.");
    if (facts->yama_scope >= YAMA_NOBODY)
        return denied(
            facts, "Yama (kernel.yama.ptrace_scope = 3) forbids all tracing",
            "Only a reboot with a lower setting lifts this. A core file still works: `heapscope core FILE`.");
    if (!(facts->own.capabilities >> CAP_SYS_PTRACE & 1))
        HS_TRY(judge_unprivileged(facts));
    if (facts->target.tracer > 0)
        return already_traced(&facts->target);
    if (facts->in_other_user_namespace)
        return denied(facts, "it is in another user namespace, where heapscope lacks CAP_SYS_PTRACE",
                      "Run heapscope in the job's own container, or as root on the host.");
    return denied(
        facts,
        "a security module (AppArmor, SELinux, Landlock) forbids it, or it is traced from outside this "
        "container",
        "Shell: look for the denial in `dmesg` or the audit log.\n"
        "Docker: start the container with --cap-add SYS_PTRACE --security-opt apparmor=unconfined.\n"
        "Kubernetes: set securityContext.appArmorProfile.type to Unconfined.");
}

static int64_t yama_scope(void)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_error_destroy(hs_file_read(YAMA_SETTING, MOST_SETTING_BYTES, &text));
    return strtol(hs_text_string(&text), NULL, 10);
}

/* The kernel hands the /proc files of a process that is not dumpable to root. */
static bool is_dumpable(int64_t thread, const struct hs_proc_status *status)
{
    HS_AUTO_CLOSE int file = hs_proc_open(thread, "mem", O_PATH);
    struct stat owner;
    return file < 0 || fstat(file, &owner) != 0 || owner.st_uid == status->effective_user_id;
}

/* The links in ns/ need permission to trace, but a different uid_map shows another user namespace too. */
static bool in_other_user_namespace(int64_t thread)
{
    HS_AUTO_TEXT struct hs_text own = {0};
    HS_AUTO_TEXT struct hs_text other = {0};
    return hs_proc_read(getpid(), "uid_map", &own) && hs_proc_read(thread, "uid_map", &other) &&
           strcmp(hs_text_string(&own), hs_text_string(&other)) != 0;
}

struct hs_error *hs_access_explain(int64_t pid, int64_t thread, int errnum)
{
    int64_t living = 0;
    HS_TRY(hs_access_find(&pid, &living));
    if (errnum != EPERM && errnum != EACCES && errnum != ENOSYS)
        return hs_error_errno(errnum, "cannot inspect process %" PRId64, pid);
    struct hs_access_facts facts = {.yama_scope = yama_scope()};
    hs_proc_status(getpid(), &facts.own);
    if (!hs_proc_status(thread, &facts.target))
        hs_proc_status(living, &facts.target);
    facts.is_dumpable = is_dumpable(living, &facts.target);
    facts.in_other_user_namespace = in_other_user_namespace(living);
    /* No process has pid 0, so any answer but ESRCH comes from a seccomp filter. */
    facts.ptrace_is_filtered = ptrace(PTRACE_SEIZE, 0, NULL, NULL) != 0 && errno != ESRCH;
    return hs_access_judge(&facts);
}
