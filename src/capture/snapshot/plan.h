/*
 * What to copy, worked out while the process runs. A plan only saves time and room: a copy (copy.h) checks
 * it, and is exact however stale the plan is. It is small, so a supervisor can keep one ready.
 */
#pragma once

#include "allocator/cuda/counters.h"
#include "base/progress.h"
#include "capture/snapshot/payloads.h"
#include "target/live/source.h"

/* What reading the running process's heap has shown. A zeroed one is empty. */
struct hs_copy_estimate {
    struct hs_owners owners;
    /* Ordered sets of pages. */
    hs_ranges objects;      /* small objects: copied without a second thought */
    hs_ranges payloads;     /* probably need no copy */
    hs_ranges constants;    /* read-only mappings of files, with no page of their own */
    hs_ranges plain_blocks; /* each apart: see plain.h */
    uint64_t expected_bytes;
};

void hs_copy_estimate_deinit(struct hs_copy_estimate *estimate);

/* The room for a copy beyond what is expected, for what the process allocates before the pause. */
static inline uint64_t hs_copy_spare_bytes(const struct hs_copy_estimate *estimate)
{
    return estimate->expected_bytes / 32 + 8 * HS_MIB;
}

struct hs_copy_plan {
    struct hs_target *target; /* live; it carries the layouts */
    struct hs_payload_kinds kinds;
    HS_VEC(struct hs_module) unrelated; /* see capture/unrelated.h */
    hs_ranges globals; /* the pages of those libraries' zeroed data that point into the heap; ordered */
    struct hs_copy_estimate estimate;
    bool may_revise; /* an update may check the estimate, and keep it, in place of reading the heap again */
    hs_cuda_counters_list cuda_devices;
    struct hs_spare_block *spare; /* borrowed, or NULL: where a copy gets its room, and leaves it */
};

/* Finds the layouts, which may run a compiler. Call deinit whatever it gives. */
struct hs_error *hs_copy_plan_init(struct hs_copy_plan *plan, int64_t pid,
                                   const struct hs_progress *progress);
/* Surveys the process as it is now. It may be called again and again. */
struct hs_error *hs_copy_plan_update(struct hs_copy_plan *plan, const struct hs_progress *progress);
/* Adds to an ordered set the zeroed data of the unrelated libraries that `mappings` still has, less
 * `globals`. */
void hs_copy_plan_unrelated_data(const struct hs_copy_plan *plan, const hs_mappings *mappings,
                                 hs_ranges *pages);
/* Whether the process has exited or called exec, so that the plan is of no more use. */
bool hs_copy_plan_is_void(const struct hs_copy_plan *plan);
void hs_copy_plan_deinit(struct hs_copy_plan *plan);
