/*
 * How much memory a running process has in use, read from its allocator's own state with no pause. Resident
 * memory will not do, since allocators keep what a step frees. A job that has tensors on a GPU is measured
 * there.
 */
#pragma once

#include "allocator/glibc/usage.h"
#include "analysis/layers/peak.h"
#include "capture/snapshot/plan.h"

struct hs_gauge {
    enum hs_peak_gauge kind;
    HS_VEC(hs_addr) cuda_counters; /* each device's allocated bytes */
    struct hs_glibc_usage malloc;
};

/* `target` is live. Call deinit afterwards. */
void hs_gauge_init(struct hs_gauge *gauge, struct hs_target *target);
void hs_gauge_deinit(struct hs_gauge *gauge);

/* Of the live target or of a snapshot of it. HS_UNKNOWN if there is no gauge, or the allocator was in
 * mid-change. */
int64_t hs_gauge_read(const struct hs_gauge *gauge, struct hs_target *target);
/* The bytes of a snapshot's tensors where the gauge measures: unlike the gauge, without malloc's other users.
 */
int64_t hs_gauge_tensor_bytes(const struct hs_gauge *gauge, const struct hs_copy_plan *plan,
                              struct hs_target *snapshot);
