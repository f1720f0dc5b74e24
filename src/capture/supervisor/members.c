#include "capture/supervisor/members.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"
#include "capture/supervisor/hook.h"
#include "target/live.h"
#include "target/modules.h"
#include "target/proc/proc.h"

/* Summing shared pages walks every page table, so it gets one part in so many of the time. */
#define SHARED_RATIO 200
#define LEAST_SHARED_SECONDS 0.5
enum {
    MOST_ANCESTORS = 64,
    OUTGROWN_SHARE = 4
};

struct hs_member *hs_members_find(const struct hs_members *members, int64_t pid)
{
    hs_vec_each (member, members)
        if ((*member)->pid == pid && !(*member)->is_gone)
            return *member;
    return NULL;
}

static struct hs_member *add(struct hs_members *members, int64_t pid)
{
    struct hs_proc_stat stat;
    struct hs_member *member =
        hs_proc_stat(pid, &stat) && hs_proc_living_thread(pid) ? hs_alloc(1, sizeof(*member)) : NULL;
    if (!member || !hs_vec_push(members, member)) {
        hs_free(member);
        return NULL;
    }
    *member = (struct hs_member){
        .pid = pid,
        .parent = stat.parent,
        .rank = HS_UNKNOWN,
        .start_ticks = stat.start_ticks,
        .is_fork = stat.is_fork,
        .program = {.memory = -1, .pagemap = -1},
        .has_new_program = true,
        .hold = {.pid = pid, .is_own_child = pid == members->root && members->is_root_own_child},
        .caller = -1,
    };
    return member;
}

void hs_member_destroy(struct hs_member *member)
{
    hs_hook_hang_up(&member->caller);
    hs_remote_deinit(&member->program);
    hs_copy_plan_deinit(&member->plan);
    hs_timeline_deinit(&member->timeline);
    hs_text_deinit(&member->command);
    hs_text_deinit(&member->next.trigger);
    hs_free(member->record.stem);
    hs_free(member);
}

static int64_t amount(const struct hs_text *text, const char *key)
{
    int64_t value = hs_proc_field(hs_text_string(text), text->count, key);
    return HS_MAX(value, 0);
}

static void measure(struct hs_member *member, double now)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_proc_read(member->pid, "status", &text);
    if (!amount(&text, "VmRSS") && amount(&text, "Threads") > 1)
        hs_proc_read(hs_proc_living_thread(member->pid), "status", &text);
    member->rss = amount(&text, "VmRSS");
    /* Not every kernel tells the parts. */
    member->own_bytes = member->rss - amount(&text, "RssFile");
    member->threads = amount(&text, "Threads");
    if (!member->rss)
        return;
    if (member->library_bytes != amount(&text, "VmLib")) {
        member->library_bytes = amount(&text, "VmLib");
        member->libraries_changed_at = now;
        member->has_new_program |= !member->is_python;
    }
    if (member->is_python)
        hs_timeline_add(&member->timeline, now - member->python_since, member->rss);
}

static void adopt(struct hs_member *member, double now)
{
    int64_t thread = hs_proc_living_thread(member->pid);
    hs_remote_deinit(&member->program);
    member->is_python = hs_remote_init(&member->program, member->pid, thread) == 0;
    member->has_new_program = false;
    member->python_since = now;
    member->rank = hs_proc_rank(thread);
    hs_proc_command(thread, &member->command);
    measure(member, now);
}

static bool runs_python(const struct hs_members *members, const struct hs_member *member)
{
    const struct hs_member *parent = hs_members_find(members, member->parent);
    if (member->is_fork && parent)
        return parent->is_python;
    struct hs_target *target = NULL;
    hs_error_destroy(hs_live_open(member->pid, &target));
    bool is_python = target && hs_target_symbol(target, "PyType_Type", NULL);
    hs_target_destroy(target);
    return is_python;
}

/* One that runs another program counts as gone, and comes back as a new member. */
static void check(struct hs_member *member)
{
    struct hs_proc_stat stat;
    if (member->is_gone || member->hold.state == HS_HELD_DYING)
        return;
    member->is_gone = !hs_proc_stat(member->pid, &stat) || stat.start_ticks != member->start_ticks ||
                      stat.is_fork != member->is_fork ||
                      (member->is_python ? hs_remote_is_gone(&member->program) : stat.state == 'Z');
}

static void look_for_torch(struct hs_member *member)
{
    HS_AUTO_TEXT struct hs_text maps = {0};
    if (!member->has_torch && hs_proc_read(member->pid, "maps", &maps))
        member->has_torch = strstr(hs_text_string(&maps), "/libc10.so");
}

