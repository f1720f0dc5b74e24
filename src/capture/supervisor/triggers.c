#include <string.h>
#include <sys/mman.h>

#include "base/units.h"
#include "capture/supervisor/state.h"

/* A kill that the kernel counted longer ago than this was that of another process. */
#define OOM_KILL_SECONDS 5.0
/* A process that aborts on its way out after an exception has nothing more to tell. */
#define AFTER_EXCEPTION_SECONDS 60.0
#define FRESH_SECONDS 2.0
/* How long a failed process waits for the others to be copied. */
#define PEERS_SECONDS 60.0
/* And how long in all, should its own copy be stuck on a disk that hangs. */
#define LONGEST_WAIT_SECONDS 180.0
/* A full cgroup gives the supervisor nothing until the victim's memory is gone, so it keeps some to give up.
 */
#define BALLAST_BYTES (8 * HS_MIB)
enum {
    /* Without a rank, a process with less than this share of the largest one's memory is a mere helper. */
    HELPER_SHARE = 8,
    BALLAST_SHARE = 3,
    MOST_EXCEPTION_CHARACTERS = 300,
};

static struct hs_memory_use poll_limit(struct hs_supervisor *supervisor)
{
    const struct hs_member *largest = hs_members_largest(&supervisor->members);
    /* A launcher may put its ranks in a cgroup of their own. */
    int64_t pid = largest && largest->role == HS_PROCESS_MAIN ? largest->pid : supervisor->limit_pid;
    pid = pid ? pid : supervisor->members.root;
    bool is_new =
        pid != supervisor->limit_pid && !hs_members_find(&supervisor->members, supervisor->limit_pid);
    is_new |= pid != supervisor->limit_pid && supervisor->limit_pid == supervisor->members.root;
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

static void drop_ballast(struct hs_supervisor *supervisor)
{
    if (supervisor->ballast)
        munmap(supervisor->ballast, BALLAST_BYTES);
    supervisor->ballast = NULL;
}

/* It is taken in the last third, and early in it, so that taking it is not what fills the memory. */
static void adjust_ballast(struct hs_supervisor *supervisor)
{
    int64_t room = hs_pressure_room(&supervisor->pressure);
    int64_t limit = supervisor->pressure.use.limit;
    if (room == INT64_MAX || room > limit / 2) {
        drop_ballast(supervisor);
    } else if (!supervisor->ballast && room < limit / BALLAST_SHARE &&
               room > BALLAST_SHARE * (int64_t)BALLAST_BYTES && hs_schedule_is_idle(supervisor)) {
        void *pages = mmap(NULL, BALLAST_BYTES, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        supervisor->ballast = pages == MAP_FAILED ? NULL : pages;
        if (supervisor->ballast)
            (void)madvise(pages, BALLAST_BYTES, MADV_DONTFORK);
    }
}

static bool is_comparable(const struct hs_members *members, const struct hs_member *member)
{
    const struct hs_member *largest = hs_members_largest(members);
    return largest && hs_member_is_principal(members, member) && member->hold.state != HS_HELD_DYING &&
           !member->hold.has_died &&
           (member->rank != HS_UNKNOWN || member->own_bytes >= largest->own_bytes / HELPER_SHARE);
}

void hs_triggers_check_memory(struct hs_supervisor *supervisor)
{
    struct hs_pressure *pressure = &supervisor->pressure;
    int64_t chosen = pressure->chosen.level;
    int64_t exact_from = chosen != HS_UNKNOWN ? chosen : pressure->size ? (int64_t)pressure->size : INT64_MAX;
    int64_t job_bytes = hs_members_measure(&supervisor->members, exact_from, supervisor->now);
    hs_pressure_update(pressure, poll_limit(supervisor), job_bytes, supervisor->now);
    adjust_ballast(supervisor);
    /* A job that is paused stops growing, which must not count as calm. */
    supervisor->workshop.is_urgent =
        hs_pressure_is_urgent(pressure) || (supervisor->workshop.is_urgent && supervisor->workshop.unwritten);

    struct hs_member *largest = hs_members_largest(&supervisor->members);
    HS_AUTO_TEXT struct hs_text trigger = {0};
    /* The supervisor's own work raises the use for a moment, which is no reason for more. */
    if (supervisor->has_job_ended || !largest || largest->failed_at ||
        largest->task.order.kind >= HS_TASK_LIMIT)
        return;
    if (!hs_pressure_take_alarm(pressure, &trigger))
        return;
    hs_log_add(&supervisor->log, "%s", hs_text_string(&trigger));
    hs_vec_each (each, &supervisor->members) {
        struct hs_member *member = *each;
        if (!is_comparable(&supervisor->members, member) || member->failed_at ||
            !hs_schedule_order(supervisor, member, HS_TASK_LIMIT, hs_text_string(&trigger)))
            continue;
        member->record.is_foremost = member == largest;
    }
}

static void fail(struct hs_supervisor *supervisor, struct hs_member *member, enum hs_task_kind kind,
                 const char *trigger)
{
    member->failed_at = supervisor->now;
    member->record.is_foremost = true;
    member->summons_peers =
        hs_schedule_order(supervisor, member, kind, trigger) && !member->record.is_provisional;
}

void hs_triggers_meet_exception(struct hs_supervisor *supervisor, struct hs_member *member,
                                const struct hs_hook_message *message, int connection)
{
    HS_AUTO_TEXT struct hs_text trigger = {0};
    hs_text_append(&trigger, "It ran out of memory, with an uncaught ");
    hs_text_append_inert(&trigger, message->text, strlen(message->text), MOST_EXCEPTION_CHARACTERS);
    hs_text_append(&trigger, hs_ends_with(hs_text_string(&trigger), ".") ? "" : ".");
    hs_hook_hang_up(&member->caller);
    member->caller = connection;
    fail(supervisor, member, HS_TASK_EXCEPTION, hs_text_string(&trigger));
    if (member->next.kind == HS_TASK_EXCEPTION)
        member->next.exception = message->exception;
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

static void meet_death(struct hs_supervisor *supervisor, struct hs_member *member)
{
    int signal = member->hold.fatal_signal;
    drop_ballast(supervisor);
    member->has_met_death = true;
    bool is_oom_kill = signal == SIGKILL && claim_oom_kill(supervisor);
    double raised_at = member->record.captures[HS_TASK_EXCEPTION].seconds;
    if (member->role == HS_PROCESS_LAUNCHER ||
        (raised_at && supervisor->now - raised_at < AFTER_EXCEPTION_SECONDS))
        return;
    const struct hs_member *parent = hs_members_find(&supervisor->members, member->parent);
    bool is_helper = member->role == HS_PROCESS_WORKER ||
                     (parent && parent->is_python && parent->role != HS_PROCESS_LAUNCHER);
    member->record.is_provisional =
        is_helper && signal == SIGKILL && !is_oom_kill && !hs_record_has_dump(&member->record);
    fail(supervisor, member, HS_TASK_DEATH,
         describe_death(signal, is_oom_kill, supervisor->pressure.use.oom_kills != HS_UNKNOWN));
}

static bool has_fresh_dump(const struct hs_supervisor *supervisor, const struct hs_member *member)
{
    for (enum hs_task_kind kind = HS_TASK_PEER; kind < HS_TASK_KINDS; kind++) {
        double seconds = member->record.captures[kind].seconds;
        if (member->task.order.kind == kind || (seconds && supervisor->now - seconds < FRESH_SECONDS))
            return true;
    }
    return false;
}

static void summon_peers(struct hs_supervisor *supervisor, const struct hs_member *failed)
{
    HS_AUTO_TEXT struct hs_text trigger = {0};
    hs_text_printf(&trigger, "Captured for comparison, when %s failed.", hs_member_name(failed).text);
    hs_vec_each (member, &supervisor->members)
        if (!(*member)->failed_at && is_comparable(&supervisor->members, *member) &&
            !has_fresh_dump(supervisor, *member))
            hs_schedule_order(supervisor, *member, HS_TASK_PEER, hs_text_string(&trigger));
}

static bool awaits_copy(const struct hs_member *member)
{
    return member->next.kind >= HS_TASK_PEER || (member->task.order.kind && !member->task.is_copied);
}

/* A failed process is kept until the others are copied: once it ends, they fail too or are ended. */
void hs_triggers_check_failures(struct hs_supervisor *supervisor)
{
    bool is_copying = false;
    hs_vec_each (each, &supervisor->members) {
        struct hs_member *member = *each;
        if (member->hold.state == HS_HELD_DYING && !member->has_met_death)
            meet_death(supervisor, member);
        if (member->summons_peers && !awaits_copy(member)) {
            member->summons_peers = false;
            member->copied_at = supervisor->now;
            summon_peers(supervisor, member);
        }
    }
    hs_vec_each (member, &supervisor->members)
        is_copying |=
            awaits_copy(*member) && HS_MAX((*member)->next.kind, (*member)->task.order.kind) >= HS_TASK_PEER;
    hs_vec_each (each, &supervisor->members) {
        struct hs_member *member = *each;
        bool has_waited = supervisor->now - member->copied_at > PEERS_SECONDS;
        double since_failure = supervisor->now - member->failed_at;
        if (since_failure < LONGEST_WAIT_SECONDS && (awaits_copy(member) || (is_copying && !has_waited)))
            continue;
        hs_hook_hang_up(&member->caller);
        hs_hold_let_die(&member->hold);
        /* The exception ended only a thread, so the limit matters again. */
        if (!member->has_met_death && since_failure > AFTER_EXCEPTION_SECONDS)
            member->failed_at = 0;
    }
}
