/*
 * The sentence that follows the findings, or stands in for them. It says what was checked, and never that
 * nothing is wrong. It also says where the memory is, if the findings would draw the eye away from that.
 */
#include "findings/rules.h"

/* Fewer items than this are a batch or a model's outputs, and no cache. */
#define FEWEST_ITEMS 16
/* A model with its gradients and optimizer state leaves no other holder this share of the tensor bytes. */
#define DOMINANT_SHARE 0.75
/* Looking at a job, and its own logging, move its memory by less than this. */
#define NOTICEABLE_RISE HS_MEBIBYTES(2)
enum {
    NOTABLE_SHARE = 20, /* a holder with less than a twentieth of resident memory is trivia */
    DWARFED = 4         /* a finding with a quarter of what lies elsewhere is not why memory ran out */
};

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

static const struct hs_holder *largest_row(const struct hs_report *report, const hs_holder_list *rows)
{
    const struct hs_holder *largest = NULL;
    hs_vec_each (row, rows)
        if (!largest || hs_holder_bytes(report, row) > hs_holder_bytes(report, largest))
            largest = row;
    return largest;
}

static const struct hs_resident_part *largest_unheld(const struct hs_resident_part *parts, size_t count)
{
    const struct hs_resident_part *largest = NULL;
    for (size_t index = 0; index < count; index++)
        if (hs_part_has_no_holder(&parts[index]) && parts[index].bytes > (largest ? largest->bytes : 0))
            largest = &parts[index];
    return largest;
}

static bool has_finding_at(const struct hs_report *report, const char *path)
{
    hs_vec_each (finding, &report->findings)
        if (strcmp(finding->path, path) == 0)
            return true;
    return false;
}

/* Names the largest holder; or, if the job is over, the part that no holder counts when that is larger. */
static void say_where_memory_is(struct hs_report *report, bool is_over, struct hs_text *text)
{
    const struct hs_holder *holder = largest_row(report, &report->holders);
    const struct hs_resident_part *part =
        largest_unheld(report->memory.parts.items, report->memory.parts.count);
    int64_t held = holder ? hs_holder_bytes(report, holder) : 0;
    int64_t least = report->findings.count ? DWARFED * report->findings.items->bytes : 1;
    if (is_over && part && part->bytes > HS_MAX(held, least)) {
        hs_text_printf(text, " More memory is in no Python variable than in any one: %s of %s",
                       hs_bytes_label(part->bytes).text, part->title);
        if (part->groups.count && part->groups.items->bytes > part->bytes / 2)
            hs_text_printf(text, ", mostly %s", part->groups.items->name);
        hs_text_append(text, ".");
    } else if (holder && held >= HS_MAX(least, report->memory.rss / NOTABLE_SHARE) &&
               !has_finding_at(report, holder->path)) {
        hs_text_printf(text, " The largest holder is %s, with %s.", holder->path, hs_bytes_label(held).text);
        report->conclusion.path = holder->path;
    }
}

/* Whether memory rose in a way that forbids an all-clear. Two or three looks cannot tell a rise from a swing.
 */
static bool say_what_rose(struct hs_report *report, struct hs_text *text)
{
    const struct hs_growth *growth = report->growth;
    int64_t resident = growth->used.swings && !growth->used.climbs ? 0 : growth->used.change;
    int64_t held = growth->held.swings && !growth->held.climbs ? 0 : growth->held.change;
    const struct hs_holder *row = largest_row(report, &growth->rows);
    int64_t row_bytes = row ? hs_holder_bytes(report, row) : 0;
    struct hs_trend files = growth->resources[HS_RESOURCE_MEMORY_FILES].bytes;
    resident += files.swings && !files.climbs ? 0 : HS_MAX(files.change, 0);
    int64_t rise = HS_MAX(HS_MAX(resident, held), row && row->is_steady ? row_bytes : 0);
    if (rise < NOTICEABLE_RISE)
        return false;
    const struct hs_resident_part *part = largest_unheld(growth->parts.items, growth->parts.count);
    hs_text_printf(text, "Memory rose by %s", hs_bytes_label(rise).text);
    if (row && row_bytes > rise / 2) {
        hs_text_printf(text, ", mostly in %s", row->path);
        report->conclusion.path = row->path;
    } else if (part && part->bytes > rise / 2) {
        hs_text_printf(text, ", mostly in no Python variable (%s)", part->title);
    }
    hs_text_append(text, ". That fits no known leak pattern, and may be a warm-up or a step under way.");
    hs_vec_each (excuse, &report->excused) {
        if (report->conclusion.path && strcmp(excuse->path, report->conclusion.path) == 0) {
            hs_text_printf(text, " %s", excuse->reason);
            break;
        }
    }
    hs_text_append(text, " A longer watch will show whether it stops.");
    return true;
}

void hs_conclude(struct hs_report *report)
{
    struct hs_conclusion *conclusion = &report->conclusion;
    bool is_over = report->process.trigger || report->process.signal;
    bool is_whole_and_alive = !is_over && !report->process.missing_bytes;
    const struct hs_holder *collection = dominant_collection(report);
    HS_AUTO_TEXT struct hs_text text = {0};
    *conclusion = (struct hs_conclusion){0};
    if (collection && !has_finding_at(report, collection->path)) {
        hs_text_printf(&text, "%s tensor bytes are in %s (%s items, %s): a cache, or a leak.",
                       report->findings.count ? "Most" : "No known leak pattern was found, but most",
                       collection->path, hs_count_label(collection->length).text,
                       hs_bytes_label(hs_usage_tensor_bytes(report, &collection->usage)).text);
        conclusion->path = collection->path;
    } else if (report->findings.count) {
        if (is_over)
            say_where_memory_is(report, is_over, &text);
    } else if (!is_whole_and_alive) {
        hs_text_append(&text, "No known leak pattern was found.");
        say_where_memory_is(report, is_over, &text);
    } else if (!report->growth || !say_what_rose(report, &text)) {
        conclusion->is_clear = true;
        hs_text_append(&text, "No known leak pattern was found in the autograd graphs, reference cycles, "
                              "tracebacks, views, optimizer state or free memory.");
        if (report->growth)
            hs_text_printf(&text, " Over %lld looks, memory did not climb by %s or more.",
                           (long long)report->growth->looks, hs_bytes_label(NOTICEABLE_RISE).text);
        say_where_memory_is(report, is_over, &text);
    }
    if (!text.count)
        return;
    conclusion->message = hs_arena_string(&report->arena, text.items + (*text.items == ' '));
    conclusion->needs_more_looks = !report->growth && is_whole_and_alive;
}
