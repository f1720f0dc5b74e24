/*
 * Memory that an extension has mapped for an object, outside any malloc: mmap.mmap, and so shared memory.
 * Such an object keeps the address and then the length. Files on a disk are left out, since the kernel can
 * drop them.
 */
#pragma once

#include "native/scan/result.h"
#include "target/target.h"

/* Adds each such mapping to its object as a native block, less what tensors have of it. */
void hs_mapped_assign(struct hs_target *target, const struct hs_native *native, struct hs_graph *graph);
