/* Which allocations the exact walkers have accounted for: those in which a block or payload of the graph
 * starts. */
#pragma once

#include "allocator/starts.h"
#include "graph/graph.h"

/* Set `starts`, and zero the rest. */
struct hs_claims {
    struct hs_starts *starts; /* of the small claims */
    hs_ranges large;          /* ordered */
    uint64_t small_bytes;
    size_t nodes_seen, blocks_seen, payloads_seen;
};

/* Takes in what the graph has gained since the last call. */
void hs_claims_update(struct hs_claims *claims, const struct hs_graph *graph);
void hs_claims_deinit(struct hs_claims *claims);

/* Whether an allocation is accounted for. A large one is not, if it only lends a lesser part of itself. */
bool hs_claims_cover(const struct hs_claims *claims, struct hs_range allocation);
