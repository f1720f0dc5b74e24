/* A leak in a layer's code is in every layer. With one row for each layer it would rank below the model. */
#pragma once

#include "analysis/holders/places.h"

/* Joins variables that differ only in their indices into one, such as model.blocks[*].cache. */
void hs_places_join_patterns(struct hs_places *places, const struct hs_heap *heap);
