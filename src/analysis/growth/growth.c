#include "analysis/growth/growth.h"

#include <math.h>
#include <string.h>

#include "analysis/evidence/evidence.h"
#include "analysis/growth/matching.h"
#include "analysis/growth/trend.h"

/* Smaller changes in host memory alone are the interpreter's everyday churn. */
#define NOISE_BYTES (16 * (int64_t)HS_KIB)
/* A few pages at the ends of a buffer come and go with its neighbours. */
#define LEAST_FILLED_BYTES (256 * (int64_t)HS_KIB)
/* A start time is worked out from the clock and the uptime, so it wobbles. */
#define START_TOLERANCE_SECONDS 2.0
enum figure {
    TENSOR_BYTES,
    GRAPH_NODES,
    HOST_BYTES,
    NATIVE_BYTES,
    TENSORS,
    ITEMS,
    UNTOUCHED_TENSOR_BYTES,
    UNTOUCHED_HOST_BYTES,
};

struct measuring {
    struct hs_report *const *looks;
    size_t count;
    struct hs_report *report; /* the last look */
    struct hs_path_totals *totals;
    int64_t *values; /* scratch: one for each look */
};

static bool is_same_process(const struct hs_process_row *a, const struct hs_process_row *b)
{
    bool started_apart =
        a->started_at && b->started_at && fabs(a->started_at - b->started_at) > START_TOLERANCE_SECONDS;
    return a->pid == b->pid && !started_apart && (!a->host || !b->host || strcmp(a->host, b->host) == 0);
}

/* A core keeps only the start of a command line. */
static bool is_same_program(const struct hs_process_row *a, const struct hs_process_row *b)
{
    size_t length = HS_MIN(strlen(a->command), strlen(b->command));
    return strcmp(a->python, b->python) == 0 && strncmp(a->command, b->command, length) == 0;
}

static struct hs_error *check_pair(const struct hs_process_row *older, const struct hs_process_row *newer,
                                   struct hs_report *report)
{
    if (!is_same_process(older, newer)) {
        if (!is_same_program(older, newer))
            return hs_error_remedy(
                hs_error_new(HS_ERROR_UNSUPPORTED,
                             "these are of different programs: `%s` (pid %lld) and `%s` (pid %lld)",
                             older->command, (long long)older->pid, newer->command, (long long)newer->pid),
                "Take two dumps of one process, or report on each with `heapscope core`.");
        hs_report_add_warning(report,
                              "These are different processes (pids %lld and %lld), so a difference between "
                              "them need not be growth.",
                              (long long)older->pid, (long long)newer->pid);
    } else if (older->captured_at && newer->captured_at && newer->captured_at < older->captured_at) {
        return hs_error_remedy(
            hs_error_new(HS_ERROR_UNSUPPORTED,
                         "the files are in the wrong order: a newer one comes before an older one"),
            "Give the oldest first: heapscope diff OLD NEW.");
    }
    if (older->missing_bytes)
        hs_report_add_warning(report, "An earlier look was partial, so what it lacked shows as growth.");
    return NULL;
}

static int64_t figure_of(const struct hs_path_total *total, enum figure figure)
{
    if (!total)
        return 0;
    const int64_t figures[] = {total->tensor_bytes,
                               total->graph_nodes,
                               total->host_bytes,
                               total->native_bytes,
                               total->tensors,
                               total->length == HS_UNKNOWN ? 0 : total->length,
                               total->untouched.tensor_bytes,
                               total->untouched.host_bytes};
    return figures[figure];
}

static struct hs_trend trend_at(const struct measuring *measuring, const char *path, enum figure figure)
{
    for (size_t look = 0; look < measuring->count; look++)
        measuring->values[look] = figure_of(hs_path_total(&measuring->totals[look], path), figure);
    return hs_trend_of(measuring->values, measuring->count);
}

/* If a holder's buffers are steadily filling, this makes `trend` that of their resident pages. Gives what
 * that adds. */
static int64_t count_filling(const struct measuring *measuring, const char *path, enum figure allocated,
                             enum figure untouched, struct hs_trend *trend)
{
    for (size_t look = 0; look < measuring->count; look++)
        measuring->values[look] = -figure_of(hs_path_total(&measuring->totals[look], path), untouched);
    struct hs_trend filled = hs_trend_of(measuring->values, measuring->count);
    if (!filled.rises || filled.change < LEAST_FILLED_BYTES || trend->change < -NOISE_BYTES)
        return 0;
    for (size_t look = 0; look < measuring->count; look++)
        measuring->values[look] += figure_of(hs_path_total(&measuring->totals[look], path), allocated);
    int64_t before = trend->change;
    *trend = hs_trend_of(measuring->values, measuring->count);
    return trend->change - before;
}

