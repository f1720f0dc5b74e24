/* The rule of a leak test: whatever grows with every call is a finding, unless it has a bound. */
#include "analysis/growth/per_call.h"
#include "findings/rules.h"

enum {
    LARGEST_SCALAR_BYTES = 16, /* a complex128 */
    /* What the scan finds for the interpreter drifts as its free lists do: 14 bytes a call was measured. */
    LEAST_SCANNED_BYTES_PER_CALL = 128,
    MOST_FINDINGS = 5
};

static void append_gain(struct hs_text *text, int64_t count, const char *noun)
{
    if (count > 0)
        hs_text_printf(text, "%s %s%s, ", hs_count_label(count).text, noun, count == 1 ? "" : "s");
}

static const char *fix_for(const struct hs_judge *judge, const struct hs_riser *riser)
{
    const struct hs_kept *gain = &riser->gain;
    const struct hs_finding *cause = hs_cause_at(judge, riser->holder.path);
    if (cause && strcmp(cause->kind, "growth") != 0)
        return cause->fix;
    if (gain->graph_nodes > 0 && gain->items)
        return "Store loss.item() or output.detach(), so that its items keep no autograd graphs, and clear "
               "it when they have been used.";
    if (gain->graph_nodes > 0)
        return "Carry .item() or .detach() from one call to the next, so that their autograd graphs do not "
               "join.";
    if (gain->items && gain->tensors > 0 && gain->tensor_bytes / gain->tensors <= LARGEST_SCALAR_BYTES)
        return "Store numbers (.item()) and not tensors, and clear it when they have been used.";
    if (gain->items)
        return "Clear it when its items have been used, or bound it, as deque(maxlen=...) and "
               "lru_cache(maxsize=...) do.";
    return "Reset it when it has been used, or keep only its last part.";
}

static bool is_drift_of_the_scan(const struct hs_judge *judge, const struct hs_riser *riser)
{
    return hs_is_nameless_native(judge, &riser->holder) && !riser->gain.tensors && !riser->gain.graph_nodes &&
           riser->gain.bytes < LEAST_SCANNED_BYTES_PER_CALL * judge->report->per_call->calls;
}

void hs_rule_per_call(struct hs_judge *judge)
{
    const struct hs_per_call *per_call = judge->report->per_call;
    if (!per_call)
        return;
    size_t others = judge->findings.count;
    judge->most_findings = MOST_FINDINGS;
    hs_vec_each (riser, &per_call->risers) {
        const struct hs_holder *holder = &riser->holder;
        HS_AUTO_TEXT struct hs_text gain = {0};
        append_gain(&gain, riser->gain.items, "item");
        append_gain(&gain, riser->gain.tensors, "tensor");
        append_gain(&gain, riser->gain.graph_nodes, "graph node");
        if (riser->gain.bytes > 0)
            hs_text_printf(&gain, "%s, ", hs_bytes_label(riser->gain.bytes).text);
        hs_text_truncate(&gain, gain.count - HS_MIN(gain.count, strlen(", ")));
        if (holder->capacity > 0)
            hs_excuse(judge, holder, "It grew with every call (%s), but it is bounded at %s items.",
                      hs_text_string(&gain), hs_count_label(holder->capacity).text);
        else if (is_drift_of_the_scan(judge, riser))
            hs_excuse(judge, holder, "It grew with every call (%s), but a scan cannot be sure of so little.",
                      hs_text_string(&gain));
        else
            hs_accuse(judge, holder, riser->gain.bytes, fix_for(judge, riser),
                      "%s grows with every call: in %s calls it gained %s.%s", holder->path,
                      hs_count_label(per_call->calls).text, hs_text_string(&gain),
                      holder->also_held_by.count
                          ? hs_arena_printf(&judge->report->arena, " It shares that with %s.",
                                            holder->also_held_by.items[0])
                          : "");
    }
    /* A test is about its step. What else the process holds may be left over from other tests. */
    size_t kept = 0;
    for (size_t index = 0; index < judge->findings.count; index++) {
        struct hs_finding finding = judge->findings.items[index];
        if (index >= others)
            judge->findings.items[kept++] = finding;
        else
            hs_vec_push(
                &judge->excuses,
                (struct hs_excuse){finding.kind, finding.path,
                                   hs_arena_printf(&judge->report->arena,
                                                   "%s A leak test reports only what grows with every call.",
                                                   finding.message)});
    }
    judge->findings.count = kept;
}

void hs_conclude_per_call(struct hs_report *report)
{
    report->conclusion = (struct hs_conclusion){.is_clear = !report->findings.count};
    if (!report->findings.count)
        report->conclusion.message = hs_arena_printf(
            &report->arena, "No object, tensor or autograd graph grew without a bound through all %s calls.",
            hs_count_label(report->per_call->calls).text);
}
