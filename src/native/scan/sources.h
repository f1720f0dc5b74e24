/* Finds the memory outside the native blocks that points into them, and adds it to the owners' sources. */
#pragma once

#include "native/scan/owners.h"

/* A dump's attachment: the start and end of each range of its pages that the process never wrote. */
#define HS_NOTE_UNWRITTEN "unwritten"

/*
 * Libraries' globals, threads' own variables and stacks, and the bytes of objects that no walker understands.
 * `scanned` gets the ranges of all but the last. Of the objects' pointers to nodes, `from_objects` gets each
 * with its object in place of a block.
 */
typedef HS_VEC(struct hs_node_pointer) hs_node_pointers;
void hs_sources_add_first(struct hs_block_owners *owners, hs_ranges *scanned, hs_node_pointers *from_objects);

/*
 * The objects that the walkers do understand. They seldom own a block that the walker missed, and their
 * padding is stale, so they get only what is left.
 */
void hs_sources_add_walked_objects(struct hs_block_owners *owners);

/* The anonymous memory outside the ordered set `known`. */
void hs_sources_add_mappings(struct hs_block_owners *owners, const hs_ranges *known);
