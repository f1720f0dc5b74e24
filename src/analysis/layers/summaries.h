/* Sums up the activations for a report: by operation and shape, by graph, and as the estimates need them. */
#pragma once

#include "analysis/layers/activations.h"
#include "analysis/layers/rows.h"

/* Each fills its own part of `memory`, which must have its layers and folded rows. */

void hs_summarise_activations(const struct hs_activations *activations, const struct hs_layer_rows *rows,
                              struct hs_model_memory *memory, struct hs_arena *arena);
/* The report must have its holders. */
void hs_summarise_graphs(const struct hs_activations *activations, const struct hs_heap *heap,
                         struct hs_model_memory *memory, struct hs_report *report);
void hs_summarise_step(const struct hs_activations *activations, const struct hs_layer_rows *rows,
                       struct hs_model_memory *memory);
