#include "capture/discover.h"

#include <inttypes.h>
#include <string.h>

#include "base/units.h"
#include "target/live.h"
#include "target/live/access.h"
#include "target/modules.h"

enum {
    MOST_COMMAND_CHARACTERS = 400,
    MOST_CHOICE_CHARACTERS = 80,
    /* A launcher's own name is among the first words: python -u -m torch.distributed.run */
    LAUNCHER_WORDS = 5,
    MOST_ANCESTORS = 64,
};

void hs_python_processes_deinit(struct hs_python_processes *processes)
{
    hs_vec_deinit(processes);
    hs_arena_deinit(&processes->arena);
}

const char *hs_process_role_name(enum hs_process_role role)
{
    static const char *const names[] = {
        [HS_PROCESS_MAIN] = "main", [HS_PROCESS_WORKER] = "worker", [HS_PROCESS_LAUNCHER] = "launcher"};
    return names[role];
}

static bool has_python_name(const char *command)
{
    HS_AUTO_TEXT struct hs_text program = {0};
    hs_text_append_bytes(&program, command, strcspn(command, " "));
    const char *name = hs_base_name(hs_text_string(&program));
    return strcmp(name, "python") == 0 || hs_starts_with(name, "python3");
}

/* Whether the process is Python. Its symbols decide, so a renamed or embedded interpreter counts. */
static bool recognise(struct hs_python_process *process, const char *command)
{
    struct hs_target *target = NULL;
    struct hs_error *error = hs_live_open(process->pid, &target);
    if (error) {
        bool forbidden = error->kind == HS_ERROR_PERMISSION;
        hs_error_destroy(error);
        return forbidden && has_python_name(command);
    }
    process->is_readable = true;
    process->has_torch = hs_module_named(target, "libc10.so");
    process->rank = target->process.rank;
    bool is_python = hs_target_symbol(target, "PyType_Type", NULL);
    hs_target_destroy(target);
    return is_python;
}

static bool is_known_launcher(const char *command)
{
    static const char *const names[] = {
        "torchrun",
        "torch.distributed.run",
        "torch.distributed.launch",
        "accelerate",
        "accelerate-launch",
        "accelerate.commands.launch",
        "deepspeed",
        "deepspeed.launcher.launch",
        "deepspeed.launcher.runner",
        "horovodrun",
        "poetry",
        "pdm",
        "hatch",
        "pipenv",
        "conda",
    };
    HS_AUTO_FREE char *words = hs_strdup(command);
    char *rest = words;
    for (int count = 0; rest && count < LAUNCHER_WORDS; count++) {
        const char *word = hs_base_name(strsep(&rest, " "));
        for (size_t index = 0; index < HS_COUNT(names); index++)
            if (strcmp(word, names[index]) == 0)
                return true;
        if (hs_ends_with(word, ".py"))
            break;
    }
    return false;
}

static void add_if_python(struct hs_python_processes *processes, int64_t pid)
{
    int64_t thread = hs_proc_living_thread(pid);
    struct hs_proc_status status;
    HS_AUTO_TEXT struct hs_text command = {0};
    if (!thread || !hs_proc_status(thread, &status) || !hs_proc_command(thread, &command))
        return;
    struct hs_python_process process = {
        .pid = pid,
        .parent = status.parent,
        .inner_pid = status.inner_pid,
        .user_id = status.user_id,
        .rank = HS_UNKNOWN,
        .rss = status.rss,
    };
    if (!recognise(&process, hs_text_string(&command)))
        return;
    process.command =
        hs_arena_inert(&processes->arena, hs_text_string(&command), command.count, MOST_COMMAND_CHARACTERS);
    hs_vec_push(processes, process);
}

static struct hs_python_process *find(struct hs_python_processes *processes, int64_t pid)
{
    hs_vec_each (process, processes)
        if (process->pid == pid)
            return process;
    return NULL;
}