static int64_t *device_changes(const struct measuring *measuring, const char *path)
{
    struct hs_report *report = measuring->report;
    int64_t *changes = hs_arena_alloc(&report->arena, report->devices.count, sizeof(*changes));
    for (size_t device = 0; changes && device < report->devices.count; device++) {
        for (size_t look = 0; look < measuring->count; look++) {
            const struct hs_path_totals *totals = &measuring->totals[look];
            measuring->values[look] =
                hs_path_device_bytes(totals, hs_path_total(totals, path), report->devices.items[device]);
        }
        changes[device] = hs_trend_of(measuring->values, measuring->count).change;
    }
    return changes;
}

static void copy_names(struct hs_holder *row, struct hs_arena *arena)
{
    const char **names[] = {&row->path,     &row->root, &row->location,
                            &row->function, &row->type, &row->summary};
    for (size_t index = 0; index < HS_COUNT(names); index++)
        if (*names[index])
            *names[index] = hs_arena_string(arena, *names[index]);
    row->steps = hs_path_copy(arena, row->steps);
    row->also_held_by.count = 0;
    row->contents = NULL;
}

/* False if nothing of note changed. */
static bool measure_row(const struct measuring *measuring, const struct hs_holder *holder,
                        struct hs_holder *row)
{
    struct hs_trend trends[ITEMS + 1];
    for (enum figure figure = 0; figure <= ITEMS; figure++)
        trends[figure] = trend_at(measuring, holder->path, figure);
    int64_t filled_tensors =
        count_filling(measuring, holder->path, TENSOR_BYTES, UNTOUCHED_TENSOR_BYTES, &trends[TENSOR_BYTES]);
    int64_t filled_host =
        count_filling(measuring, holder->path, HOST_BYTES, UNTOUCHED_HOST_BYTES, &trends[HOST_BYTES]);
    if (!trends[TENSOR_BYTES].change && !trends[GRAPH_NODES].change &&
        llabs(trends[HOST_BYTES].change) < NOISE_BYTES)
        return false;
    *row = *holder;
    row->usage = (struct hs_usage){device_changes(measuring, holder->path), trends[GRAPH_NODES].change,
                                   trends[HOST_BYTES].change, trends[NATIVE_BYTES].change};
    for (size_t device = 0; row->usage.tensor_bytes && device < measuring->report->devices.count; device++)
        if (strcmp(measuring->report->devices.items[device], "cpu") == 0)
            row->usage.tensor_bytes[device] += filled_tensors;
    const struct hs_path_total *newest =
        hs_path_total(&measuring->totals[measuring->count - 1], holder->path);
    row->untouched = newest ? newest->untouched : (struct hs_untouched){0};
    row->tensors = trends[TENSORS].change;
    /* A collection that had no row of its own at the first look has no known length there. */
    const struct hs_path_total *oldest = hs_path_total(&measuring->totals[0], holder->path);
    bool has_lengths = holder->length != HS_UNKNOWN && oldest && oldest->length != HS_UNKNOWN;
    row->length = has_lengths ? trends[ITEMS].change : HS_UNKNOWN;
    row->trends = (struct hs_holder_trends){
        trends[TENSOR_BYTES],
        trends[GRAPH_NODES],
        trends[HOST_BYTES],
        trends[ITEMS],
        .is_filling = 2 * (filled_tensors + filled_host) >
                      llabs(trends[TENSOR_BYTES].change + trends[HOST_BYTES].change),
        .was_there_first = oldest,
        .was_there_midway = hs_path_total(&measuring->totals[(measuring->count - 1) / 2], holder->path)};
    double seconds = measuring->report->growth->seconds;
    if (seconds > 0) {
        row->per_second.tensor_bytes =
            (double)hs_usage_tensor_bytes(measuring->report, &row->usage) / seconds;
        row->per_second.graph_nodes = (double)row->usage.graph_nodes / seconds;
        row->per_second.host_bytes = (double)row->usage.host_bytes / seconds;
        row->per_second.items = has_lengths ? (double)row->length / seconds : 0;
    }
    return true;
}

