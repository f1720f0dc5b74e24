#include "native/mapped.h"

#include "base/ranges.h"
#include "target/modules.h"
#include "target/proc/maps.h"

/* Less than this, after a page-aligned address, is too likely to be some other number. */
#define SMALLEST_PRIVATE (64 * HS_KIB)
/* An object's own fields come first, and take no more. */
#define LONGEST_FIELDS UINT64_C(256)

struct claim {
    struct hs_range range;
    hs_node owner;
};

/* A pointer to an object that starts a page can precede one to the program, which looks like a length. */
static bool has_pools(const hs_pools *pools, struct hs_range range)
{
    size_t first = hs_vec_search_range(pools, range.start);
    return first < pools->count && pools->items[first].range.start < range.end;
}

static bool is_mapping(struct hs_target *target, const struct hs_native *native, struct hs_range range)
{
    const struct hs_mapping *mapping = hs_target_mapping_at(target, range.start);
    if (!mapping || range.end > mapping->range.end)
        return false;
    if (hs_mapping_is_shared_memory(mapping))
        return range.start == mapping->range.start && range.end == mapping->range.end;
    const struct hs_block_list *blocks = &native->allocations.blocks;
    return hs_mapping_is_anonymous(mapping) && hs_range_size(range) >= SMALLEST_PRIVATE &&
           blocks->allocators.items[0].reader && !blocks->is_partial && !hs_module_at(target, range.start) &&
           !has_pools(&native->allocations.pools, range) &&
           hs_block_find(blocks, range.start, HS_NO_BLOCK) == HS_NO_BLOCK &&
           hs_block_find(blocks, range.end - 1, HS_NO_BLOCK) == HS_NO_BLOCK;
}

static int compare_claims(const void *left, const void *right)
{
    const struct claim *a = left;
    const struct claim *b = right;
    return a->range.start != b->range.start ? HS_ORDER(a->range.start, b->range.start)
                                            : HS_ORDER(a->owner, b->owner);
}

/* What tensors, arrays and the objects' own tables have already, and what malloc has. */
static void list_taken(const struct hs_graph *graph, const struct hs_block_list *of_malloc, hs_ranges *taken)
{
    for (size_t block = 0; block < hs_block_count(of_malloc); block++)
        if (hs_block_state(of_malloc, block) != HS_BLOCK_GAP)
            hs_ranges_append(taken, hs_block_range(of_malloc, block));
    hs_vec_each (payload, &graph->payloads)
        if (strcmp(graph->devices.items[payload->device], "cpu") == 0)
            hs_vec_push(taken, (struct hs_range){payload->address, payload->address + payload->size});
    hs_vec_each (block, &graph->blocks)
        if (block->size >= HS_GRANULE)
            hs_vec_push(taken, (struct hs_range){block->address, (hs_addr)block->address + block->size});
    hs_ranges_order(taken);
}

void hs_mapped_assign(struct hs_target *target, const struct hs_native *native, struct hs_graph *graph)
{
    HS_AUTO_VEC HS_VEC(struct claim) claims = {0};
    hs_vec_each (opaque, &graph->opaque) {
        uint8_t scratch[LONGEST_FIELDS];
        size_t size = HS_MIN((uint64_t)opaque->size, LONGEST_FIELDS);
        const uint8_t *bytes = hs_peek(&target->memory, opaque->address, size, scratch);
        for (size_t offset = 0; bytes && offset + 2 * sizeof(hs_addr) <= size; offset += sizeof(hs_addr)) {
            hs_addr start = hs_word(bytes, offset);
            uint64_t length = hs_word(bytes, offset + sizeof(hs_addr));
            if (!start || start % HS_GRANULE || start >= HS_ADDRESS_LIMIT || !length ||
                length >= HS_ADDRESS_LIMIT)
                continue;
            struct hs_range range = {start, hs_align_up(start + length, target->page_size)};
            if (is_mapping(target, native, range))
                hs_vec_push(&claims, (struct claim){range, opaque->owner});
        }
    }
    HS_AUTO_VEC hs_ranges taken = {0};
    if (claims.count)
        list_taken(graph, &native->allocations.blocks, &taken);
    hs_vec_sort(&claims, compare_claims);
    hs_addr reached = 0;
    hs_vec_each (claim, &claims) {
        hs_addr at = HS_MAX(claim->range.start, reached);
        for (size_t next = hs_range_search(taken.items, taken.count, sizeof(*taken.items), 0, at);
             at < claim->range.end; next++) {
            struct hs_range gap = next < taken.count ? taken.items[next]
                                                     : (struct hs_range){HS_ADDRESS_LIMIT, HS_ADDRESS_LIMIT};
            if (gap.start > at)
                hs_graph_add_block(graph, claim->owner, at, HS_MIN(gap.start, claim->range.end) - at,
                                   HS_BLOCK_MAPPED);
            at = gap.end;
        }
        reached = HS_MAX(reached, claim->range.end);
    }
}
