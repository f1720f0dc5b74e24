/*
 * The rule of last resort on several looks: memory that climbs is a finding even if no variable is to blame.
 * It runs after every other rule, and speaks only of what those have neither accused nor accounted for.
 */
#include "findings/rules.h"

/* Native libraries fill caches of a few mebibytes while a job warms up. */
#define LEAST_BYTES HS_MEBIBYTES(8)
/* Free memory and workers' memory rise to their high-water marks for a while in a healthy job. */
#define LEAST_SETTLING_BYTES HS_MEBIBYTES(64)
enum {
    FEWEST_LOOKS = 5,  /* by chance, about one swing in a hundred looks like a climb in five looks */
    LEADING_SHARE = 10 /* a holder or a group is named if it has a tenth of the growth */
};

static bool is_part(const struct hs_resident_part *part, const char *key)
{
    return strcmp(part->key, key) == 0;
}

static bool is_free_memory(const struct hs_resident_part *part)
{
    return hs_ends_with(part->key, "_free");
}

/* A job that its supervisor found at the limit needs no trend: what took half its memory is the cause. */
static bool has_climbed(const struct hs_report *report, struct hs_trend trend, int64_t bytes)
{
    return report->growth->looks >= FEWEST_LOOKS ? trend.climbs
                                                 : report->process.trigger && bytes > report->memory.rss / 2;
}

/* The growth that other findings report, or that belongs to a step under way or a bounded container. */
static int64_t accounted_bytes(const struct hs_judge *judge)
{
    int64_t bytes = 0;
    hs_vec_each (row, &judge->report->growth->rows)
        if (hs_growth_is_accounted_for(judge, row))
            bytes += HS_MAX(hs_holder_bytes_on(judge->report, row, "cpu"), 0);
    hs_vec_each (finding, &judge->findings)
        bytes += *finding->path || finding->is_symptom ? 0 : finding->bytes;
    return bytes;
}

static const char *fix_for_part(const struct hs_judge *judge, const struct hs_resident_part *part,
                                const struct hs_holder *leader)
{
    if (is_part(part, "stacks"))
        return "Threads are started and never end. Stop and join each one, or use a ThreadPoolExecutor.";
    if (is_part(part, "shared"))
        return "Close and unlink shared memory when done, and clone() the tensors that you keep from "
               "workers.";
    if (is_free_memory(part))
        return "Call ctypes.CDLL(None).malloc_trim(0) every few steps, or start the job with "
               "MALLOC_MMAP_THRESHOLD_=65536, which returns freed tensors at some cost in speed.";
    const struct hs_native_row *native = leader ? &hs_variable_at(judge, leader->path)->native : NULL;
    bool is_onednn = native ? native->purpose == HS_PURPOSE_ONEDNN : is_part(part, "generated_code");
    if (is_onednn && hs_has_kernels_of_many_shapes(&judge->evidence->holes))
        return hs_native_growth_fix(&(struct hs_native_row){.purpose = HS_PURPOSE_ONEDNN});
    if (native && !is_onednn)
        return hs_native_growth_fix(native);
    if (is_part(part, "generated_code"))
        return "Code is being compiled again and again. Compile once, outside the loop, and keep shapes "
               "fixed.";
    return "Look for a library's object that each step opens or starts and never closes. To find the call, "
           "leave out parts of the step in turn, or trace it with `memray run --native`.";
}

/* The row of a library's or of lost blocks that gained a good share of `bytes`, or NULL. */
static const struct hs_holder *leading_native_row(const struct hs_judge *judge, int64_t bytes)
{
    const struct hs_holder *leader = NULL;
    hs_vec_each (row, &judge->report->growth->rows)
        if (hs_is_nameless_native(judge, row) && !hs_cause_at(judge, row->path) &&
            row->usage.host_bytes > (leader ? leader->usage.host_bytes : bytes / LEADING_SHARE))
            leader = row;
    return leader;
}

/* What a part gained, less the native blocks that variables keep or that other findings report. */
static int64_t unowned_gain(const struct hs_judge *judge, const struct hs_resident_part *part)
{
    int64_t bytes = part->bytes;
    hs_vec_each (row, &judge->report->growth->rows)
        if (is_part(part, "malloc_other") &&
            (!hs_is_nameless_native(judge, row) || hs_cause_at(judge, row->path)))
            bytes -= HS_MAX(row->usage.native_bytes, 0);
    return bytes;
}

