#include "allocator/cuda/segments.h"

#include "base/hash.h"
#include "base/map.h"

enum {
    /* A Block starts with its device and its stream. The fields below come later, by release. */
    STREAM = 8,
    FIRST_PLACE = 16,
    LAST_PLACE = 160,
    SMALLEST_BLOCK = 512,
};

/* The fields that every release declares together, in this order. */
struct block {
    uint64_t size, requested;
    hs_addr pool, address;
    uint8_t is_allocated, is_mapped; /* the second is padding in a release with no expandable segments */
    hs_addr previous, next;
};

struct head {
    hs_addr address, block;
};

struct reader {
    struct hs_target *target;
    const struct hs_cuda_pools *pools;
    struct hs_cuda_device *device;
    uint64_t place; /* of `struct block` in a Block */
    hs_addr end;    /* of the segments so far */
    struct hs_map pending;
    HS_VEC(struct head) heads;
    /* The hashes of the listed blocks, less those of the chained ones. A set of each would cost more. */
    uint64_t free_balance, active_balance;
};

static void reader_deinit(struct reader *self)
{
    hs_map_deinit(&self->pending);
    hs_vec_deinit(&self->heads);
}

static bool read_block(const struct reader *self, hs_addr address, struct block *block)
{
    if (!hs_read(&self->target->memory, address + self->place, block, sizeof(*block)))
        return false;
    if (!self->pools->has_unmapped_blocks)
        block->is_mapped = true;
    return block->is_allocated <= 1 && block->is_mapped <= 1 && block->size &&
           block->size % SMALLEST_BLOCK == 0 && block->address &&
           block->address + block->size > block->address;
}

/* The fields are where a block points at one of the pools. */
static bool find_place(struct reader *self, hs_addr sample)
{
    for (self->place = FIRST_PLACE; self->place <= LAST_PLACE; self->place += HS_WORD) {
        struct block block;
        if (read_block(self, sample, &block) && hs_cuda_pool_at(self->pools, block.pool))
            return true;
    }
    return false;
}

/* An expandable segment's chain has unmapped blocks. As torch does, each run between them is a segment. */
static bool survey(struct reader *self, const hs_addresses *blocks, bool is_active)
{
    hs_vec_each (address, blocks) {
        struct block block;
        struct block previous = {0};
        if (!read_block(self, *address, &block) ||
            (block.previous && !read_block(self, block.previous, &previous)))
            return false;
        *(is_active ? &self->active_balance : &self->free_balance) += hs_hash_u64(*address);
        if (is_active && !block.is_allocated && !hs_map_set(&self->pending, *address, true))
            return false;
        if (!previous.is_mapped && !hs_vec_push(&self->heads, (struct head){block.address, *address}))
            return false;
    }
    return true;
}

static bool add_block(struct reader *self, hs_addr address, const struct block *block)
{
    struct hs_cuda_device *device = self->device;
    enum hs_cuda_block_state state = block->is_allocated                    ? HS_CUDA_ALLOCATED
                                     : hs_map_find(&self->pending, address) ? HS_CUDA_PENDING
                                                                            : HS_CUDA_FREE;
    *(state == HS_CUDA_FREE ? &self->free_balance : &self->active_balance) -= hs_hash_u64(address);
    return device->blocks.count < self->pools->free.count + self->pools->active.count &&
           (state == HS_CUDA_FREE || block->requested <= block->size) &&
           hs_vec_push(&device->blocks,
                       (struct hs_cuda_block){block->address, block->size, block->requested, state});
}

static bool add_segment(struct reader *self, hs_addr address)
{
    struct hs_cuda_device *device = self->device;
    struct block block;
    struct hs_cuda_segment segment = {.first_block = (uint32_t)device->blocks.count};
    int8_t index = -1;
    if (!read_block(self, address, &block) ||
        !hs_read(&self->target->memory, address, &index, sizeof(index)) ||
        !hs_read_u64(&self->target->memory, address + STREAM, &segment.stream))
        return false;
    const struct hs_cuda_pool *pool = hs_cuda_pool_at(self->pools, block.pool);
    if (!pool || index != device->index || block.address < self->end)
        return false;
    memcpy(segment.pool, pool->id, sizeof(segment.pool));
    segment.is_small = pool->is_small;
    segment.address = block.address;
    segment.is_expandable = block.previous;
    while (block.is_mapped) {
        if (!add_block(self, address, &block))
            return false;
        segment.size += block.size;
        segment.block_count++;
        hs_addr next = block.next;
        if (!next)
            break;
        if (!read_block(self, next, &block) || block.previous != address || block.pool != pool->address ||
            block.address != segment.address + segment.size)
            return false;
        address = next;
    }
    self->end = segment.address + segment.size;
    segment.is_expandable |= !block.is_mapped;
    return segment.block_count && hs_vec_push(&device->segments, segment);
}

static int by_address(const void *left, const void *right)
{
    return HS_ORDER(((const struct head *)left)->address, ((const struct head *)right)->address);
}

bool hs_cuda_read_segments(struct hs_target *target, const struct hs_cuda_pools *pools,
                           struct hs_cuda_device *device)
{
    HS_CLEANUP(reader_deinit) struct reader self = {.target = target, .pools = pools, .device = device};
    size_t count = pools->active.count + pools->free.count;
    if (!count)
        return true;
    if (count > UINT32_MAX || !hs_vec_reserve(&device->blocks, count) ||
        !find_place(&self, pools->active.count ? pools->active.items[0] : pools->free.items[0]) ||
        !survey(&self, &pools->active, true) || !survey(&self, &pools->free, false))
        return false;
    hs_vec_sort(&self.heads, by_address);
    hs_vec_each (head, &self.heads)
        if (!add_segment(&self, head->block))
            return false;
    return device->blocks.count == count && !self.free_balance && !self.active_balance;
}
