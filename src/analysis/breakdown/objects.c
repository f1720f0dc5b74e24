/* Assigns to parts what the walkers found: tensor payloads, pymalloc's pools, and the graph's blocks. */
#include "allocator/pymalloc.h"
#include "analysis/breakdown/parts.h"
#include "base/ranges.h"

/* A block goes whole to what lives in it, unless it is larger by more than this and by more than half. */
#define MOST_PADDING 256

static const enum hs_part_kind BLOCK_PARTS[] = {
    [HS_BLOCK_PYTHON] = HS_PART_PYTHON_OBJECTS,
    [HS_BLOCK_ARRAY] = HS_PART_ARRAYS,
    [HS_BLOCK_TORCH] = HS_PART_GRAPH,
};

/*
 * Assigns `range` to a part. If it fills a block, that is only noted, for the pass over the blocks to take.
 * `block` is the one found last, and is updated.
 */
static void place(struct hs_breakdown *breakdown, enum hs_part_kind part, struct hs_range range,
                  hs_node owner, size_t *block)
{
    const struct hs_block_list *blocks = breakdown->blocks;
    size_t found = hs_block_find(blocks, range.start, *block);
    if (found != HS_NO_BLOCK) {
        *block = found;
        if (hs_block_is_free(blocks, found))
            return;
        struct hs_range whole = hs_block_range(blocks, found);
        uint64_t size = hs_range_size(range);
        if (hs_range_size(whole) <= size + HS_MAX(size, MOST_PADDING) && !breakdown->block_owners[found]) {
            breakdown->block_owners[found] = owner;
            breakdown->block_parts[found] = (uint8_t)part;
            /* A tensor may borrow part of an array's buffer, and comes first. */
            if (part != HS_PART_TENSORS || size < HS_GRANULE)
                return;
        }
        if (breakdown->block_owners[found] && part != HS_PART_TENSORS)
            return;
        range = hs_range_common(range, whole);
    }
    hs_breakdown_take(breakdown, part, range);
}

static void describe_mapped_payload(struct hs_breakdown *breakdown, hs_addr address, int64_t bytes)
{
    const struct hs_mapping *mapping = hs_target_mapping_at(breakdown->target, address);
    if (mapping && mapping->flags & (HS_MAPPING_SHARED | HS_MAPPING_FILE))
        hs_breakdown_describe(breakdown, HS_PART_TENSORS,
                              (struct hs_subtotal){hs_mapping_is_shared_memory(mapping) ? "in shared memory"
                                                                                        : "in mapped files",
                                                   1, bytes});
}

static void add_payloads(struct hs_breakdown *breakdown)
{
    const struct hs_graph *graph = &breakdown->heap->graph;
    const int64_t *assigned = &breakdown->parts[HS_PART_TENSORS].bytes;
    size_t block = 0;
    hs_vec_each (payload, &graph->payloads) {
        if (!payload->size || !hs_is_host_device(graph->devices.items[payload->device]))
            continue;
        int64_t before = *assigned;
        place(breakdown, HS_PART_TENSORS,
              (struct hs_range){payload->address, payload->address + payload->size}, payload->owner, &block);
        if (*assigned > before)
            describe_mapped_payload(breakdown, payload->address, *assigned - before);
    }
}

static void add_pools(struct hs_breakdown *breakdown)
{
    const struct hs_allocations *allocations = &breakdown->heap->native.allocations;
    if (!allocations->has_pools) {
        breakdown->parts[HS_PART_PYMALLOC_FREE].is_unknown = true;
        return;
    }
    struct hs_subtotal in_pools = {.name = "in pymalloc's pools"};
    struct hs_subtotal empty = {.name = "empty pools"};
    struct hs_subtotal partial = {.name = "free blocks and headers of pools in use"};
    hs_vec_each (pool, &allocations->pools) {
        int64_t resident = (int64_t)hs_unclaimed_take(&breakdown->unclaimed, pool->range);
        int64_t used = HS_MIN(resident, (int64_t)pool->used_bytes);
        struct hs_subtotal *spare = pool->used_bytes ? &partial : &empty;
        spare->count++;
        spare->bytes += resident - used;
        in_pools.bytes += used;
    }
    in_pools.count = partial.count;
    breakdown->parts[HS_PART_PYTHON_OBJECTS].bytes += in_pools.bytes;
    breakdown->parts[HS_PART_PYMALLOC_FREE].bytes += empty.bytes + partial.bytes;
    hs_breakdown_describe(breakdown, HS_PART_PYTHON_OBJECTS, in_pools);
    hs_breakdown_describe(breakdown, HS_PART_PYMALLOC_FREE, empty);
    hs_breakdown_describe(breakdown, HS_PART_PYMALLOC_FREE, partial);
}

/* Shared memory has a part of its own. */
static void add_mapped(struct hs_breakdown *breakdown, struct hs_range range)
{
    if (hs_mapping_is_anonymous(hs_target_mapping_at(breakdown->target, range.start)))
        hs_breakdown_describe(breakdown, HS_PART_ARRAYS,
                              (struct hs_subtotal){"mapped by extensions", 1,
                                                   hs_breakdown_take(breakdown, HS_PART_ARRAYS, range)});
}

static void add_graph_blocks(struct hs_breakdown *breakdown)
{
    size_t block = 0;
    hs_vec_each (owned, &breakdown->heap->graph.blocks) {
        struct hs_range range = {owned->address, (hs_addr)owned->address + owned->size};
        /* The pass over the allocators' blocks sorts these by C++ type. */
        if (owned->class == HS_BLOCK_NATIVE)
            continue;
        if (owned->class == HS_BLOCK_MAPPED) {
            add_mapped(breakdown, range);
            continue;
        }
        /* Most lie in pools, which are assigned already. */
        if (owned->size >= HS_GRANULE || hs_unclaimed_near(&breakdown->unclaimed, range.start))
            place(breakdown, BLOCK_PARTS[owned->class], range, owned->owner, &block);
    }
}

void hs_breakdown_add_objects(struct hs_breakdown *breakdown)
{
    add_payloads(breakdown);
    add_pools(breakdown);
    add_graph_blocks(breakdown);
}
