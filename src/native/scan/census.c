#include "native/scan/census.h"

#include "base/parallel.h"
#include "target/modules.h"
#include "target/rtti.h"

enum {
    MOST_OVERHEAD = (1 << 12) - 1,
    BLOCKS_PER_TASK = 1 << 13,
    PREFETCH_DISTANCE = 16,
};

/* What one slice of malloc's blocks gives. */
struct listed {
    struct hs_native_blocks blocks;
    hs_ranges managed;
};

struct census {
    struct hs_memory *memory;
    const struct hs_allocations *allocations;
    const struct hs_claims *claims;
    struct listed *slices;
    struct hs_native_blocks of_pools;
    bool has_broken_pool;
};

static void list_slice(void *context, struct hs_slice slice)
{
    const struct census *census = context;
    const struct hs_block_list *list = &census->allocations->blocks;
    struct listed listed = {0};
    hs_addr run = 0; /* where the blocks since the last gap start */
    for (size_t block = slice.first; block < slice.end; block++) {
        struct hs_range range = hs_block_range(list, block);
        if (hs_block_state(list, block) == HS_BLOCK_GAP)
            continue;
        run = run ? run : range.start;
        if (block + 1 == slice.end || hs_block_state(list, block + 1) == HS_BLOCK_GAP) {
            hs_vec_push(&listed.managed, (struct hs_range){run, range.end});
            run = 0;
        }
        struct hs_range data =
            hs_block_is_live(list, block) ? hs_block_data(list, block) : (struct hs_range){0};
        uint64_t size = hs_range_size(data);
        if (size && !hs_claims_cover(census->claims, data))
            hs_vec_push(&listed.blocks.list,
                        (struct hs_native_block){
                            .start = data.start,
                            .size = size,
                            .overhead = HS_MIN(HS_MAX(hs_range_size(range), size) - size, MOST_OVERHEAD)});
    }
    census->slices[slice.index] = listed;
}

static void list_malloc_blocks(void *context)
{
    const struct census *census = context;
    hs_parallel_slices(hs_block_count(&census->allocations->blocks), BLOCKS_PER_TASK, list_slice, context);
}

static void list_pool_blocks(void *context)
{
    struct census *census = context;
    HS_AUTO_VEC hs_ranges live = {0};
    hs_vec_each (pool, &census->allocations->pools) {
        /* Most pools hold nothing but what the walk found. */
        if (!pool->used_bytes ||
            hs_starts_count_in(census->claims->starts, pool->range) * pool->step == pool->used_bytes)
            continue;
        live.count = 0;
        census->has_broken_pool |= !hs_pool_live_blocks(pool, census->memory, &live);
        hs_vec_each (block, &live)
            if (!hs_claims_cover(census->claims, *block))
                hs_vec_push(&census->of_pools.list, (struct hs_native_block){.start = block->start,
                                                                             .size = hs_range_size(*block),
                                                                             .is_in_pool = true});
    }
}

/* From the back, so that it needs no second array. */
static void merge(struct hs_native_blocks *into, const struct hs_native_blocks *from)
{
    size_t own = into->list.count;
    size_t other = from->list.count;
    if (!hs_vec_reserve(&into->list, own + other))
        return;
    struct hs_native_block *items = into->list.items;
    for (into->list.count = own + other; other;) {
        size_t place = own + other - 1;
        items[place] = own && items[own - 1].start > from->list.items[other - 1].start
                           ? items[--own]
                           : from->list.items[--other];
    }
}

bool hs_census_list(struct hs_memory *memory, const struct hs_allocations *allocations,
                    const struct hs_claims *claims, struct hs_native_blocks *blocks, hs_ranges *managed)
{
    size_t count = hs_slice_count(hs_block_count(&allocations->blocks), BLOCKS_PER_TASK);
    HS_AUTO_FREE struct listed *slices = hs_alloc(count + 1, sizeof(*slices));
    if (!slices)
        return false;
    struct census census = {.memory = memory, .allocations = allocations, .claims = claims, .slices = slices};
    hs_parallel_pair(list_malloc_blocks, list_pool_blocks, &census);
    for (struct listed *slice = slices; slice < slices + count; slice++) {
        hs_vec_append(&blocks->list, &slice->blocks.list);
        hs_vec_append(managed, &slice->managed);
        hs_vec_deinit(&slice->blocks.list);
        hs_vec_deinit(&slice->managed);
    }
    hs_vec_each (pool, &allocations->pools)
        hs_vec_push(managed, pool->range);
    merge(blocks, &census.of_pools);
    hs_native_blocks_deinit(&census.of_pools);
    bool fits = blocks->list.count < HS_MOST_NATIVE_BLOCKS;
    blocks->list.count = HS_MIN(blocks->list.count, HS_MOST_NATIVE_BLOCKS);
    return fits && !census.has_broken_pool;
}

