/*
 * Charges activations: the tensors that live autograd graphs keep for their backward passes. Each graph's
 * nodes are put in the order in which they ran, and each storage goes to the module of the first node that
 * saved it.
 */
#pragma once

#include "analysis/layers/model_state.h"

/* One tensor that one node saved. */
struct hs_activation {
    hs_node node, tensor;
    const char *field; /* "_saved_self", or NULL */
    uint64_t bytes;    /* 0 if an earlier node saved its storage too */
    uint64_t viewed_bytes;
    uint64_t sort;   /* see hs_tensor_sort */
    uint32_t module; /* or HS_NO_LAYER */
    uint16_t device;
    bool is_weight_copy; /* autocast made it, so it does not grow with the batch */
    bool is_checkpoints, is_float;
};

struct hs_activation_graph {
    hs_node last_node;
    size_t nodes;
    size_t first, end; /* its activations */
    int64_t bytes;
    size_t saving_nodes, freed_nodes; /* those that still keep tensors, and those that backward has freed */
};

struct hs_activations {
    HS_VEC(struct hs_activation) saved;        /* each graph's in the order of its forward pass */
    HS_VEC(struct hs_activation_graph) graphs; /* those that have bytes, the largest first */
};

void hs_activations_init(struct hs_activations *activations, struct hs_charges *charges,
                         const struct hs_model_state *state);
void hs_activations_deinit(struct hs_activations *activations);
