/*
 * What one look of a watch leaves for the next: the room for its copy, and for each process an estimate that
 * saves reading its heap twice. A zeroed one is empty. It must outlive the snapshots that are taken with it.
 */
#pragma once

#include "capture/snapshot/plan.h"

struct hs_snapshot_cache {
    struct hs_spare_block spare;
    HS_VEC(struct hs_cached_estimate {
        int64_t pid;
        struct hs_copy_estimate estimate;
    }) processes;
};

/* Gives a new plan what there is for its process. Call it before the plan's update. */
void hs_snapshot_cache_lend(struct hs_snapshot_cache *cache, struct hs_copy_plan *plan);
/* Takes the estimate from a plan that has served. */
void hs_snapshot_cache_keep(struct hs_snapshot_cache *cache, struct hs_copy_plan *plan);
void hs_snapshot_cache_deinit(struct hs_snapshot_cache *cache);
