/* Charges what a model keeps between steps: parameters, buffers, gradients and optimizer state. */
#pragma once

#include "analysis/layers/charges.h"

/* The first and the last module that have a parameter. They differ for a tied one. */
struct hs_weight_owners {
    uint32_t first, last;
};

struct hs_model_state {
    struct hs_map owners;                 /* by each parameter's TensorImpl, and by its storage */
    struct hs_map shapes;                 /* the bytes of a parameter, by a hash of its shape */
    struct hs_optimizer_memory optimizer; /* its type's name is the graph's */
};

void hs_model_state_init(struct hs_model_state *state, struct hs_charges *charges);
void hs_model_state_deinit(struct hs_model_state *state);

/* Whether `node` is a module's parameter or the storage of one. */
bool hs_weight_owners(const struct hs_model_state *state, hs_node node, struct hs_weight_owners *owners);
/* Whether some parameter has the tensor's shape, or its transpose's, in another dtype. */
bool hs_looks_like_cast_weight(const struct hs_model_state *state, const struct hs_tensor_facts *facts);
