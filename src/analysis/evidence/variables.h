/* Fills report->evidence with what the heap shows about each variable of some size. */
#pragma once

#include "analysis/holders/holders.h"

struct hs_error *hs_variables_measure(const struct hs_heap *heap, const struct hs_holders *holders,
                                      struct hs_report *report);
