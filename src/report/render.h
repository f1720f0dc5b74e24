/* A report as text, JSON, HTML, pprof or a CUDA snapshot. Nothing here reads a target or writes a file. */
#pragma once

#include "analysis/report.h"
#include "base/text.h"
#include "report/options.h"

/* "text", "json", "html", "pprof" or "snapshot"; anything else is a usage error. */
struct hs_error *hs_format_parse(const char *name, enum hs_format *format);
/* The format that a file's name implies, as report.html does. False if it implies none. */
bool hs_format_of_file(const char *path, enum hs_format *format);

/* These append to `out`. Some formats are binary, so use out->count. */
struct hs_error *hs_render(const struct hs_report *report, const struct hs_render_options *options,
                           struct hs_text *out);
struct hs_error *hs_render_job(const struct hs_job_report *job, const struct hs_render_options *options,
                               struct hs_text *out);
struct hs_tensor_list;
/* One JSON object on each line. */
struct hs_error *hs_render_tensors(const struct hs_tensor_list *list, struct hs_text *out);
/* The few plain lines that a job's log should keep: what happened, and the first findings or holders. */
void hs_render_verdict(const struct hs_report *report, struct hs_text *out);
