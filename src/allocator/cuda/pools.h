/* The BlockPools of one device's allocator, and the blocks that it lists as free or as in use. */
#pragma once

#include "allocator/cuda/containers.h"
#include "allocator/cuda/counters.h"

/* How far into a DeviceCachingAllocator its fields may be. Later releases hold a cudaDeviceProp. */
#define HS_CUDA_DEVICE_REACH (6 * HS_KIB)

struct hs_cuda_pool {
    hs_addr address;
    uint64_t id[2];
    bool is_small;
};

struct hs_cuda_pools {
    HS_VEC(struct hs_cuda_pool) list; /* by address */
    hs_addresses free, active;        /* the Blocks; an active one is allocated or pending */
    bool has_unmapped_blocks;         /* this release has expandable segments */
};

/* False if what it finds contradicts itself. Call deinit whatever it gives. */
bool hs_cuda_pools_init(struct hs_cuda_pools *pools, struct hs_target *target,
                        const struct hs_cuda_counters *counters, hs_addr end);
void hs_cuda_pools_deinit(struct hs_cuda_pools *pools);
const struct hs_cuda_pool *hs_cuda_pool_at(const struct hs_cuda_pools *pools, hs_addr address);
