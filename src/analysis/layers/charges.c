#include "analysis/layers/charges.h"

#include "analysis/layers/attributes.h"

struct hs_error *hs_charges_init(struct hs_charges *charges, struct hs_module_tree *tree)
{
    const struct hs_heap *heap = tree->heap;
    *charges =
        (struct hs_charges){.heap = heap, .tree = tree, .account_count = heap->graph.payloads.count + 1};
    charges->accounts = hs_alloc(charges->account_count, sizeof(*charges->accounts));
    charges->bytes =
        hs_alloc((tree->modules.count + 1) * heap->graph.devices.count + 1, sizeof(*charges->bytes));
    if (!charges->accounts || !charges->bytes)
        return hs_error_no_memory();
    hs_vec_each (payload, &heap->graph.payloads) {
        struct hs_data_account *account = &charges->accounts[heap->payload_of[payload->owner]];
        *account = (struct hs_data_account){account->left + payload->size, HS_NO_LAYER,
                                            (uint16_t)payload->device, HS_TENSOR_OTHER};
    }
    return NULL;
}

void hs_charges_deinit(struct hs_charges *charges)
{
    hs_free(charges->accounts);
    hs_free(charges->bytes);
    hs_map_deinit(&charges->charged);
}

struct hs_role_bytes *hs_charges_of(const struct hs_charges *charges, uint32_t module)
{
    size_t row = module == HS_NO_LAYER ? charges->tree->modules.count : module;
    return &charges->bytes[row * charges->heap->graph.devices.count];
}

struct hs_data_account *hs_account_of(const struct hs_charges *charges, hs_node storage)
{
    hs_node owner = hs_data_owner(charges->heap, storage);
    return owner == HS_NO_NODE ? NULL : &charges->accounts[charges->heap->payload_of[owner]];
}

uint64_t hs_charge(struct hs_charges *charges, struct hs_data_account *account, uint64_t most,
                   uint32_t module, enum hs_tensor_role role)
{
    uint64_t bytes = HS_MIN(most, account->left);
    if (!bytes)
        return 0;
    account->left -= bytes;
    account->module = hs_common_module(charges->tree, account->module, module);
    if (account->role == HS_TENSOR_OTHER)
        account->role = (uint8_t)role;
    hs_charges_of(charges, module)[account->device].of[role] += (int64_t)bytes;
    return bytes;
}

uint64_t hs_charge_tensor(struct hs_charges *charges, hs_node tensor, uint32_t module,
                          enum hs_tensor_role role)
{
    HS_AUTO_VEC hs_nodes parts = {0};
    hs_tensor_parts(charges->heap, tensor, &parts);
    uint64_t bytes = 0;
    hs_vec_each (part, &parts) {
        struct hs_tensor_facts facts;
        if (hs_map_find(&charges->charged, *part) || !hs_map_set(&charges->charged, *part, true) ||
            !hs_heap_tensor_facts(charges->heap, *part, &facts))
            continue;
        struct hs_data_account *account = hs_account_of(charges, facts.storage);
        bytes += account ? hs_charge(charges, account, facts.viewed_bytes, module, role) : 0;
    }
    return bytes;
}

void hs_charge_remainders(struct hs_charges *charges)
{
    for (size_t index = 1; index < charges->account_count; index++) {
        struct hs_data_account *account = &charges->accounts[index];
        if (account->role != HS_TENSOR_OTHER)
            hs_charge(charges, account, account->left, account->module, account->role);
    }
}
