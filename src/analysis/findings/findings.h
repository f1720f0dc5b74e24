/*
 * The few sentences that a PyTorch expert would say about the holders. Each rests on measured structure,
 * never on a variable's name, and each has a threshold that a healthy job stays under: a false alarm costs
 * trust.
 */
#pragma once

#include "analysis/holders/holders.h"

void hs_findings_make(const struct hs_heap *heap, const struct hs_holders *holders, struct hs_report *report);
