/* The stages of an analysis, in their order. Each runs once, when a question first needs it. */
#include "analysis/breakdown/breakdown.h"
#include "analysis/evidence/variables.h"
#include "analysis/gpu/gpu.h"
#include "analysis/growth/per_call.h"
#include "analysis/holders/tracking.h"
#include "analysis/inspect/contents.h"
#include "analysis/inspect/inspect.h"
#include "analysis/inspect/tensors.h"
#include "analysis/layers/layers.h"
#include "analysis/layers/peak.h"
#include "analysis/process.h"
#include "analysis/resources/describe.h"
#include "base/parallel.h"
#include "capture/peak/peak.h"
#include "capture/snapshot.h"
#include "findings/findings.h"
#include "inspection/inspection.h"
#include "target/core/core.h"

struct hs_inspector {
    struct hs_target *target;
    bool owns_target;
    const struct hs_progress *progress;

    enum hs_heap_use use;
    struct hs_heap *heap;
    struct hs_heap clone;     /* for the layers, which are made on a second core */
    struct hs_arena contents; /* for those of the holders, until the report takes it over */
    struct hs_holders holders;
    struct hs_layers *layers;
    struct hs_breakdown *breakdown;
    struct hs_report *report;
    struct hs_report *answer; /* to the latest show or why; it borrows from `report` */
    bool is_only_look, is_report_complete, has_contents, has_failed;
};

static struct hs_error *create(struct hs_target *target, bool owns_target, const struct hs_progress *progress,
                               struct hs_inspector **inspector)
{
    *inspector = hs_alloc(1, sizeof(**inspector));
    if (*inspector)
        **inspector =
            (struct hs_inspector){.target = target, .owns_target = owns_target, .progress = progress};
    else if (owns_target)
        hs_target_destroy(target);
    return *inspector ? NULL : hs_error_no_memory();
}

struct hs_error *hs_inspector_open_process(int64_t pid, const struct hs_open_options *options,
                                           struct hs_inspector **inspector)
{
    struct hs_target *target = NULL;
    struct hs_snapshot_options snapshot = {options->max_pause_seconds, options->progress, options->cache};
    HS_TRY(options->peak_wait_seconds > 0
               ? hs_snapshot_take_at_peak(pid, &snapshot, options->peak_wait_seconds, &target)
               : hs_snapshot_take(pid, &snapshot, &target));
    return create(target, true, options->progress, inspector);
}

struct hs_error *hs_inspector_open_file(const char *path, const struct hs_open_options *options,
                                        struct hs_inspector **inspector)
{
    struct hs_target *target = NULL;
    struct hs_core_options core = {options->sysroot, options->executable, options->progress};
    HS_TRY(hs_core_open(path, &core, &target));
    return create(target, true, options->progress, inspector);
}

struct hs_error *hs_inspector_open_target(struct hs_target *target, const struct hs_progress *progress,
                                          struct hs_inspector **inspector)
{
    return create(target, false, progress, inspector);
}

void hs_inspector_close(struct hs_inspector **inspector)
{
    struct hs_inspector *closed = *inspector;
    if (!closed)
        return;
    hs_report_destroy(closed->answer);
    hs_report_destroy(closed->report);
    hs_breakdown_destroy(closed->breakdown);
    hs_layers_destroy(closed->layers);
    hs_holders_deinit(&closed->holders);
    hs_heap_deinit_clone(&closed->clone);
    hs_heap_destroy(closed->heap);
    if (closed->owns_target)
        hs_target_destroy(closed->target);
    hs_free(closed);
    *inspector = NULL;
}

/* An allocation that failed since `failures` was read makes both the figures and an error's cause suspect. */
static struct hs_error *check_allocations(uint64_t failures, struct hs_error *error)
{
    if (hs_alloc_failures() == failures)
        return error;
    hs_error_destroy(error);
    return hs_error_no_memory();
}

typedef struct hs_error *stage(struct hs_inspector *inspector);

struct pair {
    struct hs_inspector *inspector;
    stage *here, *beside;
    struct hs_error *error, *other_error;
};

static void run_here(void *context)
{
    struct pair *pair = context;
    pair->error = pair->here(pair->inspector);
}

static void run_beside(void *context)
{
    struct pair *pair = context;
    pair->other_error = pair->beside(pair->inspector);
}

/* Runs two stages at once. Only one of them may use the report's arena, and only `here` may tick. */
static struct hs_error *run_pair(struct hs_inspector *inspector, stage *here, stage *beside)
{
    struct pair pair = {inspector, here, beside, NULL, NULL};
    hs_parallel_pair(run_here, run_beside, &pair);
    if (!pair.error)
        return pair.other_error;
    hs_error_destroy(pair.other_error);
    return pair.error;
}

static struct hs_error *trace_native(struct hs_inspector *inspector)
{
    return hs_heap_trace_native(inspector->heap);
}

