/*
 * How close a process is to being killed for memory: the limits of its cgroup (v1 or v2) and of those above
 * it, and the machine's memory. Page cache that the kernel can reclaim is not counted as used.
 *
 * init finds the files once. A poll reads two small files for each limit, so it can be done many times a
 * second, and it still works after the process has gone.
 */
#pragma once

#include "target/cgroups.h"

struct hs_memory_limit {
    struct hs_cgroups cgroups;
};

/* Of the limit that has the least room left. A figure that cannot be told is HS_UNKNOWN. */
struct hs_memory_use {
    int64_t limit, used;
    const char
        *cgroup; /* its folder, or NULL for the machine's memory; it lives as the hs_memory_limit does */
    int64_t oom_kills; /* so far, in the process's cgroup; where that is not known, on the machine */
};

/* `root` is put before /proc and each cgroup path: "" except in tests. */
void hs_memory_limit_init(struct hs_memory_limit *limit, const char *root, int64_t pid);
void hs_memory_limit_deinit(struct hs_memory_limit *limit);
struct hs_memory_use hs_memory_limit_poll(const struct hs_memory_limit *limit);
