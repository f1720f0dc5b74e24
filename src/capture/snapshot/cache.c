#include "capture/snapshot/cache.h"

#include "target/proc/proc.h"

static struct hs_cached_estimate *entry_for(struct hs_snapshot_cache *cache, const struct hs_copy_plan *plan)
{
    int64_t pid = plan->target->process.pid;
    hs_vec_each (entry, &cache->processes)
        if (entry->pid == pid)
            return entry;
    bool is_added = hs_vec_push(&cache->processes, (struct hs_cached_estimate){.pid = pid});
    return is_added ? hs_vec_last(&cache->processes) : NULL;
}

struct hs_error *hs_snapshot_cache_plan(struct hs_snapshot_cache *cache, struct hs_copy_plan *plan,
                                        const struct hs_progress *progress)
{
    struct hs_cached_estimate *entry = entry_for(cache, plan);
    if (!entry)
        return hs_error_no_memory();
    plan->spare = &cache->spare;
    int64_t own_bytes = hs_proc_own_bytes(hs_proc_living_thread(entry->pid));
    /* What an estimate lacks must be found, and given room, in the pause. Half of the spare room is left for
     * what the process allocates from now on. */
    if (entry->estimate.expected_bytes && own_bytes &&
        (uint64_t)llabs(own_bytes - entry->own_bytes) <= hs_copy_spare_bytes(&entry->estimate) / 2)
        return hs_copy_plan_inherit(plan, &entry->estimate);
    hs_copy_estimate_deinit(&entry->estimate);
    entry->own_bytes = own_bytes;
    return hs_copy_plan_update(plan, progress);
}

void hs_snapshot_cache_keep(struct hs_snapshot_cache *cache, struct hs_copy_plan *plan,
                            const struct hs_target *snapshot)
{
    struct hs_cached_estimate *entry = entry_for(cache, plan);
    uint64_t room = plan->estimate.expected_bytes + hs_copy_spare_bytes(&plan->estimate);
    if (!entry || hs_ranges_size(&snapshot->copied) > room)
        return;
    entry->estimate = plan->estimate;
    plan->estimate = (struct hs_copy_estimate){0};
}

void hs_snapshot_cache_deinit(struct hs_snapshot_cache *cache)
{
    hs_vec_each (entry, &cache->processes)
        hs_copy_estimate_deinit(&entry->estimate);
    hs_vec_deinit(&cache->processes);
    hs_spare_block_deinit(&cache->spare);
}
