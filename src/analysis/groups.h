/* Sums tensor bytes, graph nodes and host bytes over groups of nodes. */
#pragma once

#include "analysis/heap.h"

#define HS_NO_GROUP UINT32_MAX

struct hs_group_usage {
    struct hs_usage usage;
    int64_t tensors, objects; /* objects that are nodes: folded leaves are not among them */
};

/*
 * `group_of` gives each node's group, below `count`, or HS_NO_GROUP. The caller frees the result, which is
 * NULL when out of memory; the figures for each device live in `arena`.
 */
struct hs_group_usage *hs_groups_measure(const struct hs_heap *heap, const uint32_t *group_of, size_t count,
                                         struct hs_arena *arena);

/* A new array in which each node is in no group, or NULL. */
uint32_t *hs_groups_create(const struct hs_heap *heap);
/* Puts `node` into `group`. A tensor takes its data along, even if something else shares that. */
void hs_groups_claim(const struct hs_heap *heap, hs_node node, uint32_t group, uint32_t *group_of);
/* Puts each node that has no group into that of its dominator. */
void hs_groups_spread(const struct hs_heap *heap, uint32_t *group_of);
