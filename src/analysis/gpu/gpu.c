#include "analysis/gpu/gpu.h"

#include <stdio.h>
#include <stdlib.h>

#include "analysis/gpu/blocks.h"
#include "analysis/gpu/failure.h"

enum {
    MOST_DEVICES = 128,
    LONGEST_NAME = 100,
    /* An error that names no device is put down to one that has less than this part free. */
    NEARLY_FULL_SHARE = 10,
};

struct survey {
    struct hs_gpu_sources sources;
    struct hs_cuda cuda;
    HS_VEC(struct hs_gpu) gpus;
    struct hs_gpu_failure *failure;
    int64_t failed_device;
};

static int index_of(const char *device)
{
    long index = hs_starts_with(device, "cuda:") ? strtol(device + strlen("cuda:"), NULL, 10) : -1;
    return index >= 0 && index < MOST_DEVICES ? (int)index : -1;
}

static const char *why_unread(const struct hs_cuda *cuda, const struct hs_cuda_device *device)
{
    if (cuda->backend == HS_CUDA_MALLOC_ASYNC)
        return "The job uses the cudaMallocAsync back end, whose cache is inside the driver and cannot be "
               "read.";
    if (cuda->backend == HS_CUDA_PLUGGABLE)
        return "The job has plugged in an allocator of its own, whose cache cannot be read.";
    if (device && device->outcome == HS_CUDA_BUSY)
        return "The job was stopped in the middle of a change to torch's allocator, so its cache was not "
               "read. "
               "Look again.";
    return "torch's allocator was not read: heapscope does not know this release's, or its memory is missing "
           "or damaged.";
}

/* What the driver says of a device, or else what the failure does. */
static struct hs_gpu_use use_of(const struct survey *self, int index)
{
    struct hs_gpu_use use = HS_UNKNOWN_GPU_USE;
    hs_vec_each (each, &self->sources.heap->target->gpus)
        if (index_of(each->device) == index)
            return *each;
    if (self->failure && self->failed_device == index) {
        use.total_bytes = self->failure->total_bytes;
        use.free_bytes = self->failure->free_bytes;
    }
    return use;
}

/* The driver is asked a moment after the pause, so its figures need not fit the allocator's. */
static void split_the_rest(struct hs_gpu *gpu, const struct hs_gpu_use *use)
{
    int64_t *parts = gpu->parts;
    int64_t counted = 0;
    for (int part = 0; part < HS_GPU_CONTEXT; part++)
        counted += HS_MAX(parts[part], 0);
    if (use->process_bytes != HS_UNKNOWN)
        parts[HS_GPU_OTHER_PROCESSES] = use->others_bytes;
    if (use->is_outdated || (use->process_bytes != HS_UNKNOWN && use->process_bytes < counted))
        return;
    if (use->process_bytes != HS_UNKNOWN) {
        parts[gpu->allocator ? HS_GPU_CONTEXT : HS_GPU_CACHE_AND_CONTEXT] = use->process_bytes - counted;
        counted = use->process_bytes + HS_MAX(use->others_bytes, 0);
    }
    if (use->total_bytes == HS_UNKNOWN || use->free_bytes == HS_UNKNOWN ||
        use->total_bytes - use->free_bytes < counted)
        return;
    parts[use->process_bytes == HS_UNKNOWN ? HS_GPU_UNATTRIBUTED : HS_GPU_DRIVER] =
        use->total_bytes - use->free_bytes - counted;
    parts[HS_GPU_FREE] = use->free_bytes;
}

static struct hs_gpu new_gpu(struct hs_arena *arena, const char *device, const struct hs_gpu_use *use)
{
    struct hs_gpu gpu = {.device = hs_arena_inert(arena, device, strlen(device), LONGEST_NAME),
                         .index = index_of(device),
                         .total_bytes = use->total_bytes,
                         .free_bytes = use->free_bytes,
                         .process_bytes = use->process_bytes};
    for (int part = 0; part < HS_GPU_PARTS; part++)
        gpu.parts[part] = HS_UNKNOWN;
    hs_list_copy(arena, &gpu.neighbours, &use->neighbours);
    hs_vec_each (neighbour, &gpu.neighbours)
        if (neighbour->name)
            neighbour->name = hs_arena_inert(arena, neighbour->name, strlen(neighbour->name), LONGEST_NAME);
    return gpu;
}

static bool has_tensors(const struct hs_report *report, const char *device)
{
    for (size_t index = 0; report->totals.tensor_bytes && index < report->devices.count; index++)
        if (strcmp(report->devices.items[index], device) == 0)
            return report->totals.tensor_bytes[index];
    return false;
}

static void add_numbered(struct survey *self, int index)
{
    struct hs_report *report = self->sources.report;
    const struct hs_cuda_device *device =
        (size_t)index < self->cuda.devices.count ? &self->cuda.devices.items[index] : NULL;
    const struct hs_cuda_device *read = device && device->outcome == HS_CUDA_READ ? device : NULL;
    struct hs_gpu_use use = use_of(self, index);
    char name[LONGEST_NAME];
    snprintf(name, sizeof(name), "cuda:%d", index);
    bool is_torchs = has_tensors(report, name) || (device && (!read || read->figures.reserved));
    if (!is_torchs && use.process_bytes == HS_UNKNOWN && self->failed_device != index)
        return;
    struct hs_gpu gpu = new_gpu(&report->arena, name, &use);
    if (read) {
        gpu.allocator = hs_arena_copy(&report->arena, &read->figures, 1, sizeof(read->figures));
        gpu.has_expandable_segments = read->has_expandable_segments;
    } else if (is_torchs) {
        gpu.unread = why_unread(&self->cuda, device);
    }
    hs_gpu_join(&self->sources, read, &gpu);
    split_the_rest(&gpu, &use);
    hs_vec_push(&self->gpus, gpu);
}

