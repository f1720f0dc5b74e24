/*
 * Memory by layer: gives each byte of tensor data a role, and a module where it has one. It needs no hooks.
 *
 *     modules.c      the trees of modules; names.c gives their paths
 *     charges.c      the account in which each byte is charged once
 *     model_state.c  parameters, buffers, gradients and optimizer state
 *     activations.c  the live graphs; saved.c finds what a node keeps, and placement.c the node's module
 *     rows.c         the modules as the report lists them (model_memory.h); folds.c joins the like ones
 *     summaries.c    the activations by operation, by graph and by block
 */
#pragma once

#include "analysis/holders/holders.h"
#include "analysis/layers/model_memory.h"

struct hs_layers;

/* Borrows the heap and the holders. Gives NULL in `layers`, and no error, if the target has no torch. */
struct hs_error *hs_layers_create(const struct hs_heap *heap, const struct hs_holders *holders,
                                  struct hs_layers **layers);
void hs_layers_destroy(struct hs_layers *layers);

/* The role of the data that `owner` has, for the owner of one of the graph's payloads. */
enum hs_tensor_role hs_layers_role_of(const struct hs_layers *layers, hs_node owner);

/* Sets report->model_memory. The report must have its holders and stacks. `layers` may be NULL. */
void hs_layers_describe(const struct hs_layers *layers, struct hs_report *report);
/* The same for one module and its submodules. It does nothing if `module` is no module. */
void hs_layers_describe_module(const struct hs_layers *layers, hs_node module, struct hs_report *report);
