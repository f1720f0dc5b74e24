/* Finds the tensors, storages and autograd nodes that no walk reaches, by scanning the heap for vtables. */
#pragma once

#include "allocator/blocks.h"
#include "torch/cursor.h"

/* Keeps the scan from reading a range of tensor data. */
void hs_torch_skip_in_scan(struct hs_torch *torch, struct hs_range data);
/* Tests the layout on objects found in the first part of the heap. */
void hs_torch_sample_heap(struct hs_torch *torch);
/* The arguments are as for hs_torch_finish. */
struct hs_error *hs_torch_scan_heap(struct hs_torch *torch, const struct hs_block_list *blocks,
                                    const hs_ranges *pools, const struct hs_progress *progress);
