/* Why a process cannot be inspected, and what the user can do about it. */
#pragma once

#include "base/error.h"
#include "target/proc/proc.h"

/* Refuses a /proc whose pids are not those that this process uses. */
struct hs_error *hs_access_check_proc(void);
/* Turns a thread's id into its process's, and finds a living thread. Refuses what has no memory to read. */
struct hs_error *hs_access_find(int64_t *pid, int64_t *thread);
/* The cause of `errnum`, which the kernel gave for reading or tracing `thread`. */
struct hs_error *hs_access_explain(int64_t pid, int64_t thread, int errnum);

/* All that the kernel weighs when it allows tracing. */
struct hs_access_facts {
    struct hs_proc_status own, target;
    int64_t yama_scope; /* 0 without Yama */
    bool is_dumpable;
    bool in_other_user_namespace;
    bool ptrace_is_filtered; /* by seccomp */
};

/* Names the cause of a refused permission, from those facts. */
struct hs_error *hs_access_judge(const struct hs_access_facts *facts);