/* The nearest Python above `process`: a shell may stand between them. */
static struct hs_python_process *python_above(struct hs_python_processes *processes,
                                              const struct hs_python_process *process)
{
    enum {
        MOST_STEPS = 16
    };
    struct hs_proc_stat stat = {.parent = process->parent};
    for (int step = 0; step < MOST_STEPS && stat.parent > 0; step++) {
        struct hs_python_process *above = find(processes, stat.parent);
        if (above || !hs_proc_stat(stat.parent, &stat))
            return above;
    }
    return NULL;
}

static bool is_worker(const struct hs_python_process *process, const struct hs_python_process *above)
{
    static const char *const helpers[] = {"multiprocessing.resource_tracker", "multiprocessing.forkserver",
                                          "compile_worker", "loky.backend"};
    /* A fork server's children have its command, and setproctitle wipes a process's environment. */
    struct hs_proc_stat stat;
    bool is_helper = above && above->pid == process->parent &&
                     (above->rank == process->rank || process->rank == HS_UNKNOWN) &&
                     (strstr(process->command, "--multiprocessing-fork") ||
                      (hs_proc_stat(process->pid, &stat) && stat.is_fork));
    for (size_t index = 0; index < HS_COUNT(helpers); index++)
        is_helper |= strstr(process->command, helpers[index]) != NULL;
    return is_helper && !hs_proc_is_in_process_group(process->pid);
}

/* Lightning's rank 0 starts the other ranks itself, with its own script; a launcher runs something else. */
static bool launches(const struct hs_python_process *above, const struct hs_python_process *process)
{
    return is_known_launcher(above->command) ||
           (hs_proc_is_in_process_group(process->pid) &&
            (above->rank == HS_UNKNOWN || process->rank == HS_UNKNOWN) &&
            !hs_proc_is_in_process_group(above->pid)) ||
           (process->rank != HS_UNKNOWN && above->rank == HS_UNKNOWN && above->is_readable &&
            !above->has_torch);
}

void hs_discover_assign_roles(struct hs_python_processes *processes)
{
    hs_vec_each (process, processes) {
        struct hs_python_process *above = python_above(processes, process);
        if (is_worker(process, above)) {
            process->role = HS_PROCESS_WORKER;
            continue;
        }
        if (above && strstr(above->command, "multiprocessing.forkserver") && above->role == HS_PROCESS_WORKER)
            above = python_above(processes, above);
        if (above && launches(above, process))
            above->role = HS_PROCESS_LAUNCHER;
    }
}

/* `pid` 0 is the parent of every process that has none in this pid namespace. */
static struct hs_error *discover_below(int64_t pid, struct hs_python_processes *processes)
{
    uint64_t failures = hs_alloc_failures();
    HS_AUTO_VEC hs_pids pids = {0};
    hs_proc_descendants(pid, &pids);
    hs_vec_each (each, &pids)
        add_if_python(processes, *each);
    hs_discover_assign_roles(processes);
    return failures == hs_alloc_failures() ? NULL : hs_error_no_memory();
}

struct hs_error *hs_discover_all(struct hs_python_processes *processes)
{
    return discover_below(0, processes);
}

/* A process may have wiped its environment, and a daemon has left Slurm's tree, so either sign will do. */
static bool is_in_slurm_job(int64_t pid, const char *job)
{
    HS_AUTO_FREE char *step = hs_format("slurmstepd: [%s.", job);
    HS_AUTO_TEXT struct hs_text text = {0};
    struct hs_proc_stat stat = {.parent = pid};
    for (int depth = 0; step && depth < MOST_ANCESTORS && stat.parent > 0; depth++) {
        hs_text_truncate(&text, 0);
        if (hs_proc_command(stat.parent, &text) && hs_starts_with(hs_text_string(&text), "slurmstepd: ["))
            return hs_starts_with(hs_text_string(&text), step);
        if (!hs_proc_stat(stat.parent, &stat))
            break;
    }
    hs_text_truncate(&text, 0);
    const char *own = hs_proc_read(pid, "environ", &text)
                          ? hs_environ_value(hs_text_string(&text), text.count, "SLURM_JOB_ID")
                          : NULL;
    return own && strcmp(own, job) == 0;
}

