/* Folds like layers into one row, such as blocks[*].attention, and picks the rows for a short table. */
#pragma once

#include "analysis/layers/rows.h"

/* Fills memory->folded from memory->layers, and rows->fold_of. False when out of memory. */
bool hs_fold_layers(struct hs_layer_rows *rows, struct hs_model_memory *memory, struct hs_arena *arena);
/* Fills memory->outline. */
void hs_outline_layers(struct hs_model_memory *memory, size_t devices, struct hs_arena *arena);
