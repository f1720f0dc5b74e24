/* Measures the holes in malloc's heap, and whose small live blocks separate them. */
#include "analysis/breakdown/parts.h"
#include "analysis/evidence/evidence.h"
#include "base/hash.h"
#include "base/ranges.h"

/* Live blocks that span more than this are a used part of the heap, and do not merely separate two holes. */
#define LONGEST_SEPARATOR (64 * HS_KIB)

static int64_t returnable_bytes(const struct hs_breakdown *breakdown, size_t block)
{
    struct hs_range range = hs_block_range(breakdown->blocks, block);
    if (hs_block_state(breakdown->blocks, block) != HS_BLOCK_FREE || hs_range_size(range) < HS_GRANULE)
        return 0;
    range = hs_range_whole_pages(hs_block_data(breakdown->blocks, block), breakdown->target->page_size);
    return hs_range_size(range) ? (int64_t)hs_target_resident_in(breakdown->target, range) : 0;
}

/* The holder of most of the known blocks in the blocks from `first` to before `end`, by a majority vote. */
static uint32_t main_holder(const struct hs_breakdown *breakdown, size_t first, size_t end)
{
    uint32_t leader = UINT32_MAX;
    size_t lead = 0;
    for (size_t block = first; block < end; block++) {
        if (!breakdown->block_owners[block])
            continue;
        uint32_t holder = breakdown->heap->holder_of[breakdown->block_owners[block]];
        if (!lead)
            leader = holder;
        lead = holder == leader ? lead + 1 : lead - 1;
    }
    return leader;
}

/* The distinct shapes among the tensors that could be weights, counted up to `most`. */
static int64_t count_weight_shapes(struct hs_heap *heap, int64_t most)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map shapes = {0};
    for (hs_node node = 0; heap->torch && node < heap->graph.nodes.count && (int64_t)shapes.count < most;
         node++) {
        struct hs_tensor_facts facts;
        if (hs_graph_kind(&heap->graph, node) != HS_KIND_TENSOR ||
            !hs_torch_tensor_facts(heap->torch, node, &facts) || facts.dimensions < 2 ||
            facts.grad_fn != HS_NO_NODE)
            continue;
        uint64_t hash = 0;
        for (uint32_t dimension = 0; dimension < HS_MIN(facts.dimensions, HS_MOST_DIMENSIONS); dimension++)
            hash = hs_hash_u64(hash + (uint64_t)facts.sizes[dimension]);
        hs_map_set(&shapes, hash >> 1, true);
    }
    return (int64_t)shapes.count;
}

void hs_measure_holes(const struct hs_breakdown *breakdown)
{
    const struct hs_block_list *blocks = breakdown->blocks;
    const hs_holder_list *holders = &breakdown->report->holders;
    struct hs_malloc_holes *holes = &breakdown->report->evidence->holes;
    HS_AUTO_FREE struct hs_subtotal *split_by = hs_alloc(holders->count + 1, sizeof(*split_by));
    double sum_of_squares = 0;
    size_t previous = HS_NO_BLOCK;
    for (size_t block = 0; split_by && block < hs_block_count(blocks); block++) {
        int64_t bytes = returnable_bytes(breakdown, block);
        if (!bytes)
            continue;
        holes->all.count++;
        holes->all.bytes += bytes;
        sum_of_squares += (double)bytes * (double)bytes;
        bool is_near =
            previous != HS_NO_BLOCK &&
            hs_block_range(blocks, block).start - hs_block_range(blocks, previous).end <= LONGEST_SEPARATOR;
        uint32_t holder = is_near ? main_holder(breakdown, previous + 1, block) : UINT32_MAX;
        previous = block;
        if (holder >= holders->count)
            continue;
        split_by[holder].count++;
        split_by[holder].bytes += bytes;
        if (split_by[holder].bytes > holes->split.bytes) {
            holes->split = split_by[holder];
            holes->splitter = &holders->items[holder];
        }
    }
    holes->free_bytes = breakdown->parts[HS_PART_MALLOC_FREE].bytes;
    holes->even_count =
        holes->all.count ? (double)holes->all.bytes * (double)holes->all.bytes / sum_of_squares : 0;
    holes->kernels = breakdown->most_kernels_of_one_operation;
    holes->weight_shapes = count_weight_shapes(breakdown->heap, holes->kernels);
}
