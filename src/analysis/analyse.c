#include "analysis/analyse.h"

#include "analysis/findings/findings.h"
#include "analysis/inspect/contents.h"
#include "analysis/inspect/inspect.h"
#include "analysis/ledger/ledger.h"
#include "analysis/process.h"

static struct hs_error *fill(struct hs_heap *heap, const struct hs_analysis_options *options,
                             struct hs_report *report)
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
    return hs_ledger_build(heap, options->progress, report);
}

struct hs_error *hs_analyse(struct hs_target *target, const struct hs_analysis_options *options,
                            struct hs_report **report)
{
    uint64_t failures = hs_alloc_failures();
    struct hs_heap *heap = NULL;
    *report = hs_report_create();
    struct hs_error *error =
        *report ? hs_heap_create(target, options->progress, &heap) : hs_error_no_memory();
    if (!error && hs_alloc_failures() == failures)
        error = fill(heap, options, *report);
    if (!error)
        hs_process_copy_warnings(target, *report);
    hs_heap_destroy(heap);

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
