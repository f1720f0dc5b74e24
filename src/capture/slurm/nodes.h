/* Asks Slurm which nodes a job runs on. */
#pragma once

#include "base/arena.h"
#include "base/progress.h"
#include "base/vec.h"

struct hs_slurm_options {
    double node_wait_seconds;                    /* how long a node may be silent; 0 is the default */
    double max_pause_seconds, peak_wait_seconds; /* for `dump`; 0 if not given */
    const struct hs_progress *progress;
};

struct hs_slurm_node {
    const char *name, *job; /* each part of a heterogeneous job has its own id */
    size_t next_rank;       /* in the current round */
    bool was_asked;
};
typedef HS_VEC(struct hs_slurm_node) hs_slurm_nodes;

/* `id` is as squeue prints it: 4242, 4242_7 for a task of an array, or 4242+1. The names go in `arena`. */
struct hs_error *hs_slurm_find_nodes(const char *id, const struct hs_slurm_options *options,
                                     struct hs_arena *arena, hs_slurm_nodes *nodes);
