#include "capture/supervisor/job_tree.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"
#include "capture/supervisor/hook.h"
#include "target/live.h"
#include "target/modules.h"
#include "target/proc/proc.h"

/* Summing shared pages walks every page table, so it may take only 1/SHARED_RATIO of the time. */
#define SHARED_RATIO 200
#define LEAST_SHARED_SECONDS 0.5
enum {
    MOST_ANCESTORS = 64,
    OUTGROWN_SHARE = 4
};

struct hs_job_process *hs_job_tree_find(const struct hs_job_tree *tree, int64_t pid)
{
    hs_vec_each (process, tree)
        if ((*process)->pid == pid && !(*process)->is_gone)
            return *process;
    return NULL;
}

static struct hs_job_process *add(struct hs_job_tree *tree, int64_t pid)
{
    struct hs_proc_stat stat;
    struct hs_job_process *process =
        hs_proc_stat(pid, &stat) && hs_proc_living_thread(pid) ? hs_alloc(1, sizeof(*process)) : NULL;
    if (!process || !hs_vec_push(tree, process)) {
        hs_free(process);
        return NULL;
    }
    *process = (struct hs_job_process){
        .pid = pid,
        .parent = stat.parent,
        .rank = HS_UNKNOWN,
        .start_ticks = stat.start_ticks,
        .is_fork = stat.is_fork,
        .program = {.memory = -1, .pagemap = -1},
        .has_new_program = true,
        .tracee = {.pid = pid, .is_own_child = pid == tree->root && tree->is_root_own_child},
        .hook_connection = -1,
        .gpu.connection = -1,
    };
    return process;
}

void hs_job_process_destroy(struct hs_job_process *process)
{
    hs_hook_hang_up(&process->hook_connection);
    hs_hook_hang_up(&process->gpu.connection);
    hs_target_destroy(process->gpu.copy);
    hs_remote_deinit(&process->program);
    hs_copy_plan_deinit(&process->plan);
    hs_timeline_deinit(&process->timeline);
    hs_text_deinit(&process->command);
    hs_text_deinit(&process->next.trigger);
    hs_free(process->record.stem);
    hs_free(process);
}

static int64_t amount(const struct hs_text *text, const char *key)
{
    int64_t value = hs_proc_field(hs_text_string(text), text->count, key);
    return HS_MAX(value, 0);
}

static void measure(struct hs_job_process *process, double now)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_proc_read(process->pid, "status", &text);
    if (!amount(&text, "VmRSS") && amount(&text, "Threads") > 1)
        hs_proc_read(hs_proc_living_thread(process->pid), "status", &text);
    process->rss = amount(&text, "VmRSS");
    /* A kernel without RssFile leaves this at the whole RSS. */
    process->own_bytes = process->rss - amount(&text, "RssFile");
    process->threads = amount(&text, "Threads");
    if (!process->rss)
        return;
    if (process->library_bytes != amount(&text, "VmLib")) {
        process->library_bytes = amount(&text, "VmLib");
        process->libraries_changed_at = now;
        process->has_new_program |= !process->is_python;
    }
    if (process->is_python)
        hs_timeline_add(&process->timeline, now - process->python_since, process->rss);
}

static void mark_as_python(struct hs_job_process *process, double now)
{
    int64_t thread = hs_proc_living_thread(process->pid);
    hs_remote_deinit(&process->program);
    process->is_python = hs_remote_init(&process->program, process->pid, thread) == 0;
    process->has_new_program = false;
    process->python_since = now;
    process->rank = hs_proc_rank(thread);
    hs_proc_command(thread, &process->command);
    measure(process, now);
}

static bool runs_python(const struct hs_job_tree *tree, const struct hs_job_process *process)
{
    const struct hs_job_process *parent = hs_job_tree_find(tree, process->parent);
    if (process->is_fork && parent)
        return parent->is_python;
    struct hs_target *target = NULL;
    hs_error_destroy(hs_live_open(process->pid, &target));
    bool is_python = target && hs_target_symbol(target, "PyType_Type", NULL);
    hs_target_destroy(target);
    return is_python;
}

/* A process that has called exec counts as gone, and is then added again as a new one. */
static void check(struct hs_job_process *process)
{
    struct hs_proc_stat stat;
    if (process->is_gone || process->tracee.state == HS_TRACEE_DYING)
        return;
    process->is_gone = !hs_proc_stat(process->pid, &stat) || stat.start_ticks != process->start_ticks ||
                       stat.is_fork != process->is_fork ||
                       (process->is_python ? hs_remote_is_gone(&process->program) : stat.state == 'Z');
}

static void look_for_torch(struct hs_job_process *process)
{
    HS_AUTO_TEXT struct hs_text maps = {0};
    if (!process->has_torch && hs_proc_read(process->pid, "maps", &maps))
        process->has_torch = strstr(hs_text_string(&maps), "/libc10.so");
}

