/*
 * torch's cache of pinned host memory, which pin_memory() draws on. It rounds each request up to a power of
 * two, never splits a block, and keeps every one until it is told to empty itself.
 */
#pragma once

#include "allocator/cuda/cuda.h"

typedef HS_VEC(struct hs_cuda_block) hs_pinned_blocks;

/*
 * Fills an empty vector, by address, if `allocator` is the host allocator. It stays empty for any other
 * object: the allocator lists its blocks twice, as a set and by address, and the two must agree.
 */
void hs_pinned_read(struct hs_target *target, hs_addr allocator, hs_pinned_blocks *blocks);
