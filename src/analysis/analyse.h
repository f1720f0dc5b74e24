/* The engine's front door: from a target, whatever its source, to a report. */
#pragma once

#include "analysis/report.h"
#include "base/progress.h"
#include "target/target.h"

struct hs_analysis_options {
    bool with_contents;    /* fill in the contents of the largest holders, as the HTML page needs */
    const char *show_path; /* or NULL; makes the report an inspection of this path */
    hs_addr why_address;   /* or 0; makes it an inspection of the object or storage at this address */
    const struct hs_progress *progress;
};

/* The caller owns the report, which outlives the target. */
struct hs_error *hs_analyse(struct hs_target *target, const struct hs_analysis_options *options,
                            struct hs_report **report);
