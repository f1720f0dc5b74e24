#include "analysis/growth/verdict.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "base/vec.h"

/* Less than this over a whole watch is a log of numbers, not a leak. */
#define NOTABLE_BYTES (512 * (int64_t)HS_KIB)
/* A bounded queue that is filling is a finding only if it has this much still to take. */
#define NOTABLE_ROOM ((double)HS_GIB)
enum {
    NOTABLE_GRAPH_NODES = 1000,
    MOST_FINDINGS = 3,
    SECONDS_PER_MINUTE = 60
};

const struct hs_finding *hs_finding_about(const struct hs_report *report, const char *path)
{
    hs_vec_each (finding, &report->findings)
        if (strcmp(finding->path, path) == 0 && strcmp(finding->kind, "malloc-free") != 0 &&
            strcmp(finding->kind, "worker-copies") != 0)
            return finding;
    return NULL;
}

static const struct hs_holder *holder_at(const struct hs_report *report, const char *path)
{
    hs_vec_each (holder, &report->holders)
        if (strcmp(holder->path, path) == 0)
            return holder;
    return NULL;
}

static int64_t bytes_of(const struct hs_report *report, const struct hs_holder *row)
{
    return hs_weight_tensor_bytes(report, &row->weight) + row->weight.host_bytes;
}

/* The bytes that a bounded container will still take, or infinity. */
static double room_left(const struct hs_report *report, const struct hs_holder *row)
{
    const struct hs_holder *now = holder_at(report, row->path);
    if (!now || now->capacity == HS_UNKNOWN || now->length == HS_UNKNOWN)
        return INFINITY;
    return row->length > 0
               ? (double)bytes_of(report, row) / (double)row->length * (double)(now->capacity - now->length)
               : 0;
}

static bool is_leak(const struct hs_report *report, const struct hs_holder *row)
{
    return row->is_steady &&
           (bytes_of(report, row) >= NOTABLE_BYTES || row->weight.graph_nodes >= NOTABLE_GRAPH_NODES) &&
           room_left(report, row) >= NOTABLE_ROOM;
}

static int64_t device_change(const struct hs_report *report, const struct hs_holder *row, const char *name)
{
    for (size_t device = 0; row->weight.tensor_bytes && device < report->devices.count; device++)
        if (strcmp(report->devices.items[device], name) == 0)
            return row->weight.tensor_bytes[device];
    return 0;
}

static void shorten(double *seconds_left, double room, double change, double seconds)
{
    double left = change > 0 && seconds > 0 ? fmax(room, 0) / change * seconds : -1;
    if (left >= 0 && (*seconds_left < 0 || left < *seconds_left))
        *seconds_left = left;
}

/* Until the first limit is met: the host's, or a GPU's. Only leaks count: swings come back. */
static double seconds_to_limit(const struct hs_report *report, int64_t native_trend)
{
    const struct hs_growth *growth = report->growth;
    const struct hs_ledger *memory = &report->memory;
    double left = -1;
    int64_t host_change = native_trend;
    hs_vec_each (row, &growth->rows)
        if (is_leak(report, row))
            host_change += row->weight.host_bytes + device_change(report, row, "cpu");
    if (memory->limit != HS_UNKNOWN && memory->limit_used != HS_UNKNOWN)
        shorten(&left, (double)memory->limit - (double)memory->limit_used, (double)host_change,
                growth->seconds);
    hs_vec_each (gpu, &memory->gpus) {
        int64_t change = 0;
        hs_vec_each (row, &growth->rows)
            change += is_leak(report, row) ? device_change(report, row, gpu->device) : 0;
        if (gpu->total_bytes != HS_UNKNOWN && gpu->tensor_bytes != HS_UNKNOWN)
            shorten(&left, (double)gpu->total_bytes - (double)gpu->tensor_bytes, (double)change,
                    growth->seconds);
    }
    return left;
}

static void append_rate(const struct hs_growth *growth, int64_t bytes, struct hs_text *message)
{
    if (growth->seconds > 0)
        hs_text_printf(
            message, " in %s, or %s a minute", hs_duration_label(growth->seconds).text,
            hs_bytes_label((int64_t)fmin((double)bytes / growth->seconds * SECONDS_PER_MINUTE, 0x1p62)).text);
    hs_text_append(message, ".");
}

