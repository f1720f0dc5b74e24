/*
 * Finds the tensors that an autograd node keeps for the backward pass: those that it saved, those on a custom
 * function's ctx, those that a saved-tensor hook packed, and the inputs of a checkpoint.
 */
#pragma once

#include "analysis/layers/modules.h"

struct hs_saved_tensor {
    hs_node tensor;      /* a TensorImpl that has data, or one that is a sharded weight */
    const char *field;   /* "_saved_self", or NULL */
    bool is_checkpoints; /* a checkpoint keeps it */
};

/* Zero it, and set `tree`. What several nodes share through Python objects is found for the first alone. */
struct hs_saved_finder {
    const struct hs_module_tree *tree;
    hs_nodes parts; /* scratch */
    struct hs_map searched;

    /* The results for the latest node. */
    HS_VEC(struct hs_saved_tensor) tensors;
    uint32_t checkpointed; /* the module that its checkpoint runs, or HS_NO_LAYER */
};

void hs_saved_find(struct hs_saved_finder *finder, hs_node node);
void hs_saved_finder_deinit(struct hs_saved_finder *finder);
/* A quick test: false if hs_saved_find would surely find nothing. */
bool hs_may_have_saved(const struct hs_heap *heap, hs_node node);
