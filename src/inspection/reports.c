/* Several reports together: growth between looks, and ranks side by side. */
#include "analysis/gpu/gpu.h"
#include "analysis/growth/growth.h"
#include "analysis/ranks.h"
#include "findings/findings.h"
#include "inspection/inspection.h"

void hs_reports_deinit(hs_reports *reports)
{
    hs_vec_each (report, reports)
        hs_report_destroy(*report);
    hs_vec_deinit(reports);
}

struct hs_error *hs_reports_add(hs_reports *reports, struct hs_report *report)
{
    if (hs_vec_push(reports, report))
        return NULL;
    hs_report_destroy(report);
    return hs_error_no_memory();
}

struct hs_error *hs_reports_collect(hs_reports *reports, struct hs_inspector **inspector,
                                    enum hs_format format)
{
    struct hs_report *report = NULL;
    HS_TRY(hs_inspector_finish_look(inspector, format, &report));
    return hs_reports_add(reports, report);
}

struct hs_error *hs_reports_compare_looks(hs_reports *looks)
{
    HS_TRY(hs_growth_measure(looks->items, looks->count));
    hs_gpu_compare(looks->items[0], looks->items[looks->count - 1]);
    return hs_findings_make(looks->items[looks->count - 1]);
}

struct hs_error *hs_reports_render_ranks(hs_reports *ranks, const hs_missing_processes *missing,
                                         const struct hs_render_options *options, struct hs_text *out)
{
    HS_CLEANUP(hs_job_report_deinit) struct hs_job_report job = {0};
    size_t count = ranks->count;
    ranks->count = 0;
    HS_TRY(hs_job_report_init(&job, ranks->items, count));
    job.missing = *missing;
    return hs_render_job(&job, options, out);
}