static struct hs_error *create_breakdown(struct hs_inspector *inspector)
{
    return hs_breakdown_create(inspector->heap, inspector->progress, inspector->report,
                               &inspector->breakdown);
}

static struct hs_error *measure_variables(struct hs_inspector *inspector)
{
    return hs_variables_measure(inspector->heap, &inspector->holders, inspector->report);
}

static struct hs_error *describe_contents(struct hs_inspector *inspector)
{
    HS_CLEANUP(hs_heap_deinit_clone) struct hs_heap clone;
    HS_TRY(hs_heap_init_clone(&clone, inspector->heap));
    hs_contents_describe(&clone, &inspector->holders, inspector->has_contents, &inspector->report->holders,
                         &inspector->contents);
    return NULL;
}

static struct hs_error *measure_holders(struct hs_inspector *inspector)
{
    struct hs_error *error = run_pair(inspector, measure_variables, describe_contents);
    hs_arena_adopt(&inspector->report->arena, &inspector->contents);
    return error;
}

static struct hs_error *build_rows(struct hs_inspector *inspector)
{
    struct hs_holders *holders = &inspector->holders;
    HS_TRY(hs_holders_find(holders, inspector->heap, inspector->report));
    if (!inspector->is_only_look)
        hs_tracking_record(inspector->heap, &holders->places, &holders->rows, inspector->report);
    return inspector->breakdown ? measure_holders(inspector) : NULL;
}

static struct hs_error *create_layers(struct hs_inspector *inspector)
{
    return hs_layers_create(&inspector->clone, &inspector->holders, &inspector->layers);
}

/* What every question needs. For a whole report, that report's stages fill the cores that these leave idle.
 */
static struct hs_error *find_holders(struct hs_inspector *inspector, bool whole_report)
{
    uint64_t failures = hs_alloc_failures();
    inspector->report = hs_report_create();
    if (!inspector->report)
        return hs_error_no_memory();
    HS_TRY(check_allocations(
        failures, hs_heap_create(inspector->target, inspector->use, inspector->progress, &inspector->heap)));
    HS_TRY(check_allocations(failures, whole_report ? run_pair(inspector, create_breakdown, trace_native)
                                                    : trace_native(inspector)));
    HS_TRY(hs_progress_tick(inspector->progress, "working out what keeps what"));
    HS_TRY(check_allocations(failures, hs_heap_settle(inspector->heap)));
    HS_TRY(hs_progress_tick(inspector->progress, "naming the holders"));
    HS_TRY(hs_holders_init(&inspector->holders, inspector->heap));
    HS_TRY(hs_heap_init_clone(&inspector->clone, inspector->heap));
    HS_TRY(run_pair(inspector, build_rows, create_layers));
    inspector->clone.holder_of = inspector->heap->holder_of;
    hs_process_describe(inspector->heap, inspector->report);
    hs_peak_describe(inspector->target, inspector->report);
    return hs_progress_tick(inspector->progress, "naming the holders");
}

static struct hs_error *complete_report(struct hs_inspector *inspector)
{
    struct hs_report *report = inspector->report;
    if (!inspector->breakdown) {
        HS_TRY(create_breakdown(inspector));
        HS_TRY(measure_holders(inspector));
    }
    hs_layers_describe(inspector->layers, report);
    hs_resources_describe(inspector->heap, &inspector->holders, report);
    hs_gpu_describe(inspector->heap, &inspector->holders, inspector->layers, report);
    hs_breakdown_publish(inspector->breakdown);
    hs_process_copy_warnings(inspector->target, report);
    inspector->is_report_complete = true;
    return hs_findings_make(report);
}

/* Runs those of the stages that have not run yet. */
static struct hs_error *analyse(struct hs_inspector *inspector, bool whole_report, bool with_contents)
{
    if (inspector->has_failed)
        return hs_error_new(HS_ERROR_UNSUPPORTED, "the analysis of this heap has already failed");
    uint64_t failures = hs_alloc_failures();
    if (!inspector->is_report_complete)
        inspector->has_contents = with_contents;
    struct hs_error *error = inspector->report ? NULL : find_holders(inspector, whole_report);
    if (!error && whole_report && !inspector->is_report_complete)
        error = complete_report(inspector);
    if (!error && with_contents && !inspector->has_contents)
        hs_contents_describe(inspector->heap, &inspector->holders, true, &inspector->report->holders,
                             &inspector->report->arena);
    error = check_allocations(failures, error);
    inspector->has_failed = error;
    return hs_core_explain(inspector->target, error);
}

struct hs_error *hs_inspector_report(struct hs_inspector *inspector, enum hs_format format,
                                     const struct hs_report **report)
{
    bool with_contents = format == HS_FORMAT_HTML;
    HS_TRY(analyse(inspector, true, with_contents));
    inspector->has_contents = with_contents;
    uint64_t failures = hs_alloc_failures();
    if (format == HS_FORMAT_SNAPSHOT)
        hs_gpu_describe_history(inspector->heap, inspector->report);
    HS_TRY(check_allocations(failures, NULL));
    /* The other formats must not depend on whether a page was asked for earlier. */
    if (!with_contents)
        hs_vec_each (holder, &inspector->report->holders)
            holder->contents = NULL;
    *report = inspector->report;
    return NULL;
}

