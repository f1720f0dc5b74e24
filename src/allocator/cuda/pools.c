#include "allocator/cuda/pools.h"

enum {
    /* How far the first pool may be from the counters, or from the start of a PrivatePool. */
    POOL_REACH = 256,
    MOST_TREES = 4,
};

/* A BlockPool is some sets of blocks, the free ones first; whether it is small; and its PrivatePool. */
struct pool_layout {
    uint64_t trees, size;
};

struct pool_tail {
    uint8_t is_small;
    hs_addr owner;
};

/* An item of the table of private pools. */
struct private_pool {
    uint64_t id[2];
    hs_addr address;
};

static hs_addr next_tree(struct hs_target *target, hs_addr start)
{
    for (hs_addr at = start; at < start + POOL_REACH; at += HS_WORD)
        if (hs_is_tree(target, at))
            return at;
    return 0;
}

static bool is_pool(struct hs_target *target, const struct pool_layout *layout, hs_addr address,
                    struct pool_tail expected)
{
    struct pool_tail tail;
    return hs_is_tree(target, address) &&
           hs_read(&target->memory, address + layout->trees * HS_TREE_BYTES, &tail, sizeof(tail)) &&
           tail.is_small == expected.is_small && tail.owner == expected.owner;
}

/* Pools are declared in pairs: the large one, then the small one. */
static bool is_pair(struct hs_target *target, const struct pool_layout *layout, hs_addr large, hs_addr owner)
{
    return is_pool(target, layout, large, (struct pool_tail){false, owner}) &&
           is_pool(target, layout, large + layout->size, (struct pool_tail){true, owner});
}

static bool find_layout(struct hs_target *target, hs_addr large, struct pool_layout *layout)
{
    while (layout->trees < MOST_TREES && hs_is_tree(target, large + layout->trees * HS_TREE_BYTES))
        layout->trees++;
    hs_addr small = next_tree(target, large + layout->trees * HS_TREE_BYTES);
    layout->size = small - large;
    return small && is_pair(target, layout, large, 0);
}

/* Replaces each address with the pointer that is stored there. */
static bool follow(struct hs_target *target, hs_addresses *items)
{
    hs_vec_each (item, items)
        if (!hs_read_u64(&target->memory, *item, item))
            return false;
    return true;
}

static bool add_pair(struct hs_cuda_pools *pools, struct hs_target *target, const struct pool_layout *layout,
                     hs_addr large, const uint64_t id[2])
{
    for (uint64_t is_small = 0; is_small < 2; is_small++) {
        struct hs_cuda_pool pool = {large + is_small * layout->size, {id[0], id[1]}, is_small};
        if (!hs_vec_push(&pools->list, pool) || !hs_tree_items(target, pool.address, &pools->free) ||
            pools->free.count > hs_target_most_items(target))
            return false;
    }
    return true;
}

/* The large pool of the PrivatePool that the table's `item` leads to, or 0. */
static hs_addr read_private_pool(struct hs_target *target, const struct pool_layout *layout, hs_addr item,
                                 struct private_pool *pool)
{
    if (!hs_read(&target->memory, item, pool, sizeof(*pool)))
        return 0;
    hs_addr large = next_tree(target, pool->address);
    return large && is_pair(target, layout, large, pool->address) ? large : 0;
}

/* Their table is the first whose items lead to pools that point back. The next lists some of them again. */
static bool add_private_pools(struct hs_cuda_pools *pools, struct hs_target *target,
                              const struct pool_layout *layout, struct hs_range fields)
{
    HS_AUTO_VEC hs_addresses items = {0};
    for (hs_addr at = fields.start; at < fields.end; at += HS_WORD) {
        struct private_pool pool;
        items.count = 0;
        if (!hs_flat_table_items(target, at, sizeof(pool), &items) || !items.count ||
            !read_private_pool(target, layout, items.items[0], &pool))
            continue;
        hs_vec_each (item, &items) {
            hs_addr large = read_private_pool(target, layout, *item, &pool);
            if (!large || !add_pair(pools, target, layout, large, pool.id))
                return false;
        }
        break;
    }
    return true;
}

static int by_address(const void *left, const void *right)
{
    return HS_ORDER(((const struct hs_cuda_pool *)left)->address,
                    ((const struct hs_cuda_pool *)right)->address);
}

bool hs_cuda_pools_init(struct hs_cuda_pools *pools, struct hs_target *target,
                        const struct hs_cuda_counters *counters, hs_addr end)
{
    *pools = (struct hs_cuda_pools){0};
    struct pool_layout layout = {0};
    hs_addr large = next_tree(target, counters->ooms);
    if (!large || !find_layout(target, large, &layout))
        return false;
    pools->has_unmapped_blocks = layout.trees > 1;
    hs_addr active = hs_flat_table_from(target, large + 2 * layout.size);
    if (!active || !hs_flat_table_items(target, active, HS_WORD, &pools->active) ||
        !add_pair(pools, target, &layout, large, (const uint64_t[2]){0}) ||
        !add_private_pools(pools, target, &layout, (struct hs_range){active + HS_FLAT_TABLE_BYTES, end}))
        return false;
    hs_vec_sort(&pools->list, by_address);
    return follow(target, &pools->active) && follow(target, &pools->free);
}

void hs_cuda_pools_deinit(struct hs_cuda_pools *pools)
{
    hs_vec_deinit(&pools->list);
    hs_vec_deinit(&pools->free);
    hs_vec_deinit(&pools->active);
}

const struct hs_cuda_pool *hs_cuda_pool_at(const struct hs_cuda_pools *pools, hs_addr address)
{
    struct hs_cuda_pool key = {.address = address};
    return bsearch(&key, pools->list.items, pools->list.count, sizeof(key), by_address);
}
