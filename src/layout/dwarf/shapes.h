/* Turns the types that a recipe asks for, and all that they reach, into shapes. */
#pragma once

#include "layout/dwarf/index.h"
#include "layout/dwarf/recipe.h"
#include "layout/layout_private.h"

void hs_shapes_distil(struct hs_dwarf_index *index, const struct hs_recipe *recipe, struct hs_layout *layout);
