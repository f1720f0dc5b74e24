/* What groups of nodes are made of: objects by type, tensors by shape, graph nodes by kind, saved tensors. */
#pragma once

#include "analysis/heap.h"

/* Fills `contents[group]` for each group below `count` where it is not NULL. */
void hs_histograms_fill(const struct hs_heap *heap, const uint32_t *group_of, struct hs_contents **contents,
                        size_t count, struct hs_arena *arena);
/* Appends "float32[1024, 1024]". */
void hs_tensor_spell(const struct hs_tensor_facts *facts, struct hs_text *text);
/* A hash that is the same for tensors of one dtype and shape. */
uint64_t hs_tensor_sort(const struct hs_tensor_facts *facts);
/* How the torch walker starts the name of an edge to a saved tensor. */
#define HS_SAVED_PREFIX "_saved_"
