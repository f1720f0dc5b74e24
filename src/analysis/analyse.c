#include "analysis/analyse.h"

#include "analysis/findings/findings.h"
#include "analysis/inspect/contents.h"
#include "analysis/inspect/inspect.h"
#include "analysis/ledger/ledger.h"
#include "analysis/process.h"

struct analysis {
    const struct hs_analysis_options *options;
    struct hs_report *report;
    struct hs_heap *heap;
    struct hs_accounts *accounts;
};

static struct hs_error *draw_up_ledger(void *context)
{
    struct analysis *analysis = context;
    const struct hs_analysis_options *options = analysis->options;
    if (options->show_path || options->why_address)
        return NULL;
    return hs_ledger_create(analysis->heap, options->progress, analysis->report, &analysis->accounts);
}

static struct hs_error *fill(struct hs_heap *heap, const struct hs_analysis_options *options,
                             struct hs_report *report, struct hs_accounts *accounts)
{
    HS_TRY(hs_progress_tick(options->progress, "naming the holders"));
    HS_CLEANUP(hs_holders_deinit) struct hs_holders holders = {0};
    HS_TRY(hs_holders_find(&holders, heap, report));
    hs_process_describe(heap, report);
    if (options->show_path)
        return hs_inspect_path(heap, &holders, options->show_path, report);
    if (options->why_address)
        return hs_inspect_address(heap, &holders, options->why_address, report);
    hs_contents_describe(heap, &holders, options->with_contents, report);
    hs_findings_make(heap, &holders, report);
    hs_ledger_publish(accounts);
    return NULL;
}

struct hs_error *hs_analyse(struct hs_target *target, const struct hs_analysis_options *options,
                            struct hs_report **report)
{
    uint64_t failures = hs_alloc_failures();
    *report = hs_report_create();
    struct analysis analysis = {.options = options, .report = *report};
    struct hs_error *error =
        *report ? hs_heap_create(target, options->progress, &analysis.heap) : hs_error_no_memory();
    if (!error && hs_alloc_failures() == failures)
        error = hs_heap_settle(analysis.heap, draw_up_ledger, &analysis);
    if (!error && hs_alloc_failures() == failures)
        error = fill(analysis.heap, options, *report, analysis.accounts);
    if (!error)
        hs_process_copy_warnings(target, *report);
    hs_ledger_destroy(analysis.accounts);
    hs_heap_destroy(analysis.heap);

    /* Something was dropped along the way, so neither the figures nor an error's cause can be trusted. */
    if (hs_alloc_failures() != failures) {
        hs_error_destroy(error);
        error = hs_error_no_memory();
    }
    if (error) {
        hs_report_destroy(*report);
        *report = NULL;
    }
    return error;
}
