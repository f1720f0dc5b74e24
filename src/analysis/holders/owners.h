/*
 * Which variables keep each node alive. Dominators alone cannot say: what two variables share belongs to
 * neither. So each node is put in a group. That is the set of all variables that reach it or, for a small
 * object that no significant variable reaches, the namespace that it lies in.
 */
#pragma once

#include "analysis/holders/places.h"

/* A set stops growing at this size, so the work is at most this many walks of the regions. */
enum {
    HS_MOST_OWNERS = 16
};

struct hs_owner_set {
    uint32_t rest;  /* the set without its newest member; set 0 is the empty one */
    uint32_t place; /* that member */
    uint8_t size;
    bool is_through_graph; /* that member reaches it only by way of autograd nodes */
};

struct hs_ownership {
    /* For each node: a place, below `place_count`, or else `place_count` plus a set. */
    uint32_t *group_of;
    uint32_t place_count;
    HS_VEC(struct hs_owner_set) sets;
    uint64_t *graph_reach; /* for each place, the graph nodes that it reaches */
};

/* Call deinit whatever this gives. */
struct hs_error *hs_ownership_init(struct hs_ownership *owners, const struct hs_heap *heap,
                                   const struct hs_places *places);
void hs_ownership_deinit(struct hs_ownership *owners);
