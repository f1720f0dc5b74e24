/*
 * Dumps the ranks of a Slurm job, from a login node. It runs this program's own `ps` and `dump` on each node
 * through `srun --overlap`, which also carries their output back. A node that fails costs only its own ranks.
 */
#pragma once

#include "analysis/report.h"
#include "capture/slurm/nodes.h"

#define HS_DEFAULT_NODE_WAIT_SECONDS 60.0

struct hs_slurm_rank {
    const char *host; /* inert, and fit for a file's name */
    int64_t pid, rank;
    size_t node;
    bool has_failed;
};

/* A zeroed one is empty. */
struct hs_slurm_job {
    struct hs_slurm_options options;
    const char *program;
    hs_slurm_nodes nodes;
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
