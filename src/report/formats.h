/* The formats behind render.h. Each appends to `out`. */
#pragma once

#include "report/view.h"

/* What to print: a job, or else one report. */
struct hs_subject {
    const struct hs_job_report *job;
    const struct hs_report *report;
};

struct hs_error *hs_write_text(struct hs_subject subject, const struct hs_render_options *options,
                               struct hs_text *out);
struct hs_error *hs_write_json(struct hs_subject subject, const struct hs_render_options *options,
                               struct hs_text *out);
/* The JSON for the HTML page: compact, and with every path split into its steps. */
struct hs_error *hs_write_page_json(struct hs_subject subject, const struct hs_render_options *options,
                                    struct hs_text *out);
struct hs_error *hs_write_html(struct hs_subject subject, const struct hs_render_options *options,
                               struct hs_text *out);
struct hs_error *hs_write_pprof(struct hs_subject subject, const struct hs_render_options *options,
                                struct hs_text *out);
struct hs_error *hs_write_snapshot(struct hs_subject subject, const struct hs_render_options *options,
                                   struct hs_text *out);

static inline size_t hs_subject_count(struct hs_subject subject)
{
    return subject.job ? subject.job->ranks.count : 1;
}

static inline const struct hs_report *hs_subject_report(struct hs_subject subject, size_t index)
{
    return subject.job ? subject.job->ranks.items[index] : subject.report;
}
