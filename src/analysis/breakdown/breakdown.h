/* Breaks resident memory down into parts, such as tensors and free memory, and lists the job's other
 * processes. */
#pragma once

#include "analysis/heap.h"

struct hs_breakdown;

/*
 * Assigns every byte to a part. Of the heap it reads only the blocks and payloads, so it can run beside
 * hs_heap_trace_native. Call hs_breakdown_destroy whatever it gives.
 */
struct hs_error *hs_breakdown_create(struct hs_heap *heap, const struct hs_progress *progress,
                                     struct hs_report *report, struct hs_breakdown **breakdown);
/* Fills report->memory and report->children, and adds to its evidence. The holders are complete by now. */
void hs_breakdown_publish(struct hs_breakdown *breakdown);
void hs_breakdown_destroy(struct hs_breakdown *breakdown);
