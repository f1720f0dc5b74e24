/* What keeps an object alive: for each variable that leads to it, the shortest way there. */
#pragma once

#include "analysis/holders/places.h"

struct hs_chain_limits {
    size_t chains;
    size_t nodes; /* that the search may visit */
};

/* Fills contents->kept_by, the user's best names first. */
void hs_chains_find(const struct hs_heap *heap, const struct hs_places *places, hs_node node,
                    struct hs_chain_limits limits, struct hs_arena *arena, struct hs_contents *contents);
