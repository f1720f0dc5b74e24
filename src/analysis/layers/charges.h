/*
 * The account in which each byte of tensor data is charged once, to a role and a module. The first charge
 * wins, so the order of the calls decides what a byte with two uses counts as.
 */
#pragma once

#include "analysis/layers/modules.h"

/* What has been charged of one owner's data. */
struct hs_data_account {
    uint64_t left;
    uint32_t module; /* the nearest one that contains all that were charged */
    uint16_t device;
    uint8_t role; /* of the first charge; HS_TENSOR_OTHER until then */
};

struct hs_charges {
    const struct hs_heap *heap;
    struct hs_module_tree *tree;
    struct hs_data_account *accounts; /* indexed as heap->payload_bytes is */
    size_t account_count;
    struct hs_role_bytes *bytes; /* see hs_charges_of */
    struct hs_map charged;       /* the TensorImpls that hs_charge_tensor has seen */
};

/* Call deinit whatever this gives. */
struct hs_error *hs_charges_init(struct hs_charges *charges, struct hs_module_tree *tree);
void hs_charges_deinit(struct hs_charges *charges);

/* A module's own bytes on each device. Those of HS_NO_LAYER have a role but no module. */
struct hs_role_bytes *hs_charges_of(const struct hs_charges *charges, uint32_t module);
/* The account of a storage's data, or NULL if it has none. `storage` may be HS_NO_NODE. */
struct hs_data_account *hs_account_of(const struct hs_charges *charges, hs_node storage);

/* Charges up to `most` of the bytes that are left, and gives how many that was. */
uint64_t hs_charge(struct hs_charges *charges, struct hs_data_account *account, uint64_t most,
                   uint32_t module, enum hs_tensor_role role);
/* Charges a tensor's own elements, so that the views of one flat storage share it out. Gives the bytes. */
uint64_t hs_charge_tensor(struct hs_charges *charges, hs_node tensor, uint32_t module,
                          enum hs_tensor_role role);
/* Charges the rest of each storage that is partly charged, such as a flat one's padding. */
void hs_charge_remainders(struct hs_charges *charges);