static void assign_roles(struct hs_members *members)
{
    HS_CLEANUP(hs_python_processes_deinit) struct hs_python_processes pythons = {0};
    hs_vec_each (each, members) {
        struct hs_member *member = *each;
        if (!member->is_python || member->is_gone)
            continue;
        if (!member->is_fork && member->rank == HS_UNKNOWN && members->count > 1)
            look_for_torch(member);
        hs_vec_push(&pythons, (struct hs_python_process){.pid = member->pid,
                                                         .parent = member->parent,
                                                         .rank = member->rank,
                                                         .is_readable = true,
                                                         .has_torch = member->has_torch,
                                                         .command = hs_text_string(&member->command)});
    }
    hs_discover_assign_roles(&pythons);
    hs_vec_each (python, &pythons) {
        struct hs_member *member = hs_members_find(members, python->pid);
        /* A launcher stays one when its ranks have ended, and a worker when its parent has. */
        if (member && member->role == HS_PROCESS_MAIN)
            member->role = python->role;
    }
}

void hs_members_scan(struct hs_members *members, double now)
{
    HS_AUTO_VEC hs_pids pids = {0};
    hs_vec_each (member, members)
        check(*member);
    hs_vec_push(&pids, members->root);
    hs_proc_descendants(members->root, &pids);
    bool has_changed = false;
    hs_vec_each (pid, &pids) {
        struct hs_member *member = hs_members_find(members, *pid);
        member = member ? member : add(members, *pid);
        if (!member)
            continue;
        if (!member->is_python)
            measure(member, now);
        if (member->has_new_program && runs_python(members, member)) {
            adopt(member, now);
            has_changed = true;
        }
        member->has_new_program = false;
        if (member->is_python && member->threads > 1)
            hs_hold_choose_thread(&member->hold);
    }
    if (has_changed)
        assign_roles(members);
}

static bool is_in_job(const struct hs_members *members, int64_t pid)
{
    struct hs_proc_stat stat = {.parent = pid};
    for (int count = 0; count < MOST_ANCESTORS && stat.parent != members->root; count++)
        if (!hs_proc_stat(stat.parent, &stat))
            return false;
    return stat.parent == members->root;
}

struct hs_member *hs_members_greet(struct hs_members *members, int64_t pid, double now)
{
    struct hs_member *member = hs_members_find(members, pid);
    if (member)
        check(member);
    if (!member || member->is_gone)
        member = is_in_job(members, pid) ? add(members, pid) : NULL;
    if (member && !member->is_python) {
        adopt(member, now);
        assign_roles(members);
    }
    return member && member->is_python ? member : NULL;
}

static void measure_shared(struct hs_members *members, double now)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    members->shared_bytes = 0;
    hs_vec_each (member, members) {
        if ((*member)->is_gone || !hs_proc_read((*member)->pid, "smaps_rollup", &text))
            continue;
        int64_t share = amount(&text, "Pss_Anon") + amount(&text, "Pss_Shmem");
        share = share ? share : amount(&text, "Pss");
        members->shared_bytes += HS_MAX((*member)->own_bytes - share, 0);
    }
    members->shared_due_at =
        now + HS_MAX((hs_monotonic_seconds() - now) * SHARED_RATIO, LEAST_SHARED_SECONDS);
}

int64_t hs_members_measure(struct hs_members *members, int64_t exact_from, double now)
{
    int64_t sum = 0;
    int64_t largest = 0;
    size_t count = 0;
    hs_vec_each (each, members) {
        struct hs_member *member = *each;
        if (member->is_gone)
            continue;
        measure(member, now);
        sum += member->own_bytes;
        largest = HS_MAX(largest, member->own_bytes);
        count += member->own_bytes > 0;
    }
    /* Workers come and go, so the figure is also taken afresh whenever it would cause a crossing. */
    bool is_due = now >= members->shared_due_at ||
                  (members->last_bytes < exact_from && sum - members->shared_bytes >= exact_from);
    if (count < 2 || sum < exact_from)
        members->shared_bytes = 0;
    else if (is_due)
        measure_shared(members, now);
    members->last_bytes = HS_MAX(sum - members->shared_bytes, largest);
    return members->last_bytes;
}

bool hs_member_is_principal(const struct hs_members *members, const struct hs_member *member)
{
    if (!member->is_python || member->is_gone || member->role == HS_PROCESS_LAUNCHER)
        return false;
    const struct hs_member *parent = hs_members_find(members, member->parent);
    return member->role == HS_PROCESS_MAIN || !parent || member->pid == members->root ||
           member->own_bytes > parent->own_bytes + parent->own_bytes / OUTGROWN_SHARE ||
           (!member->is_fork && member->own_bytes > parent->own_bytes);
}

struct hs_member *hs_members_largest(const struct hs_members *members)
{
    struct hs_member *largest = NULL;
    hs_vec_each (member, members)
        if (hs_member_is_principal(members, *member) &&
            (!largest || (*member)->own_bytes > largest->own_bytes))
            largest = *member;
    return largest;
}

struct hs_member_name hs_member_name(const struct hs_member *member)
{
    struct hs_member_name name;
    if (member->role == HS_PROCESS_WORKER || member->rank == HS_UNKNOWN)
        (void)snprintf(name.text, sizeof(name.text), "%s %" PRId64,
                       member->role == HS_PROCESS_WORKER ? "worker" : "process", member->pid);
    else
        (void)snprintf(name.text, sizeof(name.text), "rank %" PRId64 " (pid %" PRId64 ")", member->rank,
                       member->pid);
    return name;
}
