/*
 * Where the CUDA allocator keeps each device's lock and counters. None of these addresses changes once CUDA
 * is in use, and finding them takes a few pages, so they can be found in a running process and then polled.
 */
#pragma once

#include "allocator/cuda/device.h"

/* Each counter is an int64_t, which its peak follows. */
struct hs_cuda_counters {
    hs_addr allocator; /* the DeviceCachingAllocator */
    hs_addr lock;      /* a uint32_t, which is not 0 while a thread is inside the allocator */
    hs_addr allocated_blocks, active_blocks;
    hs_addr allocated_bytes, reserved_bytes, active_bytes, requested_bytes;
    hs_addr retries, ooms;
};

/* One for each device, in torch's order. */
typedef HS_VEC(struct hs_cuda_counters) hs_cuda_counters_list;

/* Appends nothing before the first use of CUDA, for another back end, or for an unknown release. */
enum hs_cuda_backend hs_cuda_find_counters(struct hs_target *target, hs_cuda_counters_list *devices);
