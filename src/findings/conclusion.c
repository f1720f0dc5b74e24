/* The sentence that follows the findings, or stands in for them. */
#include "findings/rules.h"

/* Fewer items than this are a batch or a model's outputs, and no cache. */
#define FEWEST_ITEMS 16
/* A model with its gradients and optimizer state leaves no other holder this share of the tensor bytes. */
#define DOMINANT_SHARE 0.75

/* An unbounded collection with most of the tensor bytes. One look cannot tell a cache from a leak. */
static const struct hs_holder *dominant_collection(const struct hs_report *report)
{
    double least = DOMINANT_SHARE * (double)hs_usage_tensor_bytes(report, &report->totals);
    hs_vec_each (row, &report->holders)
        if (!report->growth && row->length >= FEWEST_ITEMS && row->capacity <= 0 &&
            (double)hs_usage_tensor_bytes(report, &row->usage) > least)
            return row;
    return NULL;
}

static const struct hs_holder *largest_holder(const struct hs_report *report)
{
    const struct hs_holder *largest = NULL;
    hs_vec_each (row, &report->holders)
        if (!largest || hs_holder_bytes(report, row) > hs_holder_bytes(report, largest))
            largest = row;
    return largest;
}

static bool has_finding_at(const struct hs_report *report, const char *path)
{
    hs_vec_each (finding, &report->findings)
        if (strcmp(finding->path, path) == 0)
            return true;
    return false;
}

void hs_conclude(struct hs_report *report)
{
    struct hs_conclusion *conclusion = &report->conclusion;
    struct hs_arena *arena = &report->arena;
    bool is_over = report->process.trigger || report->process.signal;
    const struct hs_holder *subject = dominant_collection(report);
    const char *size =
        subject ? hs_arena_printf(arena, "%s items, %s", hs_count_label(subject->length).text,
                                  hs_bytes_label(hs_usage_tensor_bytes(report, &subject->usage)).text)
                : NULL;
    *conclusion = (struct hs_conclusion){0};
    if (report->findings.count) {
        /* A small finding must not draw the eye away from it. */
        if (!subject || has_finding_at(report, subject->path))
            return;
        conclusion->message = hs_arena_printf(arena, "Most tensor bytes are in %s (%s): a cache, or a leak.",
                                              subject->path, size);
    } else if (is_over || report->process.missing_bytes) {
        subject = largest_holder(report);
        if (!subject)
            return;
        conclusion->message =
            hs_arena_printf(arena, "No known leak pattern was found. The largest holder is %s, with %s.",
                            subject->path, hs_bytes_label(hs_holder_bytes(report, subject)).text);
    } else if (subject) {
        conclusion->message =
            hs_arena_printf(arena, "No known leak pattern was found, but most tensor bytes are in %s (%s).",
                            subject->path, size);
    } else {
        conclusion->is_clear = true;
        conclusion->message =
            hs_arena_printf(arena, "Nothing looks wrong: no known leak pattern was found%s.",
                            report->growth ? ", and no growth that points to a leak" : "");
    }
    conclusion->path = subject ? subject->path : NULL;
    conclusion->needs_more_looks = !report->growth && !is_over && !report->process.missing_bytes;
}
