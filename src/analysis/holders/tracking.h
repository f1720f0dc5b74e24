/* Records what each variable held before rows were folded, so that growth/matching.c can follow it. */
#pragma once

#include "analysis/holders/rows.h"

/* Fills report->tracked. */
void hs_tracking_record(const struct hs_heap *heap, const struct hs_places *places, const hs_rows *rows,
                        struct hs_report *report);
