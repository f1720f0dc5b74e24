/* The processes of a job: which are Python, what each is for, and how much memory they have. */
#pragma once

#include "analysis/timeline.h"
#include "capture/discover.h"
#include "capture/supervisor/task.h"

/* What is on disk of one process. It outlives the process until its reports are made. */
struct hs_record {
    char *stem; /* of its files; NULL until the first */
    struct hs_capture {
        double seconds; /* on the monotonic clock; 0 if there is none of this kind */
        uint64_t bytes;
        bool needs_report;
    } captures[HS_TASK_KINDS];
    bool is_admitted;    /* it counts against the bound on dumps */
    bool is_provisional; /* a helper that was killed, as a healthy job may do on purpose */
    bool is_foremost;    /* its verdict goes to the log, and not only its report's name */
};

struct hs_member {
    int64_t pid, parent, rank;
    uint64_t start_ticks;
    bool is_python, is_fork, has_torch, is_gone;
    enum hs_process_role role;
    struct hs_text command;
    struct hs_remote program; /* open while it is Python: it tells of an exec */
    bool has_new_program;

    int64_t rss, own_bytes; /* the second leaves out the pages of files, which the kernel can reclaim */
    int64_t threads, library_bytes;
    double python_since, libraries_changed_at;
    struct hs_timeline timeline;

    struct hs_hold hold;
    struct hs_copy_plan plan;
    struct {
        int64_t library_bytes, own_bytes;
        double seconds, cost;
    } planned;
    struct hs_order next;
    struct hs_supervised_task task; /* in progress if its order has a kind */
    unsigned failed_chores;         /* plans and baselines */
    int caller;                     /* the connection on which its hook waits, or -1 */
    double failed_at;               /* when it raised or began to die, or 0 */
    bool summons_peers;             /* the others are to be captured once it has been copied */
    double copied_at;               /* when that was */
    bool has_met_death, has_complained;
    struct hs_record record;
};

struct hs_members {
    struct hs_member **items;
    size_t count, capacity;
    int64_t root;
    bool is_root_own_child;
    int64_t shared_bytes; /* counted more than once in the sum of own_bytes */
    int64_t last_bytes;
    double shared_due_at;
};

/* Finds new processes, and those that have gone or run another program. */
void hs_members_scan(struct hs_members *members, double now);
/* A process that has said that it is Python. NULL if it is not below the root, or cannot be read. */
struct hs_member *hs_members_greet(struct hs_members *members, int64_t pid, double now);
/* Reads each process's memory use, and gives the job's. From `exact_from` up, shared pages count once. */
int64_t hs_members_measure(struct hs_members *members, int64_t exact_from, double now);

struct hs_member *hs_members_find(const struct hs_members *members, int64_t pid);
/* A rank, or a worker that has outgrown its parent: a process whose heap may explain the job's memory. */
bool hs_member_is_principal(const struct hs_members *members, const struct hs_member *member);
/* The principal with the most memory, or NULL. */
struct hs_member *hs_members_largest(const struct hs_members *members);
/* "rank 1 (pid 4242)", "worker 4250" or "process 4242". */
struct hs_member_name {
    char text[64];
} hs_member_name(const struct hs_member *member);
/* It must have no task and no held thread. */
void hs_member_destroy(struct hs_member *member);
