#include "native/scan/claims.h"

#define LARGE_CLAIM (16 * HS_KIB)
/* An object lies this near the start of its allocation, after headers or padding for alignment. */
#define LONGEST_PREFIX UINT64_C(128)

static inline void claim(struct hs_claims *claims, hs_addr address, uint64_t size)
{
    if (!HS_LIKELY(size < LARGE_CLAIM)) {
        hs_vec_push(&claims->large, (struct hs_range){address, address + size});
        return;
    }
    claims->small_bytes += size;
    hs_starts_mark(claims->starts, address);
}

void hs_claims_update(struct hs_claims *claims, const struct hs_graph *graph)
{
    for (; claims->nodes_seen < graph->nodes.count; claims->nodes_seen++)
        claims->small_bytes += graph->unlisted_bytes.items[claims->nodes_seen];
    for (size_t index = claims->blocks_seen; index < graph->blocks.count; index++)
        claim(claims, graph->blocks.items[index].address, graph->blocks.items[index].size);
    for (size_t index = claims->payloads_seen; index < graph->payloads.count; index++) {
        const struct hs_payload *payload = &graph->payloads.items[index];
        if (payload->size && payload->device < graph->devices.count &&
            strcmp(graph->devices.items[payload->device], "cpu") == 0)
            claim(claims, payload->address, payload->size);
    }
    claims->blocks_seen = graph->blocks.count;
    claims->payloads_seen = graph->payloads.count;
    hs_ranges_order(&claims->large);
}

void hs_claims_deinit(struct hs_claims *claims)
{
    hs_vec_deinit(&claims->large);
}

bool hs_claims_cover(const struct hs_claims *claims, struct hs_range allocation)
{
    uint64_t size = hs_range_size(allocation);
    hs_addr last = size < LARGE_CLAIM ? allocation.end : allocation.start + LONGEST_PREFIX;
    return hs_starts_any_in(claims->starts, (struct hs_range){allocation.start, last}) ||
           (size >= LARGE_CLAIM && hs_ranges_overlap(&claims->large, allocation) >= size / 2);
}
