/* Lists the live allocations that the graph does not account for. */
#pragma once

#include "allocator/pymalloc.h"
#include "native/scan/blocks.h"
#include "native/scan/claims.h"
#include "python/python.h"

/* What the allocators have handed out. */
struct hs_allocations {
    struct hs_block_list blocks;
    hs_pools pools;
    struct hs_starts starts; /* the walk marks some, and the scan the rest; it frees them at its end */
    bool has_pools;          /* false if the layout does not describe pymalloc */
};

/* Fills `blocks`, and appends to `managed` the memory of those allocators. False if a pool is unreadable. */
bool hs_census_list(struct hs_memory *memory, const struct hs_allocations *allocations,
                    const struct hs_claims *claims, struct hs_native_blocks *blocks, hs_ranges *managed);

/*
 * Some of the blocks are Python objects that the collector does not track and no walk reached, such as an
 * array whose reference was leaked. This adds them to the graph, walks them, and takes what they claim off
 * the list.
 */
struct hs_error *hs_census_adopt_objects(struct hs_target *target, struct hs_python *python,
                                         struct hs_graph *graph, struct hs_claims *claims,
                                         struct hs_native_blocks *blocks, const struct hs_progress *progress);
