#include "target/memory_limit.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "target/proc/proc.h"

#define LARGEST_FILE (16 * HS_MIB)
/* Version 1 writes "no limit" as a number just under 2 to the 63rd. */
#define NO_LIMIT (INT64_C(1) << 62)
enum {
    MOUNT_ROOT_FIELD = 3,
    MOST_DEPTH = 64
};

static const struct file_names {
    const char *limit, *usage, *events, *active_cache, *inactive_cache;
} V1 = {"memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control", "total_active_file",
        "total_inactive_file"},
  V2 = {"memory.max", "memory.current", "memory.events", "active_file", "inactive_file"};

/* Leaves `text` empty if the file cannot be read. */
static void read_file(const char *folder, const char *name, struct hs_text *text)
{
    HS_AUTO_FREE char *path = hs_format("%s/%s", folder, name);
    hs_text_truncate(text, 0);
    struct hs_error *error = path ? hs_file_read(path, LARGEST_FILE, text) : NULL;
    if (error)
        hs_text_truncate(text, 0);
    hs_error_destroy(error);
}

static int64_t field(const struct hs_text *text, const char *key)
{
    return hs_proc_field(hs_text_string(text), text->count, key);
}

static int64_t read_number(const char *folder, const char *name)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    read_file(folder, name, &text);
    const char *next = hs_text_string(&text);
    uint64_t number = 0;
    return hs_proc_take_number(&next, next + text.count, 10, &number) && number < NO_LIMIT ? (int64_t)number
                                                                                           : HS_UNKNOWN;
}

static bool lists_memory(char *names)
{
    while (names)
        if (strcmp(strsep(&names, ","), "memory") == 0)
            return true;
    return false;
}

/* Lines read "4:memory:/path" in version 1, and "0::/path" in version 2. A hybrid has both. */
static const char *find_cgroup(char *lines, bool *is_v1)
{
    const char *unified = NULL;
    while (lines) {
        char *path = strsep(&lines, "\n");
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        if (path && !*controllers)
            unified = path;
        *is_v1 = path && lists_memory(controllers);
        if (*is_v1)
            return path;
    }
    return unified;
}

/* The part of `path` below `top`, or NULL if it is not below. */
static const char *path_below(const char *path, const char *top)
{
    size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(path, top, length) != 0 || (path[length] && path[length] != '/') ||
        hs_starts_with(path + length, "/.."))
        return NULL;
    return strcmp(path + length, "/") == 0 ? "" : path + length;
}

/* A container may have only its own part of the hierarchy mounted, which the mount's root tells. */
static void add_folders_of_mount(struct hs_memory_limit *limit, const char *root, char *line,
                                 const char *cgroup)
{
    char *rest = strstr(line, " - ");
    if (!rest)
        return;
    *rest = '\0';
    rest += strlen(" - ");
    const char *type = strsep(&rest, " ");
    strsep(&rest, " ");
    if (limit->is_v1 ? strcmp(type, "cgroup") != 0 || !lists_memory(rest) : strcmp(type, "cgroup2") != 0)
        return;
    for (int skipped = 0; skipped < MOUNT_ROOT_FIELD; skipped++)
        strsep(&line, " ");
    const char *top = strsep(&line, " ");
    const char *point = strsep(&line, " ");
    const char *below = point ? path_below(cgroup, top) : NULL;
    for (size_t length = below ? strlen(below) : 0; below && limit->cgroups.count < MOST_DEPTH;) {
        hs_vec_push(&limit->cgroups,
                    hs_arena_printf(&limit->arena, "%s%s%.*s", root, point, (int)length, below));
        const char *slash = memrchr(below, '/', length);
        if (!slash)
            break;
        length = (size_t)(slash - below);
    }
}

void hs_memory_limit_init(struct hs_memory_limit *limit, const char *root, int64_t pid)
{
    *limit = (struct hs_memory_limit){0};
    limit->root = hs_arena_string(&limit->arena, root);
    HS_AUTO_TEXT struct hs_text cgroups = {0};
    HS_AUTO_TEXT struct hs_text mounts = {0};
    read_file(root, hs_arena_printf(&limit->arena, "proc/%" PRId64 "/cgroup", pid), &cgroups);
    /* The kernel spells the path for the reader's cgroup namespace, so it is the reader's mounts that fit. */
    read_file(root, "proc/self/mountinfo", &mounts);
    const char *cgroup = find_cgroup(cgroups.items, &limit->is_v1);
    for (char *lines = mounts.items; cgroup && lines && !limit->cgroups.count;)
        add_folders_of_mount(limit, limit->root, strsep(&lines, "\n"), cgroup);
    if (!cgroup || limit->cgroups.count)
        return;
    /* From a sidecar, the job's cgroup is mounted only in the job's own root. */
    const char *own_root = hs_arena_printf(&limit->arena, "%s/proc/%" PRId64 "/root", root, pid);
    read_file(root, hs_arena_printf(&limit->arena, "proc/%" PRId64 "/mountinfo", pid), &mounts);
    for (char *lines = mounts.items; lines && !limit->cgroups.count;)
        add_folders_of_mount(limit, own_root, strsep(&lines, "\n"), cgroup);
}

void hs_memory_limit_deinit(struct hs_memory_limit *limit)
{
    hs_vec_deinit(&limit->cgroups);
    hs_arena_deinit(&limit->arena);
}

static int64_t less(int64_t bytes, int64_t part)
{
    return bytes == HS_UNKNOWN || part == HS_UNKNOWN ? bytes : HS_MAX(bytes - part, 0);
}

static struct hs_memory_use poll_machine(const char *root)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    read_file(root, "proc/meminfo", &text);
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
    read_file(folder, "memory.stat", &statistics);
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
    hs_vec_each (folder, &limit->cgroups) {
        read_file(*folder, names->events, &text);
        if (field(&text, "oom_kill") != HS_UNKNOWN)
            return field(&text, "oom_kill");
    }
    read_file(limit->root, "proc/vmstat", &text);
    return field(&text, "oom_kill");
}

struct hs_memory_use hs_memory_limit_poll(const struct hs_memory_limit *limit)
{
    const struct file_names *names = limit->is_v1 ? &V1 : &V2;
    struct hs_memory_use tightest = {.limit = HS_UNKNOWN};
    hs_vec_each (folder, &limit->cgroups) {
        struct hs_memory_use use = poll_cgroup(*folder, names, folder == hs_vec_last(&limit->cgroups));
        if (room(use) < room(tightest))
            tightest = use;
    }
    struct hs_memory_use machine = poll_machine(limit->root);
    if (tightest.limit == HS_UNKNOWN || room(machine) < room(tightest))
        tightest = machine;
    tightest.oom_kills = count_kills(limit, names);
    return tightest;
}
