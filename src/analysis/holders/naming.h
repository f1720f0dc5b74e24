/* Builds the tree of names (places.h) by a search from the roots that takes the best names first. */
#pragma once

#include "analysis/holders/places.h"

/* Call hs_places_deinit whatever this returns. */
struct hs_error *hs_places_init(struct hs_places *places, const struct hs_heap *heap);