/* A device whose number in the job is not known goes by its UUID, and no tensors can be set beside it. */
static void add_unnumbered(struct survey *self)
{
    hs_vec_each (use, &self->sources.heap->target->gpus) {
        if (index_of(use->device) >= 0 || use->process_bytes == HS_UNKNOWN)
            continue;
        struct hs_gpu gpu = new_gpu(&self->sources.report->arena, use->device, use);
        gpu.tensor_bytes = HS_UNKNOWN;
        hs_vec_push(&self->gpus, gpu);
    }
}

/* The only device, or the only one that is nearly full. */
static int64_t guess_failed_device(const struct hs_target *target)
{
    int64_t device = HS_UNKNOWN;
    size_t count = 0;
    hs_vec_each (use, &target->gpus) {
        if (target->gpus.count > 1 &&
            (use->free_bytes == HS_UNKNOWN || use->free_bytes > use->total_bytes / NEARLY_FULL_SHARE))
            continue;
        device = index_of(use->device);
        count++;
    }
    return count == 1 ? device : HS_UNKNOWN;
}

static void complete_failure(struct hs_gpu_memory *memory, int64_t device)
{
    struct hs_gpu_failure *failure = memory->failure;
    hs_vec_each (gpu, &memory->gpus) {
        if (gpu->index < 0 || gpu->index != device)
            continue;
        failure->gpu = gpu;
        if (gpu->total_bytes != HS_UNKNOWN && !(failure->is_instant && failure->allowed == HS_UNKNOWN))
            failure->total_bytes = gpu->total_bytes;
        if (failure->free_bytes == HS_UNKNOWN)
            failure->free_bytes = gpu->free_bytes;
        if (gpu->allocator && failure->is_instant) {
            failure->allocated = gpu->allocator->allocated;
            failure->reserved = gpu->allocator->reserved;
        }
    }
}

static struct hs_pinned_memory *sum_pinned(const hs_pinned_blocks *blocks, struct hs_arena *arena)
{
    struct hs_pinned_memory *pinned = blocks->count ? hs_arena_alloc(arena, 1, sizeof(*pinned)) : NULL;
    for (size_t index = 0; pinned && index < blocks->count; index++) {
        const struct hs_cuda_block *block = &blocks->items[index];
        int size_class = block->size > 1 ? 64 - __builtin_clzll(block->size - 1) : 0;
        pinned->blocks++;
        pinned->reserved += (int64_t)block->size;
        *(block->state == HS_CUDA_FREE ? &pinned->cached_by_size[size_class] : &pinned->allocated) +=
            (int64_t)block->size;
    }
    return pinned;
}

void hs_gpu_describe(const struct hs_heap *heap, const struct hs_holders *holders,
                     const struct hs_layers *layers, struct hs_report *report)
{
    struct hs_gpu_memory *memory = report->gpu_memory = hs_arena_alloc(&report->arena, 1, sizeof(*memory));
    if (!memory)
        return;
    HS_CLEANUP(hs_cuda_statics_deinit) struct hs_cuda_statics statics = {0};
    struct survey self = {.sources = {heap, layers, &statics, NULL, report}, .failed_device = HS_UNKNOWN};
    memory->failure = self.failure = hs_gpu_failure_read(heap->target, report, &self.failed_device);
    if (self.failure && self.failed_device == HS_UNKNOWN)
        self.failed_device = guess_failed_device(heap->target);
    HS_AUTO_FREE struct hs_frame_use *uses =
        self.failure ? hs_frame_uses(heap, holders, &self.failure->step_depth) : NULL;
    self.sources.uses = uses;

    hs_cuda_init(&self.cuda, heap->target);
    if (self.cuda.devices.count || self.cuda.backend > HS_CUDA_NATIVE)
        hs_cuda_statics_init(&statics, heap->target);
    for (int index = 0; index < MOST_DEVICES; index++)
        add_numbered(&self, index);
    add_unnumbered(&self);
    hs_list_copy(&report->arena, &memory->gpus, &self.gpus);
    memory->pinned = sum_pinned(&statics.pinned, &report->arena);
    if (memory->failure)
        complete_failure(memory, self.failed_device);
    hs_vec_deinit(&self.gpus);
    hs_cuda_deinit(&self.cuda);
}

void hs_gpu_compare(const struct hs_report *first, struct hs_report *last)
{
    if (!first->gpu_memory || !last->gpu_memory)
        return;
    hs_vec_each (gpu, &last->gpu_memory->gpus)
        hs_vec_each (earlier, &first->gpu_memory->gpus)
            if (gpu->index == earlier->index && gpu->allocator && earlier->allocator)
                gpu->peak_rises = gpu->allocator->peak_allocated != earlier->allocator->peak_allocated;
}
