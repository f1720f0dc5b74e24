/*
 * Which module ran each operation of a forward pass. An operation that takes a weight ran in that weight's
 * module. This file places those in between, which take none.
 */
#pragma once

#include "analysis/layers/modules.h"
#include "analysis/layers/operations.h"

struct hs_forward_operation {
    hs_node node;
    uint32_t module; /* or HS_NO_LAYER */
    uint64_t sequence_number;
    const struct hs_operation *operation;
};

/* `operations` are in the order in which they ran. If none has a module, none gets one. */
void hs_place_operations(const struct hs_module_tree *tree, struct hs_forward_operation *operations,
                         size_t count);