static void assign_roles(struct hs_job_tree *tree)
{
    HS_CLEANUP(hs_python_processes_deinit) struct hs_python_processes pythons = {0};
    hs_vec_each (each, tree) {
        struct hs_job_process *process = *each;
        if (!process->is_python || process->is_gone)
            continue;
        if (!process->is_fork && process->rank == HS_UNKNOWN && tree->count > 1)
            look_for_torch(process);
        hs_vec_push(&pythons, (struct hs_python_process){.pid = process->pid,
                                                         .parent = process->parent,
                                                         .rank = process->rank,
                                                         .is_readable = true,
                                                         .has_torch = process->has_torch,
                                                         .command = hs_text_string(&process->command)});
    }
    hs_discover_assign_roles(&pythons);
    hs_vec_each (python, &pythons) {
        struct hs_job_process *process = hs_job_tree_find(tree, python->pid);
        /* A launcher stays one when its ranks have ended, and a worker when its parent has. */
        if (process && process->role == HS_PROCESS_MAIN)
            process->role = python->role;
    }
}

void hs_job_tree_scan(struct hs_job_tree *tree, double now)
{
    HS_AUTO_VEC hs_pids pids = {0};
    hs_vec_each (process, tree)
        check(*process);
    hs_vec_push(&pids, tree->root);
    hs_proc_descendants(tree->root, &pids);
    bool has_changed = false;
    hs_vec_each (pid, &pids) {
        struct hs_job_process *process = hs_job_tree_find(tree, *pid);
        process = process ? process : add(tree, *pid);
        if (!process)
            continue;
        if (!process->is_python)
            measure(process, now);
        if (process->has_new_program && runs_python(tree, process)) {
            mark_as_python(process, now);
            has_changed = true;
        }
        process->has_new_program = false;
        if (process->is_python && process->threads > 1)
            hs_tracee_choose_thread(&process->tracee);
    }
    if (has_changed)
        assign_roles(tree);
}

static bool is_in_job(const struct hs_job_tree *tree, int64_t pid)
{
    struct hs_proc_stat stat = {.parent = pid};
    for (int count = 0; count < MOST_ANCESTORS && stat.parent != tree->root; count++)
        if (!hs_proc_stat(stat.parent, &stat))
            return false;
    return stat.parent == tree->root;
}

struct hs_job_process *hs_job_tree_add_python(struct hs_job_tree *tree, int64_t pid, double now)
{
    struct hs_job_process *process = hs_job_tree_find(tree, pid);
    if (process)
        check(process);
    if (!process || process->is_gone)
        process = is_in_job(tree, pid) ? add(tree, pid) : NULL;
    if (process && !process->is_python) {
        mark_as_python(process, now);
        assign_roles(tree);
    }
    return process && process->is_python ? process : NULL;
}

static void measure_shared(struct hs_job_tree *tree, double now)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    tree->shared_bytes = 0;
    hs_vec_each (process, tree) {
        if ((*process)->is_gone || !hs_proc_read((*process)->pid, "smaps_rollup", &text))
            continue;
        int64_t share = amount(&text, "Pss_Anon") + amount(&text, "Pss_Shmem");
        share = share ? share : amount(&text, "Pss");
        tree->shared_bytes += HS_MAX((*process)->own_bytes - share, 0);
    }
    tree->shared_due_at = now + HS_MAX((hs_monotonic_seconds() - now) * SHARED_RATIO, LEAST_SHARED_SECONDS);
}

int64_t hs_job_tree_measure(struct hs_job_tree *tree, int64_t exact_from, double now)
{
    int64_t sum = 0;
    int64_t largest = 0;
    size_t count = 0;
    hs_vec_each (each, tree) {
        struct hs_job_process *process = *each;
        if (process->is_gone)
            continue;
        measure(process, now);
        sum += process->own_bytes;
        largest = HS_MAX(largest, process->own_bytes);
        count += process->own_bytes > 0;
    }
    /* Workers come and go, so the figure is also taken afresh whenever it would cause a crossing. */
    bool is_due = now >= tree->shared_due_at ||
                  (tree->last_bytes < exact_from && sum - tree->shared_bytes >= exact_from);
    if (count < 2 || sum < exact_from)
        tree->shared_bytes = 0;
    else if (is_due)
        measure_shared(tree, now);
    tree->last_bytes = HS_MAX(sum - tree->shared_bytes, largest);
    return tree->last_bytes;
}

bool hs_job_tree_is_major(const struct hs_job_tree *tree, const struct hs_job_process *process)
{
    if (!process->is_python || process->is_gone || process->role == HS_PROCESS_LAUNCHER)
        return false;
    const struct hs_job_process *parent = hs_job_tree_find(tree, process->parent);
    return process->role == HS_PROCESS_MAIN || !parent || process->pid == tree->root ||
           process->own_bytes > parent->own_bytes + parent->own_bytes / OUTGROWN_SHARE ||
           (!process->is_fork && process->own_bytes > parent->own_bytes);
}

struct hs_job_process *hs_job_tree_largest(const struct hs_job_tree *tree)
{
    struct hs_job_process *largest = NULL;
    hs_vec_each (process, tree)
        if (hs_job_tree_is_major(tree, *process) && (!largest || (*process)->own_bytes > largest->own_bytes))
            largest = *process;
    return largest;
}

struct hs_process_label hs_process_label(const struct hs_job_process *process)
{
    struct hs_process_label name;
    if (process->role == HS_PROCESS_WORKER || process->rank == HS_UNKNOWN)
        (void)snprintf(name.text, sizeof(name.text), "%s %" PRId64,
                       process->role == HS_PROCESS_WORKER ? "worker" : "process", process->pid);
    else
        (void)snprintf(name.text, sizeof(name.text), "rank %" PRId64 " (pid %" PRId64 ")", process->rank,
                       process->pid);
    return name;
}