static void measure_rows(const struct measuring *measuring)
{
    struct hs_report *report = measuring->report;
    const struct hs_path_totals *newest = &measuring->totals[measuring->count - 1];
    HS_AUTO_VEC HS_VEC(struct hs_holder) rows = {0};
    struct hs_holder row;
    hs_vec_each (total, &newest->totals)
        if (measure_row(measuring, total->first, &row))
            hs_vec_push(&rows, row);
    hs_vec_each (total, &measuring->totals[0].totals) {
        if (!hs_path_total(newest, total->first->path) && measure_row(measuring, total->first, &row)) {
            copy_names(&row, &report->arena);
            hs_vec_push(&rows, row);
        }
    }
    hs_list_copy(&report->arena, &report->growth->rows, &rows);
}

/* Of a part of resident memory, or of RSS if `key` is NULL. False if some look could not tell. */
static bool part_trend(const struct measuring *measuring, const char *key, struct hs_trend *trend)
{
    for (size_t look = 0; look < measuring->count; look++) {
        const struct hs_resident_memory *memory = &measuring->looks[look]->memory;
        measuring->values[look] = key ? HS_UNKNOWN : memory->rss;
        hs_vec_each (part, &memory->parts)
            if (key && strcmp(part->key, key) == 0)
                measuring->values[look] = part->bytes;
        if (measuring->values[look] == HS_UNKNOWN)
            return false;
    }
    *trend = hs_trend_of(measuring->values, measuring->count);
    /* The parts' changes must add up to that of RSS, so these are plain differences. */
    trend->change = measuring->values[measuring->count - 1] - measuring->values[0];
    return true;
}

static int compare_groups(const void *left, const void *right)
{
    return HS_ORDER(((const struct hs_subtotal *)right)->bytes, ((const struct hs_subtotal *)left)->bytes);
}

/* Replaces a part's groups with what each has gained since the first look, the most first. */
static void measure_groups(const struct measuring *measuring, struct hs_resident_part *part)
{
    HS_AUTO_VEC HS_VEC(struct hs_subtotal) gains = {0};
    hs_vec_each (group, &part->groups) {
        struct hs_subtotal gain = *group;
        hs_vec_each (old_part, &measuring->looks[0]->memory.parts)
            hs_vec_each (old, &old_part->groups)
                if (strcmp(old_part->key, part->key) == 0 && strcmp(old->name, group->name) == 0)
                    gain = (struct hs_subtotal){gain.name, gain.count - old->count, gain.bytes - old->bytes};
        if (gain.bytes > 0)
            hs_vec_push(&gains, gain);
    }
    hs_vec_sort(&gains, compare_groups);
    hs_list_copy(&measuring->report->arena, &part->groups, &gains);
}

static int64_t used_bytes(const struct hs_report *look)
{
    int64_t bytes = HS_MAX(look->memory.swap, 0);
    hs_vec_each (part, &look->memory.parts)
        bytes += strcmp(part->key, "files") == 0 ? 0 : HS_MAX(part->bytes, 0);
    return bytes;
}

static int64_t held_bytes(const struct hs_report *look)
{
    return hs_usage_tensor_bytes(look, &look->totals) + look->totals.host_bytes;
}

static int64_t children_bytes(const struct hs_report *look)
{
    int64_t bytes = 0;
    hs_vec_each (child, &look->children)
        bytes += HS_MIN(HS_MAX(child->uss, 0), INT64_MAX / 2 / (int64_t)look->children.count);
    return bytes;
}

static int64_t thread_count(const struct hs_report *look)
{
    return (int64_t)look->stacks.count;
}

static struct hs_trend total_trend(const struct measuring *measuring,
                                   int64_t (*total)(const struct hs_report *))
{
    for (size_t look = 0; look < measuring->count; look++)
        measuring->values[look] = total(measuring->looks[look]);
    return hs_trend_of(measuring->values, measuring->count);
}

static void measure_parts(const struct measuring *measuring)
{
    struct hs_report *report = measuring->report;
    struct hs_trend trend = {0};
    report->growth->rss_change = part_trend(measuring, NULL, &trend) ? trend.change : HS_UNKNOWN;
    report->growth->used = total_trend(measuring, used_bytes);
    report->growth->held = total_trend(measuring, held_bytes);
    report->growth->children = total_trend(measuring, children_bytes);
    report->growth->threads = total_trend(measuring, thread_count);
    hs_list_copy(&report->arena, &report->growth->parts, &report->memory.parts);
    hs_vec_each (part, &report->growth->parts) {
        measure_groups(measuring, part);
        part->bytes = part_trend(measuring, part->key, &trend) ? trend.change : HS_UNKNOWN;
        part->trend = part->bytes == HS_UNKNOWN ? (struct hs_trend){0} : trend;
    }
}

