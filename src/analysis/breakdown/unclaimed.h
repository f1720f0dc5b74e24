/*
 * The resident memory that no part of the breakdown has taken yet, to the nearest 16 bytes. A byte can be
 * taken only once, so none counts twice however the walkers' findings overlap.
 */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vec.h"

struct hs_unclaimed {
    const hs_ranges *resident; /* ordered and borrowed; set it, and zero the rest */
    struct hs_map leaves;
    HS_VEC(struct hs_page_units) split_pages;
    struct hs_arena tables;
    uint64_t recent_key;
    uint32_t *recent_leaf;
};

/* Takes what is left of `range`, and gives how many bytes that was. */
uint64_t hs_unclaimed_take(struct hs_unclaimed *unclaimed, struct hs_range range);
/* A quick test, which is false if nothing at all is left in the granule of `address`. */
bool hs_unclaimed_near(struct hs_unclaimed *unclaimed, hs_addr address);
void hs_unclaimed_deinit(struct hs_unclaimed *unclaimed);
