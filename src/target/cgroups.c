#include "target/cgroups.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"

#define LARGEST_FILE (16 * HS_MIB)
enum {
    MOUNT_ROOT_FIELD = 3,
    MOST_DEPTH = 64,
    DECIMAL = 10,
};

void hs_cgroup_read(const char *folder, const char *name, struct hs_text *text)
{
    HS_AUTO_FREE char *path = hs_format("%s/%s", folder, name);
    hs_text_truncate(text, 0);
    struct hs_error *error = path ? hs_file_read(path, LARGEST_FILE, text) : NULL;
    if (error)
        hs_text_truncate(text, 0);
    hs_error_destroy(error);
}

static bool lists(char *names, const char *controller)
{
    while (names)
        if (strcmp(strsep(&names, ","), controller) == 0)
            return true;
    return false;
}

/* Lines read "4:memory:/path" in version 1, and "0::/path" in version 2. A hybrid has both. */
static const char *find_cgroup(char *lines, const char *controller, bool *is_v1)
{
    const char *unified = NULL;
    while (lines) {
        char *path = strsep(&lines, "\n");
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        if (path && !*controllers)
            unified = path;
        *is_v1 = path && lists(controllers, controller);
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
static void add_folders_of_mount(struct hs_cgroups *cgroups, const char *root, char *line, const char *cgroup)
{
    char *rest = strstr(line, " - ");
    if (!rest)
        return;
    *rest = '\0';
    rest += strlen(" - ");
    const char *type = strsep(&rest, " ");
    strsep(&rest, " ");
    if (cgroups->is_v1 ? strcmp(type, "cgroup") != 0 || !lists(rest, cgroups->controller)
                       : strcmp(type, "cgroup2") != 0)
        return;
    for (int skipped = 0; skipped < MOUNT_ROOT_FIELD; skipped++)
        strsep(&line, " ");
    const char *top = strsep(&line, " ");
    const char *point = strsep(&line, " ");
    const char *below = point ? path_below(cgroup, top) : NULL;
    for (size_t length = below ? strlen(below) : 0; below && cgroups->folders.count < MOST_DEPTH;) {
        hs_vec_push(&cgroups->folders,
                    hs_arena_printf(&cgroups->arena, "%s%s%.*s", root, point, (int)length, below));
        const char *slash = memrchr(below, '/', length);
        if (!slash)
            break;
        length = (size_t)(slash - below);
    }
}

void hs_cgroups_init(struct hs_cgroups *cgroups, const char *root, int64_t pid, const char *controller)
{
    *cgroups = (struct hs_cgroups){.controller = controller};
    cgroups->root = hs_arena_string(&cgroups->arena, root);
    HS_AUTO_TEXT struct hs_text memberships = {0};
    HS_AUTO_TEXT struct hs_text mounts = {0};
    hs_cgroup_read(root, hs_arena_printf(&cgroups->arena, "proc/%" PRId64 "/cgroup", pid), &memberships);
    /* The kernel spells the path for the reader's cgroup namespace, so it is the reader's mounts that fit. */
    hs_cgroup_read(root, "proc/self/mountinfo", &mounts);
    const char *cgroup = find_cgroup(memberships.items, controller, &cgroups->is_v1);
    for (char *lines = mounts.items; cgroup && lines && !cgroups->folders.count;)
        add_folders_of_mount(cgroups, cgroups->root, strsep(&lines, "\n"), cgroup);
    if (!cgroup || cgroups->folders.count)
        return;
    /* From a sidecar, the job's cgroup is mounted only in the job's own root. */
    const char *own_root = hs_arena_printf(&cgroups->arena, "%s/proc/%" PRId64 "/root", root, pid);
    hs_cgroup_read(root, hs_arena_printf(&cgroups->arena, "proc/%" PRId64 "/mountinfo", pid), &mounts);
    for (char *lines = mounts.items; lines && !cgroups->folders.count;)
        add_folders_of_mount(cgroups, own_root, strsep(&lines, "\n"), cgroup);
}

void hs_cgroups_deinit(struct hs_cgroups *cgroups)
{
    hs_vec_deinit(&cgroups->folders);
    hs_arena_deinit(&cgroups->arena);
}

/* Version 2 has "150000 100000" or "max 100000" in one file. Version 1 has a file for each, and -1 for no
 * quota. */
static size_t quota_of(const char *folder, bool is_v1)
{
    HS_AUTO_TEXT struct hs_text first = {0};
    HS_AUTO_TEXT struct hs_text second = {0};
    hs_cgroup_read(folder, is_v1 ? "cpu.cfs_quota_us" : "cpu.max", &first);
    if (is_v1)
        hs_cgroup_read(folder, "cpu.cfs_period_us", &second);
    char *rest = NULL;
    long long quota = strtoll(hs_text_string(&first), &rest, DECIMAL);
    long long period = strtoll(is_v1 ? hs_text_string(&second) : rest, NULL, DECIMAL);
    return quota > 0 && period > 0 ? (size_t)((quota - 1) / period + 1) : 0;
}

size_t hs_cgroup_cores(const char *root, int64_t pid)
{
    HS_CLEANUP(hs_cgroups_deinit) struct hs_cgroups cgroups;
    hs_cgroups_init(&cgroups, root, pid, "cpu");
    size_t fewest = 0;
    hs_vec_each (folder, &cgroups.folders) {
        size_t cores = quota_of(*folder, cgroups.is_v1);
        fewest = cores && (!fewest || cores < fewest) ? cores : fewest;
    }
    return fewest;
}
