/*
 * What libtorch_cuda keeps in static variables that no symbol names: the cache of pinned host memory, and the
 * workspaces of cuBLAS. Both are found by following the pointers in the library's data.
 */
#pragma once

#include "allocator/cuda/containers.h"
#include "allocator/cuda/pinned.h"

struct hs_cuda_statics {
    hs_pinned_blocks pinned; /* by address; empty if the cache is empty or was not recognised */
    hs_addresses workspaces; /* the device addresses that torch gave to cuBLAS and cuBLASLt */
};

void hs_cuda_statics_init(struct hs_cuda_statics *statics, struct hs_target *target);
void hs_cuda_statics_deinit(struct hs_cuda_statics *statics);
