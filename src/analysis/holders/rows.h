/*
 * Merges groups (owners.h) into rows, which never overlap. A row is named after its primary owner. A model is
 * one row, a list keeps the item that a loop variable also holds, and a negligible row joins its namespace.
 */
#pragma once

#include "analysis/holders/owners.h"

struct hs_row {
    uint32_t place;
    uint32_t others[HS_MOST_OWNERS]; /* the other owners' places, the most informative first */
    uint32_t other_count;
    bool has_more_owners;
    int64_t tensor_bytes, graph_nodes, host_bytes;
    uint32_t merged_into; /* used while rows are built */
};

typedef HS_VEC(struct hs_row) hs_rows;

/* Fills `rows`, largest first, and sets heap->holder_of. */
struct hs_error *hs_rows_build(struct hs_heap *heap, const struct hs_places *places, hs_rows *rows);
