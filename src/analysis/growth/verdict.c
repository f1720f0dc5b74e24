#include "analysis/growth/verdict.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "base/vec.h"

/* Less than this over a whole watch is a log of numbers, not a leak. */
#define NOTABLE_BYTES (512 * (int64_t)HS_KIB)
/* So is less than this a minute, however long the watch, until it amounts to the share below. */
#define NOTABLE_RATE ((double)HS_MIB)
/* Libraries fill small caches while a job warms up. */
#define NOTABLE_IN_A_LIBRARY (8 * (int64_t)HS_MIB)
/* A transformer's cache of keys and values lengthens with each token, until its text ends. */
#define NOTABLE_LENGTHENING ((int64_t)HS_GIB)
/* Beyond this, the rate of a short watch says nothing. */
#define FURTHEST_FORECAST_SECONDS (30 * 24 * 3600.0)
/* A bounded queue that is filling is a finding only if it has this much still to take. */
#define NOTABLE_ROOM ((double)HS_GIB)
enum {
    NOTABLE_GRAPH_NODES = 1000,
    NOTABLE_SHARE_OF_RSS = 20,
    FEWEST_CACHE_TENSORS = 4,
    LARGEST_SCALAR_BYTES = 16,
    MOST_FINDINGS = 4,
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
    return hs_usage_tensor_bytes(report, &row->usage) + row->usage.host_bytes;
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

/* The same tensors, several of them, each longer than it was. */
static bool is_lengthening(const struct hs_report *report, const struct hs_holder *row)
{
    const struct hs_holder *now = holder_at(report, row->path);
    return now && now->tensors >= FEWEST_CACHE_TENSORS && !row->tensors && row->length <= 0 &&
           hs_usage_tensor_bytes(report, &row->usage) > row->usage.host_bytes;
}

static bool is_notable(const struct hs_report *report, const struct hs_holder *row)
{
    int64_t bytes = bytes_of(report, row);
    if (hs_finding_about(report, row->path))
        return bytes >= NOTABLE_BYTES || row->usage.graph_nodes >= NOTABLE_GRAPH_NODES;
    if (is_lengthening(report, row))
        return bytes >= NOTABLE_LENGTHENING;
    bool is_fast = (double)bytes * SECONDS_PER_MINUTE >= NOTABLE_RATE * report->growth->seconds;
    return bytes >= (row->is_librarys ? NOTABLE_IN_A_LIBRARY : NOTABLE_BYTES) &&
           (is_fast || bytes >= report->memory.rss / NOTABLE_SHARE_OF_RSS);
}

static bool is_leak(const struct hs_report *report, const struct hs_holder *row)
{
    return row->is_steady && is_notable(report, row) && room_left(report, row) >= NOTABLE_ROOM;
}

static int64_t device_change(const struct hs_report *report, const struct hs_holder *row, const char *name)
{
    for (size_t device = 0; row->usage.tensor_bytes && device < report->devices.count; device++)
        if (strcmp(report->devices.items[device], name) == 0)
            return row->usage.tensor_bytes[device];
    return 0;
}

static void shorten(double *seconds_left, double room, double change, double seconds)
{
    double left = change > 0 && seconds > 0 ? fmax(room, 0) / change * seconds : -1;
    if (left >= 0 && left < FURTHEST_FORECAST_SECONDS && (*seconds_left < 0 || left < *seconds_left))
        *seconds_left = left;
}

/* What the leaks took of `device`. One whose bound stops it within `room` will not be what fills that. */
static double leaked_on(const struct hs_report *report, const char *device, double room)
{
    int64_t change = 0;
    hs_vec_each (row, &report->growth->rows)
        if (is_leak(report, row) && room_left(report, row) >= room)
            change +=
                device_change(report, row, device) + (strcmp(device, "cpu") == 0 ? row->usage.host_bytes : 0);
    return (double)change;
}

/* Until the first limit is met: the host's, or a GPU's. Only leaks count: swings come back. */
static double seconds_to_limit(const struct hs_report *report, int64_t native_trend)
{
    const struct hs_ledger *memory = &report->memory;
    double seconds = report->growth->seconds;
    double left = -1;
    if (memory->limit != HS_UNKNOWN && memory->limit_used != HS_UNKNOWN) {
        double room = (double)memory->limit - (double)memory->limit_used;
        shorten(&left, room, leaked_on(report, "cpu", room) + (double)native_trend, seconds);
    }
    hs_vec_each (gpu, &memory->gpus) {
        double room = (double)gpu->total_bytes - (double)gpu->tensor_bytes;
        if (gpu->total_bytes != HS_UNKNOWN && gpu->tensor_bytes != HS_UNKNOWN)
            shorten(&left, room, leaked_on(report, gpu->device, room), seconds);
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

static bool has_more_items(const struct hs_report *report, const struct hs_holder *row)
{
    const struct hs_holder *now = holder_at(report, row->path);
    return row->length == HS_UNKNOWN ? now && now->length > 0 : row->length > 0;
}

/* A replay buffer, or an evaluation's predictions, may be meant to fill, and nothing in the heap says so. */
#define UNLESS_MEANT "Unless it is meant to fill, "

static const char *fix_for(const struct hs_report *report, const struct hs_holder *row)
{
    int64_t tensor_bytes = hs_usage_tensor_bytes(report, &row->usage);
    if (isfinite(room_left(report, row)))
        return "If that is too much, lower its bound or store smaller items.";
    if (row->usage.graph_nodes > 0)
        return "Store loss.item() or output.detach(), so that its items keep no autograd graphs.";
    if (!has_more_items(report, row) && row->tensors <= 0)
        return UNLESS_MEANT "reset it when it has been used, or keep only its last part.";
    if (row->tensors > 0 && tensor_bytes / row->tensors <= LARGEST_SCALAR_BYTES)
        return "Store numbers (.item()) and not tensors, and clear it when they have been used.";
    if (tensor_bytes > row->usage.host_bytes && !device_change(report, row, "cpu"))
        return UNLESS_MEANT "clear it when its items have been used, or move them off the GPU with .cpu().";
    return UNLESS_MEANT "clear it when its items have been used, write them to a file, or bound it, as "
                        "deque(maxlen=...) and lru_cache(maxsize=...) do.";
}

static void add_finding(struct hs_report *report, const struct hs_holder *row, bool is_first)
{
    HS_AUTO_TEXT struct hs_text message = {0};
    const struct hs_finding *known = hs_finding_about(report, row->path);
    int64_t bytes = bytes_of(report, row);
    hs_text_printf(&message, "%s grew by %s", row->path, hs_bytes_label(bytes).text);
    if (row->length > 0)
        hs_text_printf(&message, " (%s more item%s)", hs_count_label(row->length).text,
                       row->length == 1 ? "" : "s");
    else if (row->usage.graph_nodes > 0)
        hs_text_printf(&message, " (%s more graph nodes)", hs_count_label(row->usage.graph_nodes).text);
    append_rate(report->growth, bytes, &message);
    double room = room_left(report, row);
    if (isfinite(room))
        hs_text_printf(&message, " Its bound lets it take another %s.",
                       hs_bytes_label((int64_t)fmin(room, 0x1p62)).text);
    if (is_first && room >= (double)report->memory.limit - (double)report->memory.limit_used)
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