/* Marks the blocks that the graph's blocks from `first` on lie in. */
static void mark_claimed(struct hs_native_blocks *blocks, const struct hs_claims *claims,
                         const struct hs_graph *graph, size_t first)
{
    for (; first < graph->blocks.count; first++) {
        uint32_t index = hs_native_blocks_find(blocks, graph->blocks.items[first].address);
        if (index != HS_NO_NATIVE &&
            hs_claims_cover(claims, hs_native_block_range(&blocks->list.items[index])))
            blocks->list.items[index].is_claimed = true;
    }
}

struct glance {
    struct hs_target *target;
    const struct hs_python *python;
    struct hs_native_blocks *blocks;
    bool *may_be_object;
    const struct hs_scan_filter *vtables;
};

/* Reads each block's first words on all cores, so that the slower tests need to look at few. */
static void glance_at_blocks(void *context, size_t task, size_t worker)
{
    (void)worker;
    const struct glance *glance = context;
    struct hs_memory *memory = &glance->target->memory;
    struct hs_native_block *blocks = glance->blocks->list.items;
    size_t end = HS_MIN((task + 1) * BLOCKS_PER_TASK, glance->blocks->list.count);
    for (size_t index = task * BLOCKS_PER_TASK; index < end; index++) {
        if (index + PREFETCH_DISTANCE < end)
            __builtin_prefetch(hs_memory_loaded(memory, blocks[index + PREFETCH_DISTANCE].start));
        hs_addr word = 0;
        blocks[index].may_have_vtable = hs_read_u64(memory, blocks[index].start, &word) &&
                                        word % sizeof(word) == 0 && word >= HS_MIB &&
                                        word < HS_ADDRESS_LIMIT && hs_module_at(glance->target, word);
        blocks[index].is_likely_typed =
            blocks[index].may_have_vtable && hs_scan_filter_admits(glance->vtables, word);
        glance->may_be_object[index] =
            hs_python_may_hold_object(glance->python, hs_native_block_range(&blocks[index]));
    }
}

struct hs_error *hs_census_adopt_objects(struct hs_target *target, struct hs_python *python,
                                         struct hs_graph *graph, struct hs_claims *claims,
                                         struct hs_native_blocks *blocks, const struct hs_progress *progress)
{
    HS_AUTO_VEC HS_VEC(uint32_t) leaves = {0};
    size_t first = graph->blocks.count;
    hs_native_blocks_index(blocks);
    size_t tasks = (blocks->list.count + BLOCKS_PER_TASK - 1) / BLOCKS_PER_TASK;
    HS_AUTO_FREE bool *may_be_object = hs_alloc(blocks->list.count + 1, sizeof(*may_be_object));
    HS_AUTO_FREE struct hs_scan_filter *vtables = hs_rtti_filter(target);
    if (!may_be_object || !vtables)
        return hs_error_no_memory();
    hs_parallel(tasks, glance_at_blocks, &(struct glance){target, python, blocks, may_be_object, vtables});
    for (uint32_t index = 0; index < blocks->list.count; index++)
        if (may_be_object[index] &&
            hs_python_adopt(python, hs_native_block_range(&blocks->list.items[index]), false))
            hs_vec_push(&leaves, index);
    /* A leaf comes last, since a container that was just adopted may count it as a part of itself. */
    for (int round = 0; round < 2; round++) {
        for (size_t next = 0; round && next < leaves.count; next++)
            if (!blocks->list.items[leaves.items[next]].is_claimed)
                hs_python_adopt(python, hs_native_block_range(&blocks->list.items[leaves.items[next]]), true);
        HS_TRY(hs_graph_expand(graph, progress));
        hs_claims_update(claims, graph);
        mark_claimed(blocks, claims, graph, first);
        first = graph->blocks.count;
    }
    size_t kept = 0;
    hs_vec_each (block, &blocks->list)
        if (!block->is_claimed)
            blocks->list.items[kept++] = *block;
    blocks->list.count = kept;
    hs_native_blocks_index(blocks);
    return NULL;
}
