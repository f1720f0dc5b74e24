/* The GPU request that a job failed on, from what its supervisor noted. */
#pragma once

#include "analysis/gpu/gpu_memory.h"

/*
 * NULL unless the target was captured for running out of GPU memory. `device` gets the index of the device,
 * or HS_UNKNOWN. The failure's `gpu` and `step_depth` are left for the caller.
 */
struct hs_gpu_failure *hs_gpu_failure_read(const struct hs_target *target, struct hs_report *report,
                                           int64_t *device);
