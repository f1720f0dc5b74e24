/* Says which C++ object each block of a library or a thread is a part of. */
#pragma once

#include "native/cpp_types.h"
#include "native/scan/owners.h"

/*
 * Sets `type_of` for each block: the type of the nearest large object that leads to it, or else of the
 * outermost small one. It is HS_NO_CPP_TYPE where there is none, and for the blocks of other sources. False
 * when out of memory.
 */
bool hs_label_blocks(const struct hs_block_owners *owners, struct hs_cpp_types *types, uint32_t *type_of);
