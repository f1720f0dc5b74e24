#include "allocator/cuda/cuda.h"

#include "allocator/cuda/segments.h"

/* More than any device has, and little enough that sums of sizes cannot overflow. */
#define MOST_DEVICE_BYTES (INT64_C(1) << 48)

struct census {
    int64_t allocated_blocks, active_blocks;
};

static bool add_up(struct hs_cuda_device *device, struct census *census)
{
    struct hs_cuda_figures *figures = &device->figures;
    figures->segments = (int64_t)device->segments.count;
    hs_vec_each (block, &device->blocks) {
        if (block->size > (uint64_t)(MOST_DEVICE_BYTES - figures->reserved))
            return false;
        int64_t size = (int64_t)block->size;
        figures->reserved += size;
        if (block->state == HS_CUDA_FREE) {
            figures->cached += size;
            figures->largest_free_block = HS_MAX(figures->largest_free_block, size);
            continue;
        }
        *(block->state == HS_CUDA_ALLOCATED ? &figures->allocated : &figures->pending_free) += size;
        figures->requested += (int64_t)block->requested;
        census->allocated_blocks += block->state == HS_CUDA_ALLOCATED;
        census->active_blocks++;
    }
    return true;
}

static bool read_counter(struct hs_target *target, hs_addr address, int64_t least, int64_t *value)
{
    return hs_read(&target->memory, address, value, sizeof(*value)) && *value >= least &&
           *value <= MOST_DEVICE_BYTES;
}

static bool counter_is(struct hs_target *target, hs_addr address, int64_t expected)
{
    int64_t value = 0;
    return read_counter(target, address, 0, &value) && value == expected;
}

static bool agrees_with_counters(struct hs_target *target, const struct hs_cuda_counters *counters,
                                 struct hs_cuda_device *device)
{
    struct hs_cuda_figures *figures = &device->figures;
    struct census census = {0};
    return add_up(device, &census) && counter_is(target, counters->reserved_bytes, figures->reserved) &&
           counter_is(target, counters->allocated_bytes, figures->allocated) &&
           counter_is(target, counters->active_bytes, figures->allocated + figures->pending_free) &&
           counter_is(target, counters->requested_bytes, figures->requested) &&
           counter_is(target, counters->allocated_blocks, census.allocated_blocks) &&
           counter_is(target, counters->active_blocks, census.active_blocks) &&
           read_counter(target, counters->allocated_bytes + HS_WORD, figures->allocated,
                        &figures->peak_allocated) &&
           read_counter(target, counters->reserved_bytes + HS_WORD, figures->reserved,
                        &figures->peak_reserved) &&
           read_counter(target, counters->retries, 0, &figures->retries) &&
           read_counter(target, counters->ooms, 0, &figures->ooms);
}

static void device_deinit(struct hs_cuda_device *device)
{
    hs_vec_deinit(&device->segments);
    hs_vec_deinit(&device->blocks);
    device->figures = (struct hs_cuda_figures){0};
}

/*
 * The lock is also held through waits for the driver, and in torch 2.0 through the out-of-memory observers.
 * So a held lock does not refuse the reading. It explains one that does not add up, and it makes a pending
 * block suspect: half way through a free, the block looks just like that.
 */
static void read_device(struct hs_target *target, const struct hs_cuda_counters *counters,
                        struct hs_cuda_device *device)
{
    HS_CLEANUP(hs_cuda_pools_deinit) struct hs_cuda_pools pools;
    bool is_locked = (uint32_t)hs_word_or_zero(target, counters->lock);
    if (hs_cuda_pools_init(&pools, target, counters, device->fields.end) &&
        hs_cuda_read_segments(target, &pools, device) && agrees_with_counters(target, counters, device) &&
        !(is_locked && device->figures.pending_free)) {
        device->has_expandable_segments = pools.has_unmapped_blocks;
        return;
    }
    device_deinit(device);
    device->outcome = is_locked ? HS_CUDA_BUSY : HS_CUDA_UNREADABLE;
}

/* The allocators of several devices are often neighbours, and a search in one must not run into the next. */
static struct hs_range fields_of(const hs_cuda_counters_list *all, hs_addr allocator)
{
    struct hs_range fields = {allocator, allocator + HS_CUDA_DEVICE_REACH};
    hs_vec_each (other, all)
        if (other->allocator > allocator)
            fields.end = HS_MIN(fields.end, other->allocator);
    return fields;
}

void hs_cuda_init(struct hs_cuda *cuda, struct hs_target *target)
{
    HS_AUTO_VEC hs_cuda_counters_list all = {0};
    *cuda = (struct hs_cuda){.backend = hs_cuda_find_counters(target, &all)};
    hs_vec_each (counters, &all) {
        struct hs_cuda_device device = {.index = (int)(counters - all.items),
                                        .fields = fields_of(&all, counters->allocator)};
        read_device(target, counters, &device);
        if (!hs_vec_push(&cuda->devices, device))
            device_deinit(&device);
    }
}

void hs_cuda_deinit(struct hs_cuda *cuda)
{
    hs_vec_each (device, &cuda->devices)
        device_deinit(device);
    hs_vec_deinit(&cuda->devices);
}

int64_t hs_cuda_block_at(const struct hs_cuda_device *device, hs_addr address)
{
    size_t low = 0;
    size_t high = device->blocks.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct hs_cuda_block *block = &device->blocks.items[middle];
        if (address < block->address)
            high = middle;
        else if (address - block->address >= block->size)
            low = middle + 1;
        else
            return (int64_t)middle;
    }
    return -1;
}
