#include "analysis/gpu/blocks.h"

enum {
    MOST_HOLDINGS = 64,
    /* A segment is nearly empty if no more than one part in this many is in use. */
    NEARLY_EMPTY_SHARE = 10,
};

struct join {
    const struct hs_gpu_sources *sources;
    const struct hs_cuda_device *device;
    struct hs_gpu *gpu;
    struct hs_gpu_holding *holdings; /* for each of the report's holders */
    int64_t *in_segment;             /* for each too: its bytes in the segment at hand */
};

static void copy_blocks(struct join *self)
{
    struct hs_arena *arena = &self->sources->report->arena;
    struct hs_gpu *gpu = self->gpu;
    const struct hs_cuda_device *device = self->device;
    gpu->blocks.items = hs_arena_alloc(arena, device->blocks.count + 1, sizeof(*gpu->blocks.items));
    if (!gpu->blocks.items)
        return;
    hs_list_copy(arena, &gpu->segments, &device->segments);
    hs_vec_each (segment, &gpu->segments) {
        const uint8_t parts[] = {[HS_CUDA_FREE] =
                                     hs_cuda_is_private(segment) ? HS_GPU_PRIVATE_CACHED : HS_GPU_CACHED,
                                 [HS_CUDA_ALLOCATED] = HS_GPU_NO_TENSOR,
                                 [HS_CUDA_PENDING] = HS_GPU_PENDING};
        gpu->uses_expandable_segments |= segment->is_expandable;
        for (uint32_t index = 0; index < segment->block_count; index++) {
            const struct hs_cuda_block *block = &device->blocks.items[segment->first_block + index];
            gpu->blocks.items[gpu->blocks.count++] =
                (struct hs_gpu_block){block->address, (int64_t)block->size, (int64_t)block->requested,
                                      HS_NO_HOLDER,   block->state,         parts[block->state]};
        }
    }
}

/* The allocated block that all of `size` bytes at `address` are in, or NULL. */
static struct hs_gpu_block *block_around(const struct join *self, hs_addr address, uint64_t size)
{
    int64_t index = hs_cuda_block_at(self->device, address);
    struct hs_gpu_block *block =
        (uint64_t)index < self->gpu->blocks.count ? &self->gpu->blocks.items[index] : NULL;
    return block && block->state == HS_CUDA_ALLOCATED &&
                   size <= block->address + (uint64_t)block->size - address
               ? block
               : NULL;
}

static void add_tensors(struct join *self)
{
    const struct hs_heap *heap = self->sources->heap;
    struct hs_gpu *gpu = self->gpu;
    uint32_t device = 0;
    while (device < heap->graph.devices.count && strcmp(heap->graph.devices.items[device], gpu->device) != 0)
        device++;
    hs_vec_each (payload, &heap->graph.payloads) {
        uint32_t row = heap->holder_of[payload->owner];
        if (row >= self->sources->report->holders.count)
            continue;
        struct hs_gpu_holding *holding = &self->holdings[row];
        enum hs_tensor_role role = hs_layers_role_of(self->sources->layers, payload->owner);
        int64_t size = (int64_t)payload->size;
        holding->all_parameter_bytes += role == HS_TENSOR_PARAMETERS ? size : 0;
        if (payload->device != device)
            continue;
        gpu->tensor_bytes += size;
        struct hs_gpu_block *block =
            self->device ? block_around(self, payload->address, payload->size) : NULL;
        if (self->device && !block) {
            gpu->foreign_tensor_bytes += size;
            continue;
        }
        if (block && block->holder == HS_NO_HOLDER) {
            block->holder = row;
            block->part = role;
        }
        gpu->parts[role] += size;
        holding->roles.of[role] += size;
        holding->bytes += size;
        holding->storages++;
    }
}

static void name_workspaces(struct join *self)
{
    hs_vec_each (address, &self->sources->statics->workspaces) {
        struct hs_gpu_block *block = block_around(self, *address, 1);
        if (block && block->part == HS_GPU_NO_TENSOR)
            block->part = HS_GPU_WORKSPACES;
    }
}

