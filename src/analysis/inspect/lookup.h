/* From what a user typed to the object meant. */
#pragma once

#include "analysis/holders/holders.h"

struct hs_lookup {
    struct hs_position position;
    uint32_t place;      /* the deepest place on the path */
    bool is_a_place;     /* the path ends there */
    struct hs_path path; /* in full */
    const char *typed;   /* the same, with the user's own spelling of its later steps */
};

/* Takes any path that a report prints, any that goes on from there, or the unambiguous end of a holder's. */
struct hs_error *hs_lookup_path(const struct hs_heap *heap, const struct hs_holders *holders,
                                const char *typed, struct hs_arena *arena, struct hs_lookup *found);
/* The object at or around `address`, or the storage whose data it lies in. */
struct hs_error *hs_lookup_address(const struct hs_heap *heap, hs_addr address, hs_node *node);
