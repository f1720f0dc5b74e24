#include "allocator/cuda/pinned.h"

#include "allocator/cuda/containers.h"
#include "base/hash.h"

#define LARGEST_BLOCK (UINT64_C(1) << 42)

enum {
    /* The allocator and each of its pools start on a cache line, with the mutex that guards the two lists. */
    CACHE_LINE = 64,
    POOL_REACH = 1024,
    BLOCK_REACH = 128,
};

struct reader {
    struct hs_target *target;
    uint64_t mutex_bytes;
    bool is_flat;     /* the lists are c10's flat tables, as from torch 2.4, and not the standard library's */
    uint64_t padding; /* in front of a flat set */
};

/* An item of the list by address. */
struct item {
    hs_addr memory, block;
};

/* Up to torch 2.3 a block is its size and address, a mutex, and its state. Later the mutex comes first. */
static bool read_block(const struct reader *self, struct item item, struct hs_cuda_block *block)
{
    struct hs_target *target = self->target;
    hs_addr size = item.block + (self->is_flat ? self->mutex_bytes : 0);
    hs_addr state = item.block + self->mutex_bytes + 2 * HS_WORD;
    /* The count of the events that it waits for is declared just before the set of its streams. */
    hs_addr events = state + HS_WORD;
    while (self->is_flat && !hs_is_flat_table(target, events + HS_WORD + self->padding))
        if ((events += HS_WORD) > state + BLOCK_REACH)
            return false;
    uint8_t is_allocated = 0;
    uint64_t event_count = 0;
    *block = (struct hs_cuda_block){.address = item.memory, .size = hs_word_or_zero(target, size)};
    if (!item.memory || hs_word_or_zero(target, size + HS_WORD) != item.memory || !block->size ||
        block->size > LARGEST_BLOCK || !hs_read(&target->memory, state, &is_allocated, 1) ||
        is_allocated > 1 || !hs_read_u64(&target->memory, events, &event_count))
        return false;
    block->state = is_allocated ? HS_CUDA_ALLOCATED : event_count ? HS_CUDA_PENDING : HS_CUDA_FREE;
    return true;
}

static bool list_both(struct reader *self, hs_addr pool, hs_addresses *set, hs_addresses *map)
{
    struct hs_target *target = self->target;
    hs_addr first = pool + self->mutex_bytes;
    hs_addr table = hs_flat_table_from(target, first);
    self->is_flat = table;
    if (!table)
        return hs_is_unordered(target, first + HS_UNORDERED_BYTES) &&
               hs_unordered_items(target, first, set) &&
               hs_unordered_items(target, first + HS_UNORDERED_BYTES, map);
    self->padding = table - first;
    hs_addr second = hs_flat_table_from(target, table + HS_FLAT_TABLE_BYTES);
    return second && hs_flat_table_items(target, table, HS_WORD, set) &&
           hs_flat_table_items(target, second, sizeof(struct item), map);
}

/* False if `pool` is none. An empty one cannot be told from other pairs of empty tables. */
static bool read_pool(struct reader *self, hs_addr pool, hs_pinned_blocks *blocks)
{
    HS_AUTO_VEC hs_addresses set = {0};
    HS_AUTO_VEC hs_addresses map = {0};
    if (!list_both(self, pool, &set, &map) || set.count != map.count)
        return false;
    size_t before = blocks->count;
    uint64_t balance = 0;
    for (size_t index = 0; index < map.count; index++) {
        struct item item;
        struct hs_cuda_block block;
        if (!hs_read(&self->target->memory, map.items[index], &item, sizeof(item)) ||
            !read_block(self, item, &block) || !hs_vec_push(blocks, block))
            break;
        balance += hs_hash_u64(item.block) - hs_hash_u64(hs_word_or_zero(self->target, set.items[index]));
    }
    if (!balance && blocks->count - before == map.count)
        return true;
    blocks->count = before;
    return false;
}

static hs_addr find_pool(struct reader *self, hs_addr object, hs_pinned_blocks *blocks)
{
    for (hs_addr at = object; object % CACHE_LINE == 0 && at < object + POOL_REACH; at += CACHE_LINE)
        if (read_pool(self, at, blocks))
            return at;
    return 0;
}

/* Later releases have a pool for each CUDA graph too, in a table near the common pool. */
static void read_private_pools(struct reader *self, hs_addr common, hs_pinned_blocks *blocks)
{
    const uint64_t key_bytes = 2 * HS_WORD;
    HS_AUTO_VEC hs_addresses items = {0};
    size_t before = blocks->count;
    for (hs_addr at = common - POOL_REACH; at < common + POOL_REACH && blocks->count == before;
         at += HS_WORD) {
        items.count = 0;
        if (!hs_flat_table_items(self->target, at, key_bytes + HS_WORD, &items))
            continue;
        hs_vec_each (item, &items) {
            hs_addr pool = hs_word_or_zero(self->target, *item + key_bytes);
            bool has_its_key = hs_word_or_zero(self->target, pool) == hs_word_or_zero(self->target, *item);
            if (pool && has_its_key && blocks->count <= hs_target_most_items(self->target))
                find_pool(self, pool, blocks);
        }
    }
}

static int by_address(const void *left, const void *right)
{
    return HS_ORDER(((const struct hs_cuda_block *)left)->address,
                    ((const struct hs_cuda_block *)right)->address);
}

void hs_pinned_read(struct hs_target *target, hs_addr allocator, hs_pinned_blocks *blocks)
{
    struct reader self = {.target = target, .mutex_bytes = hs_mutex_bytes(target)};
    hs_addr common = find_pool(&self, allocator, blocks);
    if (common && self.is_flat)
        read_private_pools(&self, common, blocks);
    hs_vec_sort(blocks, by_address);
    hs_addr end = 0;
    hs_vec_each (block, blocks) {
        if (block->address < end || block->address >= HS_ADDRESS_LIMIT)
            blocks->count = 0;
        end = block->address + block->size;
    }
}
