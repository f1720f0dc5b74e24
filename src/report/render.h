/* A report as text, JSON, HTML or pprof. Nothing here reads a target or writes a file. */
#pragma once

#include "analysis/report.h"
#include "base/text.h"

enum hs_format {
    HS_FORMAT_TEXT,
    HS_FORMAT_JSON,
    HS_FORMAT_HTML,
    HS_FORMAT_PPROF
};

struct hs_render_options {
    enum hs_format format;
    size_t top;         /* rows for each measure; 0 is all */
    const char *device; /* count tensor bytes on this device alone ("cuda" is every GPU); NULL for all */
    bool colour;
    size_t width;     /* of the terminal; 0 if there is none */
    const char *file; /* the core or dump that was read, for the command that the text suggests; or NULL */
};

/* "text", "json", "html" or "pprof"; anything else is a usage error. */
struct hs_error *hs_format_parse(const char *name, enum hs_format *format);
/* The format that a file's name implies, as report.html does. False if it implies none. */
bool hs_format_of_file(const char *path, enum hs_format *format);

/* These append to `out`. pprof is binary, so use out->count. */
struct hs_error *hs_render(const struct hs_report *report, const struct hs_render_options *options,
                           struct hs_text *out);
struct hs_error *hs_render_job(const struct hs_job_report *job, const struct hs_render_options *options,
                               struct hs_text *out);
/* The few plain lines that a job's log should keep: what happened, and the first findings or holders. */
void hs_render_verdict(const struct hs_report *report, struct hs_text *out);