struct hs_error *hs_discover_slurm_job(const char *job, struct hs_python_processes *processes)
{
    HS_TRY(hs_discover_all(processes));
    size_t kept = 0;
    hs_vec_each (process, processes)
        if (is_in_slurm_job(process->pid, job))
            processes->items[kept++] = *process;
    processes->count = kept;
    return NULL;
}

/* Why nothing was found at or below `pid`. */
static struct hs_error *nothing_found(int64_t pid)
{
    struct hs_target *target = NULL;
    HS_TRY(hs_live_open(pid, &target));
    HS_AUTO_TEXT struct hs_text command = {0};
    hs_text_append_inert(&command, target->process.command, strlen(target->process.command),
                         MOST_CHOICE_CHARACTERS);
    hs_target_destroy(target);
    return hs_error_remedy(hs_error_new(HS_ERROR_UNSUPPORTED,
                                        "process %" PRId64 " (%s) is not Python, and runs none below it", pid,
                                        hs_text_string(&command)),
                           "`heapscope ps` lists the Python processes here.");
}

static int compare_ranks(const void *left, const void *right)
{
    const struct hs_python_process *a = left;
    const struct hs_python_process *b = right;
    return a->rank != b->rank ? HS_ORDER(a->rank, b->rank) : HS_ORDER(a->pid, b->pid);
}

struct hs_error *hs_discover_ranks(int64_t pid, struct hs_python_processes *processes)
{
    int64_t thread = 0;
    HS_TRY(hs_access_find(&pid, &thread));
    add_if_python(processes, pid);
    HS_TRY(discover_below(pid, processes));
    size_t kept = 0;
    hs_vec_each (process, processes)
        if (process->role == HS_PROCESS_MAIN || (process->role == HS_PROCESS_WORKER && process->pid == pid))
            processes->items[kept++] = *process;
    processes->count = kept;
    hs_vec_sort(processes, compare_ranks);
    return kept ? NULL : nothing_found(pid);
}

static struct hs_error *ambiguity_error(int64_t pid, const struct hs_python_processes *choices)
{
    HS_AUTO_TEXT struct hs_text remedy = {0};
    hs_text_printf(&remedy, "Name one of them, or cover all with `heapscope attach --all %" PRId64 "`:", pid);
    hs_vec_each (choice, choices) {
        hs_text_printf(&remedy, "\n  pid %-8" PRId64, choice->pid);
        if (choice->rank != HS_UNKNOWN)
            hs_text_printf(&remedy, " rank %-3" PRId64, choice->rank);
        hs_text_printf(&remedy, " %9s  ", hs_bytes_label(choice->rss).text);
        hs_text_append_inert(&remedy, choice->command, strlen(choice->command), MOST_CHOICE_CHARACTERS);
    }
    return hs_error_remedy(hs_error_new(HS_ERROR_UNSUPPORTED,
                                        "process %" PRId64
                                        " is a launcher, with %zu Python processes below it",
                                        pid, choices->count),
                           "%s", hs_text_string(&remedy));
}

struct hs_error *hs_discover_one(int64_t pid, int64_t *python)
{
    int64_t thread = 0;
    HS_TRY(hs_access_find(&pid, &thread));
    HS_CLEANUP(hs_python_processes_deinit) struct hs_python_processes found = {0};
    add_if_python(&found, pid);
    *python = pid;
    if (found.count && !is_known_launcher(found.items[0].command))
        return NULL;
    found.count = 0;
    HS_TRY(hs_discover_ranks(pid, &found));
    if (found.count > 1)
        return ambiguity_error(pid, &found);
    *python = found.items[0].pid;
    return NULL;
}
