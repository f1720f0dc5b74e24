#include "capture/snapshot/cache.h"

static struct hs_cached_estimate *entry_for(struct hs_snapshot_cache *cache, const struct hs_copy_plan *plan)
{
    int64_t pid = plan->target->process.pid;
    hs_vec_each (entry, &cache->processes)
        if (entry->pid == pid)
            return entry;
    bool is_added = hs_vec_push(&cache->processes, (struct hs_cached_estimate){.pid = pid});
    return is_added ? hs_vec_last(&cache->processes) : NULL;
}

static void swap_estimates(struct hs_snapshot_cache *cache, struct hs_copy_plan *plan)
{
    struct hs_cached_estimate *entry = entry_for(cache, plan);
    if (!entry)
        return;
    struct hs_copy_estimate cached = entry->estimate;
    entry->estimate = plan->estimate;
    plan->estimate = cached;
}

void hs_snapshot_cache_lend(struct hs_snapshot_cache *cache, struct hs_copy_plan *plan)
{
    swap_estimates(cache, plan);
    plan->may_revise = true;
    plan->spare = &cache->spare;
}

void hs_snapshot_cache_keep(struct hs_snapshot_cache *cache, struct hs_copy_plan *plan)
{
    swap_estimates(cache, plan);
}

void hs_snapshot_cache_deinit(struct hs_snapshot_cache *cache)
{
    hs_vec_each (entry, &cache->processes)
        hs_copy_estimate_deinit(&entry->estimate);
    hs_vec_deinit(&cache->processes);
    hs_spare_block_deinit(&cache->spare);
}
