/* Sets the processes of one job side by side, and points out the one that differs. */
#pragma once

#include "analysis/report.h"

/* The job owns the reports from here on, whatever this gives. Call deinit in any case. */
struct hs_error *hs_job_report_init(struct hs_job_report *job, struct hs_report *const *reports,
                                    size_t count);
void hs_job_report_deinit(struct hs_job_report *job);
