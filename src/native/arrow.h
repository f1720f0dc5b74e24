/*
 * Finds the Arrow buffers that are kept whole for the sake of a slice. The scan has already given every
 * buffer its owner: this compares the arrays' lengths with their buffers' sizes.
 *
 * Arrow's objects are recognised by their RTTI. The few fields that are read have had the same places since
 * Arrow 4, and an array whose fields do not agree with each other counts as using all of its buffers.
 */
#pragma once

#include "native/cpp_types.h"
#include "native/scan/blocks.h"
#include "native/scan/result.h"

/* `node_of` gives each block's owner, or HS_NO_NODE. It fills native->sliced_buffers. */
void hs_arrow_find_slices(const struct hs_native_blocks *blocks, const hs_node *node_of,
                          struct hs_cpp_types *types, struct hs_native *native);
/*
 * Cuts each buffer's block down to the capacity that Arrow asked for. It then counts as tensors and arrays
 * do, and as in pyarrow.total_allocated_bytes(), without the allocator's rounding.
 */
void hs_arrow_trim_buffers(struct hs_native_blocks *blocks, struct hs_cpp_types *types);