struct hs_error *hs_inspector_finish_look(struct hs_inspector **inspector, enum hs_format format,
                                          struct hs_report **report)
{
    const struct hs_report *complete = NULL;
    /* A page shows the largest items of each holder. */
    (*inspector)->use = format == HS_FORMAT_HTML ? HS_HEAP_FOR_QUESTIONS : HS_HEAP_FOR_REPORT;
    struct hs_error *error = hs_inspector_report(*inspector, format, &complete);
    if (!error) {
        *report = (*inspector)->report;
        (*inspector)->report = NULL;
    }
    hs_inspector_close(inspector);
    return error;
}

struct hs_error *hs_inspector_finish_only_look(struct hs_inspector **inspector, enum hs_format format,
                                               struct hs_report **report)
{
    (*inspector)->is_only_look = true;
    return hs_inspector_finish_look(inspector, format, report);
}

/* Inspects `path`, or `address` if that is NULL. The answer has no findings and no breakdown. */
static struct hs_error *inspect(struct hs_inspector *inspector, const char *path, hs_addr address,
                                const struct hs_report **result)
{
    HS_TRY(analyse(inspector, false, false));
    uint64_t failures = hs_alloc_failures();
    const struct hs_report *report = inspector->report;
    hs_report_destroy(inspector->answer);
    struct hs_report *answer = inspector->answer = hs_report_create();
    if (!answer)
        return hs_error_no_memory();
    answer->process = report->process;
    answer->devices = report->devices;
    answer->python_objects = report->python_objects;
    answer->tensors = report->tensors;
    answer->totals = report->totals;
    answer->holders = report->holders;
    answer->stacks = report->stacks;
    answer->timeline = report->timeline;
    answer->peak = report->peak;
    struct hs_error *error = path ? hs_inspect_path(inspector->heap, &inspector->holders, path, answer)
                                  : hs_inspect_address(inspector->heap, &inspector->holders, address, answer);
    if (!error && path && answer->inspection)
        hs_layers_describe_module(
            inspector->layers, hs_graph_find(&inspector->heap->graph, answer->inspection->address), answer);
    hs_process_copy_warnings(inspector->target, answer);
    *result = answer;
    return hs_core_explain(inspector->target, check_allocations(failures, error));
}

struct hs_error *hs_inspector_show(struct hs_inspector *inspector, const char *path,
                                   const struct hs_report **answer)
{
    return inspect(inspector, path, 0, answer);
}

struct hs_error *hs_inspector_why(struct hs_inspector *inspector, hs_addr address,
                                  const struct hs_report **answer)
{
    return inspect(inspector, NULL, address, answer);
}

struct hs_error *hs_inspector_tensors(struct hs_inspector *inspector, struct hs_tensor_list *list)
{
    HS_TRY(analyse(inspector, false, false));
    uint64_t failures = hs_alloc_failures();
    return check_allocations(failures,
                             hs_tensors_list(inspector->heap, &inspector->holders, inspector->report, list));
}

static struct hs_error *track(struct hs_inspector *inspector, struct hs_series *series)
{
    HS_TRY(analyse(inspector, true, false));
    if (!series->per_call.calls)
        return NULL;
    /* What a partial look lacks would seem not to grow, and the test would pass. */
    if (inspector->report->process.missing_bytes)
        return hs_error_new(HS_ERROR_UNSUPPORTED,
                            "a look is partial, so what grows with every call is not known");
    uint64_t failures = hs_alloc_failures();
    return check_allocations(
        failures, hs_tracker_add(&series->tracker, &series->per_call, inspector->heap, inspector->report));
}

struct hs_error *hs_series_add(struct hs_series *series, struct hs_inspector **inspector)
{
    HS_TRY(track(*inspector, series));
    return hs_reports_collect(&series->looks, inspector, HS_FORMAT_TEXT);
}

struct hs_error *hs_series_end(struct hs_series *series, struct hs_inspector *inspector)
{
    HS_TRY(track(inspector, series));
    uint64_t failures = hs_alloc_failures();
    if (series->per_call.calls)
        HS_TRY(hs_tracker_publish(&series->tracker, &series->per_call, inspector->heap, &inspector->holders,
                                  inspector->report));
    if (!hs_vec_push(&series->looks, inspector->report))
        return hs_error_no_memory();
    struct hs_error *error = hs_reports_compare_looks(&series->looks);
    series->looks.count--; /* the inspector still owns its report */
    return check_allocations(failures, error);
}

void hs_series_deinit(struct hs_series *series)
{
    hs_reports_deinit(&series->looks);
    hs_tracker_deinit(&series->tracker);
}