static struct hs_trend resource_trend(const struct measuring *measuring, enum hs_resource_kind kind,
                                      bool of_count)
{
    for (size_t look = 0; look < measuring->count; look++) {
        if (kind <= HS_RESOURCE_DISK_FILES && !measuring->looks[look]->knows_open_files)
            return (struct hs_trend){.change = HS_UNKNOWN};
        measuring->values[look] = 0;
        hs_vec_each (row, &measuring->looks[look]->resources)
            measuring->values[look] += row->kind != kind ? 0 : of_count ? row->count : row->bytes;
    }
    return hs_trend_of(measuring->values, measuring->count);
}

static void mark_multiplying_classes(const struct measuring *measuring)
{
    size_t count = measuring->count;
    const struct hs_evidence *newest = measuring->report->evidence;
    HS_CLEANUP(hs_string_map_deinit) struct hs_string_map rows = {0};
    HS_AUTO_FREE int64_t *counts = hs_alloc(newest->classes.count + 1, count * sizeof(*counts));
    for (size_t look = count; counts && look-- > 0;) {
        hs_vec_each (class, &measuring->looks[look]->evidence->classes) {
            uint64_t *row = look + 1 == count ? hs_string_map_insert(&rows, class->name)
                                              : hs_string_map_find(&rows, class->name);
            if (row && !*row)
                *row = rows.count;
            counts[(row ? *row : 0) * count + look] += class->count;
        }
    }
    hs_vec_each (class, &newest->classes) {
        const uint64_t *row = hs_string_map_find(&rows, class->name);
        class->rises = row && hs_trend_of(&counts[*row * count], count).rises;
    }
}

static void record_timeline(const struct measuring *measuring)
{
    HS_AUTO_VEC HS_VEC(struct hs_sample) samples = {0};
    for (size_t index = 0; index < measuring->count; index++) {
        const struct hs_report *look = measuring->looks[index];
        hs_vec_push(&samples,
                    (struct hs_sample){look->process.captured_at - measuring->looks[0]->process.captured_at,
                                       look->memory.rss, hs_usage_tensor_bytes(look, &look->totals),
                                       look->totals.graph_nodes});
    }
    hs_list_copy(&measuring->report->arena, &measuring->report->timeline, &samples);
}

struct hs_error *hs_growth_measure(struct hs_report *const *looks, size_t count)
{
    uint64_t failures = hs_alloc_failures();
    struct hs_report *report = looks[count - 1];
    bool is_timed = true;
    for (size_t look = 0; look + 1 < count; look++) {
        HS_TRY(check_pair(&looks[look]->process, &looks[look + 1]->process, report));
        is_timed &=
            looks[look]->process.captured_at && is_same_process(&looks[look]->process, &report->process);
    }
    HS_AUTO_FREE struct hs_path_totals *totals = hs_alloc(count, sizeof(*totals));
    HS_AUTO_FREE int64_t *values = hs_alloc(count, sizeof(*values));
    report->growth = hs_arena_alloc(&report->arena, 1, sizeof(*report->growth));
    if (!totals || !values || !report->growth)
        return hs_error_no_memory();
    report->growth->looks = (int64_t)count;
    report->growth->seconds =
        is_timed ? fmax(report->process.captured_at - looks[0]->process.captured_at, 0) : 0;

    struct measuring measuring = {looks, count, report, totals, values};
    for (size_t look = 0; look < count; look++) {
        hs_path_totals_init(&totals[look], looks[look]);
        if (looks[look] != report)
            hs_match_look(&totals[look], report);
    }
    measure_rows(&measuring);
    mark_multiplying_classes(&measuring);
    measure_parts(&measuring);
    for (enum hs_resource_kind kind = 0; kind < HS_RESOURCE_KINDS; kind++) {
        report->growth->resources[kind].count = resource_trend(&measuring, kind, true);
        report->growth->resources[kind].bytes = resource_trend(&measuring, kind, false);
    }
    if (report->growth->seconds > 0 && !report->timeline.count)
        record_timeline(&measuring);
    for (size_t look = 0; look < count; look++)
        hs_path_totals_deinit(&totals[look]);
    return hs_alloc_failures() == failures ? NULL : hs_error_no_memory();
}
