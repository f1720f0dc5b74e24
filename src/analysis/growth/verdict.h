/* Turns measured growth into findings, and into the time that is left. */
#pragma once

#include "analysis/report.h"

/* `native_trend` is the steady growth of malloc blocks that no holder owns, or 0. */
void hs_growth_judge(struct hs_report *report, int64_t native_trend);
/* Whether another finding already says what is wrong with the holder at `path`. */
const struct hs_finding *hs_finding_about(const struct hs_report *report, const char *path);
