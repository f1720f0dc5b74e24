/* The parts of a report that describe the process, and not its heap. */
#pragma once

#include "analysis/heap.h"

/* Fills report->process and report->stacks. */
void hs_process_describe(const struct hs_heap *heap, struct hs_report *report);
/* Fills report->warnings, so it comes last. */
void hs_process_copy_warnings(const struct hs_target *target, struct hs_report *report);
