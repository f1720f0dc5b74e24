#include "native/scan/claims.h"

#define LARGE_CLAIM (16 * HS_KIB)
/* An object lies this near the start of its allocation, after headers or padding for alignment. */
#define LONGEST_PREFIX UINT64_C(128)

enum {
    UNIT_BYTES = 16,
    WORD_BITS = 64,
    LEAF_UNITS = HS_LEAF_SPAN / UNIT_BYTES,
};

static inline void claim(struct hs_claims *claims, hs_addr address, uint64_t size)
{
    if (!HS_LIKELY(size < LARGE_CLAIM)) {
        hs_vec_push(&claims->large, (struct hs_range){address, address + size});
        return;
    }
    claims->small_bytes += size;
    uint64_t *bits = hs_address_table_find(&claims->starts, address);
    if (!HS_LIKELY(bits))
        bits = hs_address_table_add(&claims->starts, address);
    uint64_t unit = address / UNIT_BYTES % LEAF_UNITS;
    if (bits)
        bits[unit / WORD_BITS] |= UINT64_C(1) << unit % WORD_BITS;
}

void hs_claims_update(struct hs_claims *claims, const struct hs_graph *graph)
{
    claims->starts.leaf_bytes = LEAF_UNITS / WORD_BITS * sizeof(uint64_t);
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
    hs_address_table_deinit(&claims->starts);
    hs_vec_deinit(&claims->large);
}

/* The bits from unit `*unit` to the end of their word or to `end`. It moves `*unit` past them. */
static inline uint64_t next_bits(const struct hs_claims *claims, uint64_t *unit, uint64_t end)
{
    uint64_t first = *unit;
    uint64_t count = HS_MIN(end - first, WORD_BITS - first % WORD_BITS);
    const uint64_t *bits = hs_address_table_find(&claims->starts, first * UNIT_BYTES);
    *unit += count;
    return bits ? bits[first % LEAF_UNITS / WORD_BITS] >> first % WORD_BITS << (WORD_BITS - count) : 0;
}

uint64_t hs_claims_count(const struct hs_claims *claims, struct hs_range range)
{
    uint64_t count = 0;
    for (uint64_t unit = range.start / UNIT_BYTES, end = range.end / UNIT_BYTES; unit < end;)
        count += (uint64_t)__builtin_popcountll(next_bits(claims, &unit, end));
    return count;
}

bool hs_claims_cover(const struct hs_claims *claims, struct hs_range allocation)
{
    uint64_t size = hs_range_size(allocation);
    hs_addr last = size < LARGE_CLAIM ? allocation.end : allocation.start + LONGEST_PREFIX;
    for (uint64_t unit = allocation.start / UNIT_BYTES, end = last / UNIT_BYTES; unit < end;)
        if (next_bits(claims, &unit, end))
            return true;
    return size >= LARGE_CLAIM && hs_ranges_overlap(&claims->large, allocation) >= size / 2;
}
