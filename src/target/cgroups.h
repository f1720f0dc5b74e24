/* Finds the folders of a process's cgroup (v1 or v2) and of those above it, and reads their files. */
#pragma once

#include "base/arena.h"
#include "base/text.h"
#include "base/vec.h"

struct hs_cgroups {
    const char *root, *controller;
    hs_strings folders; /* the process's own, then each parent that is visible */
    bool is_v1;
    struct hs_arena arena;
};

/* `root` is put before /proc and each cgroup path: "" except in tests. `controller` is "memory" or "cpu". */
void hs_cgroups_init(struct hs_cgroups *cgroups, const char *root, int64_t pid, const char *controller);
void hs_cgroups_deinit(struct hs_cgroups *cgroups);
/* Leaves `text` empty if the file cannot be read. */
void hs_cgroup_read(const char *folder, const char *name, struct hs_text *text);
/* The tightest quota of processor time over the process, rounded up to whole cores; 0 if there is none. */
size_t hs_cgroup_cores(const char *root, int64_t pid);
