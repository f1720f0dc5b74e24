/*
 * Dumps the ranks of a Slurm job, from a login node. It runs this program's own `ps` and `dump` on each node
 * through `srun --overlap`, which also carries their output back. A node that fails costs only its own ranks.
 */
#pragma once

#include "analysis/report.h"
#include "base/progress.h"

#define HS_DEFAULT_NODE_WAIT_SECONDS 60.0

struct hs_slurm_options {
    double node_wait_seconds; /* how long a node may be silent; 0 is the default */
    double max_pause_seconds, peak_wait_seconds; /* for `dump`; 0 if not given */
    const struct hs_progress *progress;
};

struct hs_slurm_rank {
    const char *host; /* inert, and fit for a file's name */
    int64_t pid, rank;
    size_t node;
    bool has_failed;
};

struct hs_slurm_node {
    const char *name, *job; /* each part of a heterogeneous job has its own id */
    size_t next_rank;       /* in the current round */
    bool was_asked;
};

/* A zeroed one is empty. */
struct hs_slurm_job {
    struct hs_slurm_options options;
    const char *program;
    HS_VEC(struct hs_slurm_node) nodes;
    HS_VEC(struct hs_slurm_rank) ranks; /* those of one node are adjacent */
    hs_missing_processes missing;
    struct hs_arena arena;
};

/* Finds the ranks. It is an error if there is none. Call deinit whatever this gives. */
struct hs_error *hs_slurm_job_init(struct hs_slurm_job *job, const char *id, struct hs_slurm_options options);
void hs_slurm_job_deinit(struct hs_slurm_job *job);

/* `dump` is an open file. An error fails that rank alone, unless it is HS_ERROR_CANCELLED. */
typedef struct hs_error *hs_slurm_receiver(void *context, size_t rank, int dump);
/* Dumps each rank that has not failed yet: the nodes at once, and one node's ranks in turn. */
struct hs_error *hs_slurm_job_dump(struct hs_slurm_job *job, hs_slurm_receiver *receive, void *context);
/* For when no rank could be dumped: says why, node by node. */
struct hs_error *hs_slurm_job_failure(const struct hs_slurm_job *job);
