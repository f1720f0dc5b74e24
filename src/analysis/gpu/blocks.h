/* Joins the allocator's blocks to the tensors in them, and so to roles and holders. */
#pragma once

#include "allocator/cuda/statics.h"
#include "analysis/gpu/frames.h"
#include "analysis/gpu/gpu_memory.h"
#include "analysis/layers/layers.h"

struct hs_gpu_sources {
    const struct hs_heap *heap;
    const struct hs_layers *layers;
    const struct hs_cuda_statics *statics;
    const struct hs_frame_use *uses; /* for each of the report's holders; or NULL */
    struct hs_report *report;
};

/*
 * Fills in the parts of `gpu` that torch has, its holdings, and its segments and blocks. `device` is NULL if
 * the allocator could not be read: then only the tensors are counted.
 */
void hs_gpu_join(const struct hs_gpu_sources *sources, const struct hs_cuda_device *device,
                 struct hs_gpu *gpu);
