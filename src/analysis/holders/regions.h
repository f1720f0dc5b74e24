/*
 * The graph below the namespaces, shrunk by its dominators. A region is a node that only a namespace or the
 * top dominates, with all that it dominates. Whoever reaches any of a region reaches all of it, so owners
 * need to be worked out only for regions, of which there are far fewer than nodes.
 */
#pragma once

#include "analysis/holders/places.h"

struct hs_region {
    hs_node entry;
    uint32_t graph_nodes;
    uint32_t first_link; /* its links end where the next region's start */
};

struct hs_region_link {
    uint32_t region : 31;
    uint32_t is_through_graph : 1; /* it leaves from an autograd node */
};

struct hs_regions {
    uint32_t *region_of; /* for each node; HS_NO_GROUP for the top and the namespaces */
    struct hs_region *items;
    size_t count;
    struct hs_region_link *links;
};

/* Call deinit whatever this gives. */
struct hs_error *hs_regions_init(struct hs_regions *regions, const struct hs_heap *heap,
                                 const struct hs_places *places);
void hs_regions_deinit(struct hs_regions *regions);
