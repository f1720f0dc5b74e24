#include "analysis/layers/layers.h"

#include "analysis/layers/folds.h"
#include "analysis/layers/phase.h"
#include "analysis/layers/summaries.h"

/* Models get a table of their own once they have this much, and this share of all tensor data. */
#define LEAST_MODEL_BYTES ((int64_t)(16 * HS_MIB))
#define LEAST_MODEL_SHARE 0.1

struct hs_layers {
    const struct hs_places *places;
    struct hs_module_tree tree;
    struct hs_charges charges;
    struct hs_model_state state;
    struct hs_activations activations;
};

struct hs_error *hs_layers_create(const struct hs_heap *heap, const struct hs_holders *holders,
                                  struct hs_layers **layers)
{
    *layers = NULL;
    if (!heap->torch)
        return NULL;
    uint64_t failures = hs_alloc_failures();
    struct hs_layers *made = hs_alloc(1, sizeof(*made));
    if (!made)
        return hs_error_no_memory();
    made->places = &holders->places;
    hs_module_tree_init(&made->tree, heap, made->places);
    struct hs_error *error = hs_charges_init(&made->charges, &made->tree);
    if (!error) {
        hs_model_state_init(&made->state, &made->charges);
        hs_activations_init(&made->activations, &made->charges, &made->state);
        error = hs_alloc_failures() == failures ? NULL : hs_error_no_memory();
    }
    if (error)
        hs_layers_destroy(made);
    else
        *layers = made;
    return error;
}

void hs_layers_destroy(struct hs_layers *layers)
{
    if (!layers)
        return;
    hs_activations_deinit(&layers->activations);
    hs_model_state_deinit(&layers->state);
    hs_charges_deinit(&layers->charges);
    hs_module_tree_deinit(&layers->tree);
    hs_free(layers);
}

enum hs_tensor_role hs_layers_role_of(const struct hs_layers *layers, hs_node owner)
{
    const struct hs_data_account *account = hs_account_of(&layers->charges, owner);
    return account ? account->role : HS_TENSOR_OTHER;
}

/* What is the same for the whole heap and for one module. NULL when out of memory. */
static struct hs_model_memory *describe_rows(const struct hs_layers *layers, struct hs_layer_rows *rows,
                                             struct hs_arena *arena)
{
    size_t devices = layers->tree.heap->graph.devices.count;
    struct hs_model_memory *memory = hs_arena_alloc(arena, 1, sizeof(*memory));
    if (!memory || !(memory->devices = hs_arena_alloc(arena, devices + 1, sizeof(*memory->devices))) ||
        !hs_layer_rows_list(rows, layers->places, memory, arena) || !hs_fold_layers(rows, memory, arena))
        return NULL;
    hs_vec_each (layer, &memory->layers)
        hs_role_bytes_add(memory->devices, layer->own, devices);
    hs_summarise_activations(&layers->activations, rows, memory, arena);
    return memory;
}

void hs_layers_describe(const struct hs_layers *layers, struct hs_report *report)
{
    if (!layers)
        return;
    const struct hs_charges *charges = &layers->charges;
    HS_CLEANUP(hs_layer_rows_deinit)
    struct hs_layer_rows rows = {.charges = charges, .end = (uint32_t)layers->tree.modules.count};
    struct hs_model_memory *memory = describe_rows(layers, &rows, &report->arena);
    if (!memory)
        return;
    size_t devices = charges->heap->graph.devices.count;
    int64_t in_models = hs_role_bytes_total(memory->devices, devices);
    hs_role_bytes_add(memory->devices, hs_charges_of(charges, HS_NO_LAYER), devices);
    for (const struct hs_data_account *account = charges->accounts + 1;
         account < charges->accounts + charges->account_count; account++)
        memory->devices[account->device].of[HS_TENSOR_OTHER] += (int64_t)account->left;
    if (in_models >= LEAST_MODEL_BYTES &&
        (double)in_models >= LEAST_MODEL_SHARE * (double)hs_role_bytes_total(memory->devices, devices))
        hs_outline_layers(memory, devices, &report->arena);

    hs_summarise_graphs(&layers->activations, charges->heap, memory, report);
    hs_summarise_step(&layers->activations, &rows, memory);
    memory->step.is_partial |= hs_step_position(report).phase == HS_PHASE_FORWARD;
    memory->optimizer = layers->state.optimizer;
    if (memory->optimizer.type)
        memory->optimizer.type = hs_arena_string(&report->arena, memory->optimizer.type);
    report->model_memory = memory;
}

void hs_layers_describe_module(const struct hs_layers *layers, hs_node module, struct hs_report *report)
{
    uint32_t number = layers ? hs_module_number(&layers->tree, module) : HS_NO_LAYER;
    if (number == HS_NO_LAYER)
        return;
    HS_CLEANUP(hs_layer_rows_deinit)
    struct hs_layer_rows rows = {
        .charges = &layers->charges, .first = number, .end = layers->tree.modules.items[number].end};
    report->model_memory = describe_rows(layers, &rows, &report->arena);
    if (!report->model_memory)
        return;
    report->model_memory->graph_count = HS_UNKNOWN;
    hs_outline_layers(report->model_memory, layers->tree.heap->graph.devices.count, &report->arena);
}
