/*
 * From shares (owners.h) to the rows that a reader wants: each has one telling name; a model is one row; a
 * list keeps the item that a loop variable also holds; and crumbs join what they lie in. Rows never overlap.
 */
#pragma once

#include "analysis/holders/owners.h"

struct hs_row {
    uint32_t place;
    uint32_t others[HS_MOST_OWNERS]; /* the other owners' places, the most telling first */
    uint32_t other_count;
    bool has_more_owners;
    int64_t tensor_bytes, graph_nodes, host_bytes;
    uint32_t merged_into; /* used while rows are built */
};

typedef HS_VEC(struct hs_row) hs_rows;

/* Fills `rows`, largest first, and sets heap->holder_of. */
struct hs_error *hs_rows_build(struct hs_heap *heap, const struct hs_places *places, hs_rows *rows);
