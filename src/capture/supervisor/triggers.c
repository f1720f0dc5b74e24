#include <string.h>
#include <sys/mman.h>

#include "capture/supervisor/state.h"

/* A kill that the kernel counted longer ago than this was that of another process. */
#define OOM_KILL_SECONDS 5.0
/* A process that aborts on its way out after an exception has nothing more to tell. */
#define AFTER_EXCEPTION_SECONDS 60.0
#define FRESH_SECONDS 2.0
/* How long a failed process waits for the others to be copied. */
#define PEERS_SECONDS 60.0
/* How long it waits in all, in case its own copy is stuck on a disk that hangs. */
#define LONGEST_WAIT_SECONDS 180.0
/* In a full cgroup nothing can be allocated until the victim is gone, so the supervisor frees this much. */
#define RESERVE_BYTES (8 * HS_MIB)
enum {
    /* Without a rank, a process with less than this share of the largest one's memory is only a helper. */
    HELPER_SHARE = 8,
    RESERVE_SHARE = 3,
    MOST_EXCEPTION_CHARACTERS = 4000,
};

static struct hs_memory_use poll_limit(struct hs_supervisor *supervisor)
{
    const struct hs_job_process *largest = hs_job_tree_largest(&supervisor->tree);
    /* A launcher may put its ranks in a cgroup of their own. */
    int64_t pid = largest && largest->role == HS_PROCESS_MAIN ? largest->pid : supervisor->limit_pid;
    pid = pid ? pid : supervisor->tree.root;
    bool is_new = pid != supervisor->limit_pid && !hs_job_tree_find(&supervisor->tree, supervisor->limit_pid);
    is_new |= pid != supervisor->limit_pid && supervisor->limit_pid == supervisor->tree.root;
    if (is_new) {
        hs_memory_limit_deinit(&supervisor->limit);
        hs_memory_limit_init(&supervisor->limit, "", pid);
        supervisor->limit_pid = pid;
    }
    struct hs_memory_use use = hs_memory_limit_poll(&supervisor->limit);
    if (use.oom_kills > supervisor->pressure.use.oom_kills)
        supervisor->oom_kills_at = supervisor->now;
    if (is_new || supervisor->now - supervisor->oom_kills_at > OOM_KILL_SECONDS)
        supervisor->oom_kills = use.oom_kills;
    supervisor->pressure.use = use;
    return use;
}

static bool claim_oom_kill(struct hs_supervisor *supervisor)
{
    bool is_unclaimed = poll_limit(supervisor).oom_kills > supervisor->oom_kills;
    supervisor->oom_kills += is_unclaimed;
    return is_unclaimed;
}

static void free_reserve(struct hs_supervisor *supervisor)
{
    if (supervisor->reserve)
        munmap(supervisor->reserve, RESERVE_BYTES);
    supervisor->reserve = NULL;
}

