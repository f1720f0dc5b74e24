/* Accounts for every resident byte, and for the memory of the job's other processes. */
#pragma once

#include "analysis/heap.h"

/*
 * Fills report->memory and report->children, and adds the findings that rest on them: malloc-free and
 * worker-copies. The report's holders and heap->holder_of are complete by now.
 */
struct hs_error *hs_ledger_build(struct hs_heap *heap, const struct hs_progress *progress,
                                 struct hs_report *report);
