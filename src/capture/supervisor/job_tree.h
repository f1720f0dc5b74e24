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
    bool logs_verdict;   /* its verdict goes to the log, and not only to its report */
};

struct hs_job_process {
    int64_t pid, parent, rank;
    uint64_t start_ticks;
    bool is_python, is_fork, has_torch, is_gone;
    enum hs_process_role role;
    struct hs_text command;
    struct hs_remote program; /* open while it is Python; it stops reading after an exec */
    bool has_new_program;
    bool has_hook; /* its start-up hook has called */

    int64_t rss, own_bytes; /* own_bytes leaves out file pages, which the kernel can reclaim */
    int64_t threads, library_bytes;
    double python_since, libraries_changed_at;
    struct hs_timeline timeline;

    struct hs_tracee tracee;
    struct hs_copy_plan plan;
    struct {
        int64_t library_bytes, own_bytes;
        double seconds, cost;
    } planned;
    struct hs_task_request next;
    struct hs_supervised_task task; /* in progress if its request has a kind */
    unsigned routine_failures;      /* plans and baselines */
    struct {
        struct hs_target *copy; /* or NULL; see gpu_copy.c */
        double requested_at;
        int connection; /* on which the hook waits for that copy, or -1 */
    } gpu;
    int hook_connection;   /* on which its hook waits, or -1 */
    double failed_at;      /* when it raised or began to die, or 0 */
    bool wants_peer_dumps; /* the others are to be captured once it has been copied */
    double copied_at;      /* when it was copied */
    bool is_death_handled, has_logged_skip;
    struct hs_record record;
};

struct hs_job_tree {
    struct hs_job_process **items;
    size_t count, capacity;
    int64_t root;
    bool is_root_own_child;
    int64_t shared_bytes; /* counted more than once in the sum of own_bytes */
    int64_t last_bytes;
    double shared_due_at;
};

/* Finds new processes, and those that have gone or run another program. */
void hs_job_tree_scan(struct hs_job_tree *tree, double now);
/* Adds a process whose hook has connected. NULL if it is not below the root, or cannot be read. */
struct hs_job_process *hs_job_tree_add_python(struct hs_job_tree *tree, int64_t pid, double now);
/* Reads each process's memory use, and gives the job's. From `exact_from` up, shared pages count once. */
int64_t hs_job_tree_measure(struct hs_job_tree *tree, int64_t exact_from, double now);

struct hs_job_process *hs_job_tree_find(const struct hs_job_tree *tree, int64_t pid);
/* A rank, or a worker that has outgrown its parent: a process whose heap may explain the job's memory. */
bool hs_job_tree_is_major(const struct hs_job_tree *tree, const struct hs_job_process *process);
/* The major process with the most memory, or NULL. */
struct hs_job_process *hs_job_tree_largest(const struct hs_job_tree *tree);
/* "rank 1 (pid 4242)", "worker 4250" or "process 4242". */
struct hs_process_label {
    char text[64];
} hs_process_label(const struct hs_job_process *process);
/* The process must have no task and no traced thread. */
void hs_job_process_destroy(struct hs_job_process *process);