static void accuse_part(struct hs_judge *judge, const struct hs_resident_part *part, int64_t bytes)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_append_growth(judge->report->growth, bytes, &text);
    struct hs_finding *holes = hs_finding_of_kind(judge, "malloc-free");
    if (holes && is_free_memory(part)) {
        hs_extend_finding(judge, holes, "It %s", hs_text_string(&text));
        holes->grows = true;
        return;
    }
    const struct hs_subtotal *group = part->groups.items;
    const struct hs_holder *leader = is_part(part, "malloc_other") ? leading_native_row(judge, bytes) : NULL;
    if (leader)
        hs_text_printf(&text, " %s of that is in %s: %s.",
                       hs_bytes_label(HS_MIN(leader->usage.host_bytes, bytes)).text, leader->path,
                       leader->summary);
    else if (part->groups.count && group->bytes >= part->bytes / LEADING_SHARE)
        hs_text_printf(&text, " %s of that is %s.", hs_bytes_label(HS_MIN(group->bytes, bytes)).text,
                       group->name);
    hs_forecast_host(judge, bytes, &text);
    judge->is_symptom = is_free_memory(part);
    hs_accuse(judge, leader, bytes, fix_for_part(judge, part, leader),
              "Memory that no Python variable holds (%s) %s", part->title, hs_text_string(&text));
}

/* Gives the part that climbed most among those that no holder counts, or NULL. */
static const struct hs_resident_part *leading_part(const struct hs_judge *judge)
{
    const struct hs_report *report = judge->report;
    const struct hs_resident_part *leader = NULL;
    hs_vec_each (part, &report->growth->parts)
        if (hs_part_has_no_holder(part) && has_climbed(report, part->trend, part->bytes) &&
            unowned_gain(judge, part) >= (is_free_memory(part) ? LEAST_SETTLING_BYTES : LEAST_BYTES) &&
            (!leader || unowned_gain(judge, part) > unowned_gain(judge, leader)))
            leader = part;
    return leader;
}

/* Many holders may each gain too little, or each be new, as the locals of threads that pile up are. */
static void judge_scattered_growth(struct hs_judge *judge)
{
    const struct hs_report *report = judge->report;
    const struct hs_growth *growth = report->growth;
    const struct hs_holder *leader = NULL;
    int64_t bytes = 0;
    int64_t count = 0;
    hs_vec_each (row, &growth->rows) {
        if (hs_growth_is_accounted_for(judge, row) || hs_is_nameless_native(judge, row))
            continue;
        bytes += hs_holder_bytes(report, row);
        count += hs_holder_bytes(report, row) > 0;
        if (!leader || hs_holder_bytes(report, row) > hs_holder_bytes(report, leader))
            leader = row;
    }
    if (!leader || growth->looks < FEWEST_LOOKS || !growth->held.climbs ||
        bytes < HS_MAX(LEAST_BYTES, growth->held.change / 2))
        return;
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_append_growth(growth, bytes, &text);
    int64_t most = hs_holder_bytes(report, leader);
    hs_accuse(
        judge, most >= bytes / LEADING_SHARE ? leader : NULL, bytes,
        "Find what each step makes and never lets go of: `heapscope show` on that path says what keeps it.",
        "What %s holders keep %s The most, %s, went to %s.", hs_count_label(count).text,
        hs_text_string(&text), hs_bytes_label(most).text, leader->path);
}

static void judge_children(struct hs_judge *judge)
{
    const struct hs_report *report = judge->report;
    struct hs_trend trend = report->growth->children;
    const struct hs_child_row *largest = NULL;
    hs_vec_each (child, &report->children)
        largest = !largest || child->uss > largest->uss ? child : largest;
    hs_vec_each (finding, &judge->findings)
        if (strstr(finding->kind, "worker"))
            return;
    if (!largest || trend.change < LEAST_SETTLING_BYTES || !has_climbed(report, trend, trend.change))
        return;
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_append_growth(report->growth, trend.change, &text);
    hs_forecast_host(judge, trend.change, &text);
    hs_accuse(
        judge, NULL, trend.change,
        hs_arena_printf(&judge->report->arena,
                        "End the workers that are done. To see what the largest keeps: heapscope attach "
                        "%lld --for 30s",
                        (long long)largest->pid),
        "The memory of its child processes, now %zu, %s", report->children.count, hs_text_string(&text));
}

void hs_rule_climb(struct hs_judge *judge)
{
    const struct hs_growth *growth = judge->report->growth;
    if (!growth)
        return;
    /* One part often gains what another loses, as free memory does from tensors, so the total must rise too.
     */
    const struct hs_resident_part *part = leading_part(judge);
    int64_t unexplained = growth->used.change - accounted_bytes(judge);
    if (part && unexplained >= unowned_gain(judge, part) / 2 &&
        (growth->used.climbs || !is_free_memory(part)))
        accuse_part(judge, part, HS_MIN(unowned_gain(judge, part), unexplained));
    judge->is_symptom = false;
    judge_scattered_growth(judge);
    judge_children(judge);
}
