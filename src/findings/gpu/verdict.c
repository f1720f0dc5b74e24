/* Opens the report on a job that ran out of GPU memory: where it failed, and the finding that says why. */
#include "analysis/layers/phase.h"
#include "findings/gpu/shortage.h"

/* Memory that is wasted or kept by mistake counts this much more than a step's own: ending that costs
 * nothing. */
#define WEIGHT_OF_WASTE 2

static void append_place(const struct hs_report *report, struct hs_text *text)
{
    static const char *const phases[] = {[HS_PHASE_NONE] = "",
                                         [HS_PHASE_OPTIMIZER] = " in the optimizer's step",
                                         [HS_PHASE_FORWARD] = " in the forward pass",
                                         [HS_PHASE_BACKWARD] = " in the backward pass"};
    struct hs_step_position position = hs_step_position(report);
    hs_text_append(text, phases[position.phase]);
    if (position.frame)
        hs_text_printf(text, "%s at %s:%d", position.phase ? "," : "", hs_base_name(position.frame->file),
                       position.frame->line);
}

static const char *summarise(struct hs_report *report, const struct hs_gpu_failure *failure)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_text_printf(&text, "%s ran out of memory", failure->gpu ? failure->gpu->device : "A GPU");
    append_place(report, &text);
    if (failure->requested != HS_UNKNOWN)
        hs_text_printf(&text, ", asking for %s", hs_bytes_label(failure->requested).text);
    if (failure->free_bytes != HS_UNKNOWN && failure->total_bytes != HS_UNKNOWN)
        hs_text_printf(&text, " with %s free of %s", hs_bytes_label(failure->free_bytes).text,
                       hs_bytes_label(failure->total_bytes).text);
    hs_text_append(&text, ".");
    if (failure->allowed != HS_UNKNOWN)
        hs_text_printf(&text, " The job limits itself to %s (set_per_process_memory_fraction).",
                       hs_bytes_label(failure->allowed).text);
    if (!failure->is_instant)
        hs_text_append(
            &text, " It was captured after the exception had unwound, so the tables lack what that freed.");
    return hs_arena_string(&report->arena, hs_text_string(&text));
}

static int64_t weigh(const struct hs_judge *judge, const struct hs_shortage *shortage,
                     const struct hs_finding *finding)
{
    if (hs_shortage_is_hopeless(shortage) && strcmp(finding->kind, "gpu-huge-request") == 0)
        return INT64_MAX;
    int64_t stake = hs_shortage_stake(judge, shortage, finding);
    if ((double)stake < HS_GPU_NOTABLE_SHARE * (double)shortage->limit)
        return 0;
    /* Growth is the symptom of whatever else was found on the same holder. */
    hs_vec_each (other, &judge->findings)
        if (other != finding && strcmp(finding->kind, "growth") == 0 &&
            strcmp(other->path, finding->path) == 0)
            return 0;
    return hs_is_on_step_memory(finding) ? stake : stake * WEIGHT_OF_WASTE;
}

/* torch's own message suggests fragmentation every time, so it is worth saying when that is not the cause. */
static const char *rule_out_fragmentation(const struct hs_judge *judge, const struct hs_shortage *shortage)
{
    hs_vec_each (finding, &judge->findings)
        if (strcmp(finding->kind, "gpu-fragmented") == 0)
            return "";
    if (shortage->cached == HS_UNKNOWN || !shortage->requested)
        return "";
    return hs_arena_printf(
        &judge->report->arena,
        (double)shortage->cached < HS_GPU_NOTABLE_SHARE * (double)shortage->limit
            ? " This is not fragmentation: only %s was cached and unused."
            : " This is not fragmentation: the %s that was cached and unused is too little.",
        hs_bytes_label(shortage->cached).text);
}

void hs_gpu_give_verdict(struct hs_judge *judge)
{
    struct hs_gpu_failure *failure = judge->report->gpu_memory ? judge->report->gpu_memory->failure : NULL;
    struct hs_shortage shortage;
    if (failure)
        failure->summary = summarise(judge->report, failure);
    if (!hs_shortage_of(judge->report, &shortage))
        return;
    struct hs_finding *verdict = NULL;
    int64_t heaviest = 0;
    hs_vec_each (finding, &judge->findings) {
        int64_t weight = weigh(judge, &shortage, finding);
        verdict = weight > heaviest ? finding : verdict;
        heaviest = HS_MAX(heaviest, weight);
    }
    if (!verdict)
        return;
    struct hs_finding first = *verdict;
    first.message = hs_arena_printf(&judge->report->arena, "%s%s", first.message,
                                    rule_out_fragmentation(judge, &shortage));
    memmove(judge->findings.items + 1, judge->findings.items,
            (size_t)(verdict - judge->findings.items) * sizeof(first));
    judge->findings.items[0] = first;
}
