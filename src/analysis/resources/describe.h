/* Sums the heap's open files, child processes and threads by the variable that keeps them. */
#pragma once

#include "analysis/holders/holders.h"

void hs_resources_describe(const struct hs_heap *heap, const struct hs_holders *holders,
                           struct hs_report *report);