static void append_time_left(const struct hs_growth *growth, struct hs_text *message)
{
    if (growth->seconds_to_limit >= 0)
        hs_text_printf(message, " At this rate memory runs out in about %s.",
                       hs_duration_label(growth->seconds_to_limit).text);
}

static const char *fix_for(const struct hs_report *report, const struct hs_holder *row)
{
    if (isfinite(room_left(report, row)))
        return "Lower its bound, or store smaller items.";
    if (row->length == HS_UNKNOWN)
        return "Reset it each epoch, or reduce each step's result to what you need and keep only that.";
    if (hs_weight_tensor_bytes(report, &row->weight) > row->weight.host_bytes)
        return "Keep numbers (.item()) and not tensors, clear it when its items have been used, or bound it, "
               "as deque(maxlen=...) and lru_cache(maxsize=...) do.";
    return "Write its items to a file, clear it when they have been used, or bound it, as deque(maxlen=...) "
           "does.";
}

static void add_finding(struct hs_report *report, const struct hs_holder *row, bool is_first)
{
    HS_AUTO_TEXT struct hs_text message = {0};
    const struct hs_finding *known = hs_finding_about(report, row->path);
    int64_t bytes = bytes_of(report, row);
    hs_text_printf(&message, "%s grew by %s", row->path, hs_bytes_label(bytes).text);
    if (row->length > 0)
        hs_text_printf(&message, " (%s more items)", hs_count_label(row->length).text);
    else if (row->weight.graph_nodes > 0)
        hs_text_printf(&message, " (%s more graph nodes)", hs_count_label(row->weight.graph_nodes).text);
    append_rate(report->growth, bytes, &message);
    double room = room_left(report, row);
    if (isfinite(room))
        hs_text_printf(&message, " Its bound lets it take another %s.",
                       hs_bytes_label((int64_t)fmin(room, 0x1p62)).text);
    if (is_first)
        append_time_left(report->growth, &message);

    /* What grows outranks what is merely large. */
    const struct hs_holder *now = holder_at(report, row->path);
    int64_t at_stake = HS_MAX(known ? known->bytes : 0, now ? bytes_of(report, now) : bytes);
    hs_report_add_finding(report, (struct hs_finding){.kind = "growth",
                                                      .path = row->path,
                                                      .message = hs_text_string(&message),
                                                      .fix = known ? known->fix : fix_for(report, row),
                                                      .location = row->location,
                                                      .function = row->function,
                                                      .bytes = at_stake});
}

static void add_native_finding(struct hs_report *report, int64_t change, bool is_first)
{
    HS_AUTO_TEXT struct hs_text message = {0};
    hs_text_printf(
        &message,
        "Memory that C or C++ code has taken from malloc, and that no Python variable holds, grew by %s",
        hs_bytes_label(change).text);
    append_rate(report->growth, change, &message);
    if (is_first)
        append_time_left(report->growth, &message);
    hs_report_add_finding(
        report, (struct hs_finding){
                    .kind = "growth",
                    .path = "",
                    .message = hs_text_string(&message),
                    .bytes = change,
                    .fix = "See which library or C++ type leads the other malloc blocks under resident "
                           "memory. If it is oneDNN "
                           "(dnnl), pad batches to a few shapes or lower ONEDNN_PRIMITIVE_CACHE_CAPACITY."});
}

void hs_growth_judge(struct hs_report *report, int64_t native_trend)
{
    size_t found = 0;
    /* A job that has died has no time left, and a supervisor's trigger says how near the limit it was. */
    bool is_over = report->process.signal || report->process.trigger;
    report->growth->seconds_to_limit = is_over ? -1 : seconds_to_limit(report, native_trend);
    hs_vec_each (row, &report->growth->rows)
        if (found < MOST_FINDINGS && is_leak(report, row))
            add_finding(report, row, found++ == 0);
    if (native_trend)
        add_native_finding(report, native_trend, found == 0);
}
