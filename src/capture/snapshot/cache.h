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
        int64_t own_bytes; /* the process's anonymous memory when the estimate was made */
        struct hs_copy_estimate estimate;
    }) processes;
};

/* In place of hs_copy_plan_update, which it calls only if the process has changed much. */
struct hs_error *hs_snapshot_cache_plan(struct hs_snapshot_cache *cache, struct hs_copy_plan *plan,
                                        const struct hs_progress *progress);
/* Takes the estimate from that plan, if `snapshot` has shown it to be good. */
void hs_snapshot_cache_keep(struct hs_snapshot_cache *cache, struct hs_copy_plan *plan,
                            const struct hs_target *snapshot);
void hs_snapshot_cache_deinit(struct hs_snapshot_cache *cache);
