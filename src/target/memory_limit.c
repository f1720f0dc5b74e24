#include "target/memory_limit.h"

#include "target/proc/proc.h"

/* Version 1 writes "no limit" as a number just under 2 to the 63rd. */
#define NO_LIMIT (INT64_C(1) << 62)

static const struct file_names {
    const char *limit, *usage, *events, *active_cache, *inactive_cache;
} V1 = {"memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control", "total_active_file",
        "total_inactive_file"},
  V2 = {"memory.max", "memory.current", "memory.events", "active_file", "inactive_file"};

static int64_t field(const struct hs_text *text, const char *key)
{
    return hs_proc_field(hs_text_string(text), text->count, key);
}

static int64_t read_number(const char *folder, const char *name)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_cgroup_read(folder, name, &text);
    const char *next = hs_text_string(&text);
    uint64_t number = 0;
    return hs_proc_take_number(&next, next + text.count, 10, &number) && number < NO_LIMIT ? (int64_t)number
                                                                                           : HS_UNKNOWN;
}

void hs_memory_limit_init(struct hs_memory_limit *limit, const char *root, int64_t pid)
{
    hs_cgroups_init(&limit->cgroups, root, pid, "memory");
}

void hs_memory_limit_deinit(struct hs_memory_limit *limit)
{
    hs_cgroups_deinit(&limit->cgroups);
}

static int64_t less(int64_t bytes, int64_t part)
{
    return bytes == HS_UNKNOWN || part == HS_UNKNOWN ? bytes : HS_MAX(bytes - part, 0);
}

static struct hs_memory_use poll_machine(const char *root)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_cgroup_read(root, "proc/meminfo", &text);
    int64_t total = field(&text, "MemTotal");
    int64_t available = field(&text, "MemAvailable");
    return (struct hs_memory_use){.limit = total,
                                  .used = available == HS_UNKNOWN ? HS_UNKNOWN : less(total, available)};
}

static struct hs_memory_use poll_cgroup(const char *folder, const struct file_names *names, bool is_top)
{
    struct hs_memory_use use = {.limit = read_number(folder, names->limit), .cgroup = folder};
    /* At memory.high nothing is killed, but the job is slowed to a crawl. Version 1 has no such file. */
    int64_t high = names == &V2 ? read_number(folder, "memory.high") : HS_UNKNOWN;
    if (high != HS_UNKNOWN && (use.limit == HS_UNKNOWN || high < use.limit))
        use.limit = high;
    if (use.limit == HS_UNKNOWN && !is_top)
        return use;
    HS_AUTO_TEXT struct hs_text statistics = {0};
    hs_cgroup_read(folder, "memory.stat", &statistics);
    /* Version 1 also tells of a limit above all that is mounted here, as a pod's is. */
    int64_t inherited = field(&statistics, "hierarchical_memory_limit");
    if (use.limit == HS_UNKNOWN && inherited < NO_LIMIT)
        use.limit = inherited;
    /* Shared memory is on the anonymous lists, so it stays counted. */
    use.used = less(less(read_number(folder, names->usage), field(&statistics, names->active_cache)),
                    field(&statistics, names->inactive_cache));
    use.used = less(use.used, field(&statistics, "slab_reclaimable"));
    return use;
}

static int64_t room(struct hs_memory_use use)
{
    return use.limit == HS_UNKNOWN ? INT64_MAX : less(use.limit, use.used);
}

static int64_t count_kills(const struct hs_memory_limit *limit, const struct file_names *names)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_vec_each (folder, &limit->cgroups.folders) {
        hs_cgroup_read(*folder, names->events, &text);
        if (field(&text, "oom_kill") != HS_UNKNOWN)
            return field(&text, "oom_kill");
    }
    hs_cgroup_read(limit->cgroups.root, "proc/vmstat", &text);
    return field(&text, "oom_kill");
}

struct hs_memory_use hs_memory_limit_poll(const struct hs_memory_limit *limit)
{
    const struct file_names *names = limit->cgroups.is_v1 ? &V1 : &V2;
    struct hs_memory_use tightest = {.limit = HS_UNKNOWN};
    hs_vec_each (folder, &limit->cgroups.folders) {
        struct hs_memory_use use =
            poll_cgroup(*folder, names, folder == hs_vec_last(&limit->cgroups.folders));
        if (room(use) < room(tightest))
            tightest = use;
    }
    struct hs_memory_use machine = poll_machine(limit->cgroups.root);
    if (tightest.limit == HS_UNKNOWN || room(machine) < room(tightest))
        tightest = machine;
    tightest.oom_kills = count_kills(limit, names);
    return tightest;
}
