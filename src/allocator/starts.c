#include "allocator/starts.h"

struct hs_starts_leaf *hs_starts_make_leaf(struct hs_starts *starts, hs_addr address)
{
    starts->table.leaf_bytes = sizeof(struct hs_starts_leaf);
    return hs_address_table_add(&starts->table, address);
}

void hs_starts_add_pools(struct hs_starts *starts, const hs_pools *pools)
{
    hs_vec_each (pool, pools) {
        /* A pool is aligned to its size, so it lies in one leaf. */
        struct hs_starts_leaf *leaf = hs_starts_make_leaf(starts, pool->range.start);
        for (hs_addr page = pool->range.start; leaf && page < pool->range.end; page += HS_GRANULE)
            leaf->is_pool[page % HS_LEAF_SPAN / HS_GRANULE] = true;
    }
}

uint64_t hs_starts_count_in(const struct hs_starts *starts, struct hs_range range)
{
    uint64_t count = 0;
    for (uint64_t unit = range.start / HS_START_UNIT, end = range.end / HS_START_UNIT; unit < end;)
        count += (uint64_t)__builtin_popcountll(hs_starts_next_bits(starts, &unit, end));
    return count;
}

void hs_starts_deinit(struct hs_starts *starts)
{
    hs_address_table_deinit(&starts->table);
}
