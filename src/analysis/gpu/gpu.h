/*
 * Accounts for each GPU that a process uses, from three sources: torch's allocator, the tensors that the walk
 * found, and what the driver told when the process was captured.
 *
 *     blocks.c    the allocator's blocks, joined to tensors and holders
 *     failure.c   the request that failed; message.c reads torch's own words on it
 *     frames.c    which holders the failed code was working with
 *     history.c   the events that the job asked torch to record
 *     gpu.c       the devices, and the parts of each that are not torch's
 */
#pragma once

#include "analysis/gpu/gpu_memory.h"
#include "analysis/layers/layers.h"

/* Sets report->gpu_memory. The report must have its process and holders. `layers` may be NULL. */
void hs_gpu_describe(const struct hs_heap *heap, const struct hs_holders *holders,
                     const struct hs_layers *layers, struct hs_report *report);
/* Adds the recorded history, if there is one. It can be long, so only the formats that show it ask. */
void hs_gpu_describe_history(const struct hs_heap *heap, struct hs_report *report);
/* Notes in `last` what has changed since `first`, an earlier look at the same process. */
void hs_gpu_compare(const struct hs_report *first, struct hs_report *last);
