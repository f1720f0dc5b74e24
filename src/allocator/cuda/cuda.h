/*
 * torch's CUDA caching allocator, read from the host memory in which it keeps its books.
 *
 * A segment is one piece of device memory that the allocator got from the driver. It is cut into blocks that
 * meet end to end. The types are in none of torch's headers, so their fields are found by their invariants,
 * and a device is given out only if its blocks add up to the allocator's own counters.
 */
#pragma once

#include "allocator/cuda/device.h"

struct hs_cuda {
    enum hs_cuda_backend backend;
    HS_VEC(struct hs_cuda_device) devices; /* empty before the first use of CUDA, or if none was recognised */
};

void hs_cuda_init(struct hs_cuda *cuda, struct hs_target *target);
void hs_cuda_deinit(struct hs_cuda *cuda);
/* The index in `blocks` of the one that `address` is in, or -1. */
int64_t hs_cuda_block_at(const struct hs_cuda_device *device, hs_addr address);
