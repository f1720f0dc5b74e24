/* Rebuilds a device's segments from the chains that its blocks form. */
#pragma once

#include "allocator/cuda/pools.h"

/* False unless the chains are whole, and hold exactly the blocks that `pools` lists. */
bool hs_cuda_read_segments(struct hs_target *target, const struct hs_cuda_pools *pools,
                           struct hs_cuda_device *device);
