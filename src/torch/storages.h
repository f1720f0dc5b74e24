/* Finds the data of a storage or an opaque tensor, and whatever it borrows that data from. */
#pragma once

#include "torch/cursor.h"

void hs_torch_visit_storage(struct hs_torch *torch, hs_node node, hs_addr storage);
void hs_torch_visit_opaque_tensor(struct hs_torch *torch, hs_node node, hs_addr tensor);

/* The walker's `take_note` for a storage. */
void hs_torch_keep_storage_data(void *context, hs_node node, const void *note);