static void add_segment(struct join *self, const struct hs_cuda_segment *segment)
{
    struct hs_gpu *gpu = self->gpu;
    const struct hs_gpu_block *first = &gpu->blocks.items[segment->first_block];
    int64_t cached = 0;
    uint32_t largest = HS_NO_HOLDER;
    for (const struct hs_gpu_block *block = first; block < first + segment->block_count; block++) {
        cached += block->part == HS_GPU_CACHED ? block->size : 0;
        gpu->parts[block->holder == HS_NO_HOLDER ? block->part : HS_GPU_ROUNDING] += block->size;
        if (block->holder == HS_NO_HOLDER)
            continue;
        self->in_segment[block->holder] += block->size;
        if (largest == HS_NO_HOLDER || self->in_segment[block->holder] > self->in_segment[largest])
            largest = block->holder;
    }
    for (const struct hs_gpu_block *block = first; block < first + segment->block_count; block++)
        if (block->holder != HS_NO_HOLDER)
            self->in_segment[block->holder] = 0;
    /* An expandable segment gives back its free pages wherever they are. */
    int64_t used = (int64_t)segment->size - cached;
    if (segment->is_expandable || !used)
        return;
    if (largest != HS_NO_HOLDER)
        self->holdings[largest].stranded += cached;
    if (used <= (int64_t)segment->size / NEARLY_EMPTY_SHARE)
        gpu->nearly_empty_bytes += cached;
}

static int by_bytes(const void *left, const void *right)
{
    const struct hs_gpu_holding *a = left;
    const struct hs_gpu_holding *b = right;
    return a->bytes != b->bytes ? HS_ORDER(b->bytes, a->bytes) : HS_ORDER(a->holder, b->holder);
}

static int by_stake(const void *left, const void *right)
{
    const struct hs_gpu_holding *a = left;
    const struct hs_gpu_holding *b = right;
    int order = HS_ORDER(b->bytes + b->stranded, a->bytes + a->stranded);
    return order ? order : by_bytes(left, right);
}

static void list_holdings(struct join *self)
{
    struct hs_report *report = self->sources->report;
    HS_AUTO_VEC HS_VEC(struct hs_gpu_holding) list = {0};
    for (size_t row = 0; row < report->holders.count; row++) {
        struct hs_gpu_holding *holding = &self->holdings[row];
        holding->holder = &report->holders.items[row];
        if (self->sources->uses) {
            holding->frame_depth = self->sources->uses[row].depth;
            holding->is_temporary = self->sources->uses[row].is_temporary;
        }
        if (holding->bytes)
            hs_vec_push(&list, *holding);
    }
    hs_vec_sort(&list, by_stake);
    list.count = HS_MIN(list.count, MOST_HOLDINGS);
    hs_vec_sort(&list, by_bytes);
    hs_list_copy(&report->arena, &self->gpu->holdings, &list);
}

void hs_gpu_join(const struct hs_gpu_sources *sources, const struct hs_cuda_device *device,
                 struct hs_gpu *gpu)
{
    size_t holders = sources->report->holders.count;
    HS_AUTO_FREE struct hs_gpu_holding *holdings = hs_alloc(holders + 1, sizeof(*holdings));
    HS_AUTO_FREE int64_t *in_segment = hs_alloc(holders + 1, sizeof(*in_segment));
    struct join self = {sources, device, gpu, holdings, in_segment};
    if (!holdings || !in_segment)
        return;
    for (int part = 0; part < (device ? HS_GPU_CONTEXT : HS_TENSOR_ROLES); part++)
        gpu->parts[part] = 0;
    if (device)
        copy_blocks(&self);
    add_tensors(&self);
    if (device) {
        name_workspaces(&self);
        gpu->parts[HS_GPU_ROUNDING] = gpu->foreign_tensor_bytes - gpu->tensor_bytes;
        hs_vec_each (segment, &gpu->segments)
            add_segment(&self, segment);
    }
    list_holdings(&self);
}
