/* The cost of a path is low if it is short, public and in the user's code. The cheapest path is shown. */
#pragma once

#include "analysis/holders/places.h"

enum {
    HS_COST_LIBRARY = 100,
    HS_DEPTH_OF_GLOBAL = 2, /* one step to the module's dict, and one to the value */
};

/* Sets the cost and is_users of a module or a frame. `is_inner` remembers that a user's function has been
 * seen. */
void hs_cost_root(const struct hs_heap *heap, struct hs_place *place, bool *is_inner);
/* Sets the cost, is_users and is_unnamed of a place that is one step on from another. */
void hs_cost_step(const struct hs_heap *heap, const struct hs_place *from, struct hs_place *to);
