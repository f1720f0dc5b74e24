/*
 * What grew between several looks at one process. Holders are matched by path. A training step swings by
 * gigabytes, so a change counts as a trend only if it holds from look to look.
 */
#pragma once

#include "analysis/report.h"

/*
 * `looks` are two or more reports, oldest first. The last one gets `growth` and `timeline`, and a warning if
 * they are of different processes. Looks of different programs, or out of order, are refused.
 */
struct hs_error *hs_growth_measure(struct hs_report *const *looks, size_t count);