/* The reserve is mapped when a third of the limit is left: early enough that it cannot fill the memory. */
static void adjust_reserve(struct hs_supervisor *supervisor)
{
    int64_t room = hs_pressure_headroom(&supervisor->pressure);
    int64_t limit = supervisor->pressure.use.limit;
    if (room == INT64_MAX || room > limit / 2) {
        free_reserve(supervisor);
    } else if (!supervisor->reserve && room < limit / RESERVE_SHARE &&
               room > RESERVE_SHARE * (int64_t)RESERVE_BYTES && hs_schedule_is_idle(supervisor)) {
        void *pages = mmap(NULL, RESERVE_BYTES, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        supervisor->reserve = pages == MAP_FAILED ? NULL : pages;
        if (supervisor->reserve)
            (void)madvise(pages, RESERVE_BYTES, MADV_DONTFORK);
    }
}

static bool is_comparable(const struct hs_job_tree *tree, const struct hs_job_process *process)
{
    const struct hs_job_process *largest = hs_job_tree_largest(tree);
    return largest && hs_job_tree_is_major(tree, process) && process->tracee.state != HS_TRACEE_DYING &&
           !process->tracee.has_died &&
           (process->rank != HS_UNKNOWN || process->own_bytes >= largest->own_bytes / HELPER_SHARE);
}

void hs_triggers_check_memory(struct hs_supervisor *supervisor)
{
    struct hs_pressure *pressure = &supervisor->pressure;
    int64_t chosen = pressure->chosen.level;
    int64_t exact_from = chosen != HS_UNKNOWN ? chosen : pressure->size ? (int64_t)pressure->size : INT64_MAX;
    int64_t job_bytes = hs_job_tree_measure(&supervisor->tree, exact_from, supervisor->now);
    hs_pressure_update(pressure, poll_limit(supervisor), job_bytes, supervisor->now);
    adjust_reserve(supervisor);
    /* A job that is paused stops growing, which must not count as calm. */
    supervisor->shared.is_urgent =
        hs_pressure_is_urgent(pressure) || (supervisor->shared.is_urgent && supervisor->shared.unwritten);

    struct hs_job_process *largest = hs_job_tree_largest(&supervisor->tree);
    HS_AUTO_TEXT struct hs_text trigger = {0};
    /* The supervisor's own work raises the use for a moment, which must not trigger another capture. */
    if (supervisor->has_job_ended || !largest || largest->failed_at ||
        largest->task.request.kind >= HS_TASK_LIMIT)
        return;
    if (!hs_pressure_take_alarm(pressure, &trigger))
        return;
    hs_log_add(&supervisor->log, "%s", hs_text_string(&trigger));
    hs_vec_each (each, &supervisor->tree) {
        struct hs_job_process *process = *each;
        if (!is_comparable(&supervisor->tree, process) || process->failed_at ||
            !hs_schedule_request(supervisor, process, HS_TASK_LIMIT, hs_text_string(&trigger)))
            continue;
        process->record.logs_verdict = process == largest;
    }
}

static void fail(struct hs_supervisor *supervisor, struct hs_job_process *process, enum hs_task_kind kind,
                 const char *trigger)
{
    process->failed_at = supervisor->now;
    process->record.logs_verdict = true;
    process->wants_peer_dumps =
        hs_schedule_request(supervisor, process, kind, trigger) && !process->record.is_provisional;
}

void hs_triggers_handle_exception(struct hs_supervisor *supervisor, struct hs_job_process *process,
                                  const struct hs_hook_message *message, int connection)
{
    HS_AUTO_TEXT struct hs_text trigger = {0};
    hs_text_append(&trigger, "It ran out of memory, with an uncaught ");
    hs_text_append_inert(&trigger, message->text, strlen(message->text), MOST_EXCEPTION_CHARACTERS);
    hs_text_append(&trigger, hs_ends_with(hs_text_string(&trigger), ".") ? "" : ".");
    hs_hook_hang_up(&process->hook_connection);
    process->hook_connection = connection;
    fail(supervisor, process, HS_TASK_EXCEPTION, hs_text_string(&trigger));
    if (process->next.kind != HS_TASK_EXCEPTION)
        return;
    process->next.exception = message->exception;
    process->next.uses_gpu_copy = message->follows_gpu_request;
}

static const char *describe_death(int signal, bool is_oom_kill, bool can_tell)
{
    if (signal == SIGSEGV)
        return "It crashed with SIGSEGV.";
    if (signal == SIGABRT)
        return "It aborted, with SIGABRT.";
    if (signal == SIGBUS)
        return "It crashed with SIGBUS, which often means that /dev/shm is full.";
    if (is_oom_kill)
        return "The kernel's OOM killer ended it, with SIGKILL.";
    return can_tell ? "It was killed with SIGKILL, but not by the kernel's OOM killer."
                    : "It was killed with SIGKILL; this system does not tell whether by the OOM killer.";
}

static void handle_death(struct hs_supervisor *supervisor, struct hs_job_process *process)
{
    int signal = process->tracee.fatal_signal;
    free_reserve(supervisor);
    process->is_death_handled = true;
    bool is_oom_kill = signal == SIGKILL && claim_oom_kill(supervisor);
    double raised_at = process->record.captures[HS_TASK_EXCEPTION].seconds;
    if (process->role == HS_PROCESS_LAUNCHER ||
        (raised_at && supervisor->now - raised_at < AFTER_EXCEPTION_SECONDS))
        return;
    const struct hs_job_process *parent = hs_job_tree_find(&supervisor->tree, process->parent);
    bool is_helper = process->role == HS_PROCESS_WORKER ||
                     (parent && parent->is_python && parent->role != HS_PROCESS_LAUNCHER);
    process->record.is_provisional =
        is_helper && signal == SIGKILL && !is_oom_kill && !hs_record_has_dump(&process->record);
    fail(supervisor, process, HS_TASK_DEATH,
         describe_death(signal, is_oom_kill, supervisor->pressure.use.oom_kills != HS_UNKNOWN));
}

static bool has_fresh_dump(const struct hs_supervisor *supervisor, const struct hs_job_process *process)
{
    for (enum hs_task_kind kind = HS_TASK_PEER; kind < HS_TASK_KINDS; kind++) {
        double seconds = process->record.captures[kind].seconds;
        if (process->task.request.kind == kind || (seconds && supervisor->now - seconds < FRESH_SECONDS))
            return true;
    }
    return false;
}

static void request_peer_dumps(struct hs_supervisor *supervisor, const struct hs_job_process *failed)
{
    HS_AUTO_TEXT struct hs_text trigger = {0};
    hs_text_printf(&trigger, "Captured for comparison, when %s failed.", hs_process_label(failed).text);
    hs_vec_each (process, &supervisor->tree)
        if (!(*process)->failed_at && is_comparable(&supervisor->tree, *process) &&
            !has_fresh_dump(supervisor, *process))
            hs_schedule_request(supervisor, *process, HS_TASK_PEER, hs_text_string(&trigger));
}

static bool awaits_copy(const struct hs_job_process *process)
{
    return process->next.kind >= HS_TASK_PEER || (process->task.request.kind && !process->task.is_copied);
}

/* A failed process is kept until the others are copied: once it ends, they fail too or are ended. */
void hs_triggers_check_failures(struct hs_supervisor *supervisor)
{
    bool is_copying = false;
    hs_vec_each (each, &supervisor->tree) {
        struct hs_job_process *process = *each;
        hs_gpu_copy_tend(supervisor, process);
        if (process->tracee.state == HS_TRACEE_DYING && !process->is_death_handled)
            handle_death(supervisor, process);
        if (process->wants_peer_dumps && !awaits_copy(process)) {
            process->wants_peer_dumps = false;
            process->copied_at = supervisor->now;
            request_peer_dumps(supervisor, process);
        }
    }
    hs_vec_each (process, &supervisor->tree)
        is_copying |= awaits_copy(*process) &&
                      HS_MAX((*process)->next.kind, (*process)->task.request.kind) >= HS_TASK_PEER;
    hs_vec_each (each, &supervisor->tree) {
        struct hs_job_process *process = *each;
        bool has_waited = supervisor->now - process->copied_at > PEERS_SECONDS;
        double since_failure = supervisor->now - process->failed_at;
        if (since_failure < LONGEST_WAIT_SECONDS && (awaits_copy(process) || (is_copying && !has_waited)))
            continue;
        hs_hook_hang_up(&process->hook_connection);
        hs_tracee_let_die(&process->tracee);
        /* The exception ended only a thread, so the limit matters again. */
        if (!process->is_death_handled && since_failure > AFTER_EXCEPTION_SECONDS)
            process->failed_at = 0;
    }
}
