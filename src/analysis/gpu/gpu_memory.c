#include "analysis/gpu/gpu_memory.h"

static const struct {
    const char *key, *title;
} names[HS_GPU_PARTS] = {
    [HS_TENSOR_PARAMETERS] = {"parameters", "parameters"},
    [HS_TENSOR_BUFFERS] = {"buffers", "buffers"},
    [HS_TENSOR_GRADIENTS] = {"gradients", "gradients"},
    [HS_TENSOR_OPTIMIZER] = {"optimizer", "optimizer state"},
    [HS_TENSOR_ACTIVATIONS] = {"activations", "activations"},
    [HS_TENSOR_OTHER] = {"other_tensors", "other tensors"},
    [HS_GPU_ROUNDING] = {"rounding", "tensors rounded up to whole blocks"},
    [HS_GPU_WORKSPACES] = {"workspaces", "cuBLAS workspaces"},
    [HS_GPU_NO_TENSOR] = {"no_tensor", "allocated by native code, with no tensor"},
    [HS_GPU_PENDING] = {"pending_free", "freed, but waiting for another stream"},
    [HS_GPU_CACHED] = {"cached", "cached by torch, and unused"},
    [HS_GPU_PRIVATE_CACHED] = {"private_pools", "kept for CUDA graphs and memory pools"},
    [HS_GPU_CONTEXT] = {"context", "CUDA context and other libraries"},
    [HS_GPU_CACHE_AND_CONTEXT] = {"cache_and_context", "cache and context"},
    [HS_GPU_OTHER_PROCESSES] = {"other_processes", "other processes"},
    [HS_GPU_DRIVER] = {"driver", "the driver, and processes that it does not list"},
    [HS_GPU_UNATTRIBUTED] = {"unattributed", "CUDA context, other libraries and other processes"},
    [HS_GPU_FREE] = {"free", "free"},
};

const char *hs_gpu_part_key(int part)
{
    return names[part].key;
}

const char *hs_gpu_part_title(int part)
{
    return names[part].title;
}

int64_t hs_gpu_room(const struct hs_gpu *gpu)
{
    const struct hs_cuda_figures *allocator = gpu->allocator;
    int64_t room = gpu->free_bytes;
    /* The first release's dumps do not tell what was free. */
    if (room == HS_UNKNOWN && gpu->total_bytes != HS_UNKNOWN && gpu->process_bytes != HS_UNKNOWN)
        room = gpu->total_bytes - gpu->process_bytes;
    if (room == HS_UNKNOWN || gpu->tensor_bytes == HS_UNKNOWN || !allocator)
        return gpu->tensor_bytes == HS_UNKNOWN ? HS_UNKNOWN : room;
    /* The cache is room too, less what each step takes from it. An old peak says nothing of that. */
    int64_t step = gpu->peak_rises ? allocator->peak_allocated - allocator->allocated : 0;
    return HS_MAX(room + gpu->parts[HS_GPU_CACHED] - step, 0);
}
