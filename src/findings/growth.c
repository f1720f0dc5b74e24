/* The rule on several looks: which growth is steady, which is a leak, and how long memory will last. */
#include <math.h>

#include "findings/rules.h"

/* Less than this over a whole watch is a log of numbers. */
#define NOTABLE_BYTES (512 * (int64_t)HS_KIB)
/* Growth slower than this a minute is reported only once it reaches 1 / NOTABLE_SHARE_OF_RSS. */
#define NOTABLE_RATE ((double)HS_MIB)
/* Libraries fill small caches while a job warms up. */
#define NOTABLE_IN_A_LIBRARY HS_MEBIBYTES(8)
/* Native libraries do so too, and their caches are larger. */
#define NOTABLE_NATIVE_BYTES HS_MEBIBYTES(32)
/* A transformer's cache of keys and values lengthens with each token, until its text ends. */
#define NOTABLE_LENGTHENING HS_MEBIBYTES(1024)
/* A bounded queue that is filling is a finding only if it has this much still to take. */
#define NOTABLE_ROOM ((double)HS_GIB)
/* Beyond this, the rate of a short watch says nothing. */
#define FURTHEST_FORECAST_SECONDS (30 * 24 * 3600.0)
enum {
    NOTABLE_SHARE_OF_RSS = 20,
    LEADING_SHARE = 10,         /* a row with less of the native growth does not stand for it */
    NOTABLE_GRAPH_NODES = 1000, /* about NOTABLE_BYTES of nodes */
    LOOKS_FOR_A_TREND = 4,      /* three rises in a row; a step's forward and backward passes give two */
    MANY_ITEMS = 16,            /* fewer are a batch or a model's outputs */
    FEWEST_CACHE_TENSORS = 4,   /* the keys and values of two layers */
    LARGEST_SCALAR_BYTES = 16,  /* a complex128 */
    MOST_FINDINGS = 4,          /* the table of growth below the findings has the rest */
    SECONDS_PER_MINUTE = 60
};

/* A supervisor's first look may precede the leak. A holder that then filled the memory is no swing. */
static bool filled_the_memory(const struct hs_report *report, const struct hs_holder *now)
{
    return report->process.trigger && now && now->length >= MANY_ITEMS &&
           hs_holder_bytes(report, now) >
               (hs_usage_tensor_bytes(report, &report->totals) + report->totals.host_bytes) / 2;
}

/*
 * A slow step rises through all the looks too, and two looks show no trend at all. So a rise must be of a
 * kind that a step does not make: more items in a collection, or more of what a rule has already accused.
 */
static bool is_steady(const struct hs_judge *judge, const struct hs_holder *row)
{
    const struct hs_holder_trends *trends = &row->trends;
    bool rises = trends->tensor_bytes.rises || trends->graph_nodes.rises || trends->host_bytes.rises;
    if (!rises || hs_cause_at(judge, row->path))
        return rises;
    if (strcmp(row->root, "garbage") == 0 || hs_is_working_set(hs_variable_at(judge, row->path)))
        return false;
    if (!trends->was_there_midway)
        return filled_the_memory(judge->report, hs_holder_at(judge->report, row->path));
    if (trends->items.rises)
        return strcmp(row->type, "tuple") != 0;
    return judge->report->growth->looks >= LOOKS_FOR_A_TREND && !trends->graph_nodes.change &&
           !trends->graph_nodes.swings && !trends->items.swings && trends->was_there_first &&
           (trends->tensor_bytes.rises || !trends->tensor_bytes.swings);
}

static int compare_rows(const void *left, const void *right, void *report)
{
    const struct hs_holder *a = left;
    const struct hs_holder *b = right;
    int order = HS_ORDER(b->is_steady, a->is_steady);
    order = order ? order : HS_ORDER(hs_holder_bytes(report, b), hs_holder_bytes(report, a));
    return order ? order : strcmp(a->path, b->path);
}

/* The bytes that a bounded container will still take, or infinity. */
static double room_left(const struct hs_report *report, const struct hs_holder *row)
{
    const struct hs_holder *now = hs_holder_at(report, row->path);
    if (!now || now->capacity == HS_UNKNOWN || now->length == HS_UNKNOWN)
        return INFINITY;
    double item_bytes = row->length > 0 ? (double)hs_holder_bytes(report, row) / (double)row->length : 0;
    return item_bytes * (double)(now->capacity - now->length);
}

/* It has the same tensors, several of them, and each is longer than it was. */
static bool is_lengthening(const struct hs_report *report, const struct hs_holder *row)
{
    const struct hs_holder *now = hs_holder_at(report, row->path);
    return now && now->tensors >= FEWEST_CACHE_TENSORS && !row->tensors && row->length <= 0 &&
           hs_usage_tensor_bytes(report, &row->usage) > row->usage.host_bytes;
}

/* Why a row's growth is no leak, or NULL if it is one. */
static const char *excuse_for(const struct hs_judge *judge, const struct hs_holder *row)
{
    const struct hs_report *report = judge->report;
    int64_t bytes = hs_holder_bytes(report, row);
    if (!row->is_steady)
        return "It did not rise from look to look in a way that one step cannot.";
    if (room_left(report, row) < NOTABLE_ROOM)
        return "It is bounded, and will stop before it takes much more.";
    if (hs_cause_at(judge, row->path))
        return bytes >= NOTABLE_BYTES || row->usage.graph_nodes >= NOTABLE_GRAPH_NODES
                   ? NULL
                   : "That is too little to matter yet.";
    if (is_lengthening(report, row))
        return bytes >= NOTABLE_LENGTHENING
                   ? NULL
                   : "The same tensors got longer, as a cache of keys and values does until its text ends.";
    const struct hs_variable *variable = hs_variable_at(judge, row->path);
    if (variable && variable->native.keeper != HS_KEPT_BY_OBJECTS)
        return "No variable keeps it, so it is judged together with all other such native memory.";
    if (variable && !variable->is_users && bytes < NOTABLE_IN_A_LIBRARY)
        return "It is a library's, and libraries fill small caches while a job warms up.";
    bool is_fast = (double)bytes * SECONDS_PER_MINUTE >= NOTABLE_RATE * report->growth->seconds;
    return bytes >= NOTABLE_BYTES && (is_fast || bytes >= report->memory.rss / NOTABLE_SHARE_OF_RSS)
               ? NULL
               : "That is as little or as slow as a log of numbers.";
}

static bool is_unexplained_native(const struct hs_judge *judge, const struct hs_holder *row)
{
    const struct hs_variable *variable = hs_variable_at(judge, row->path);
    return variable && variable->native.keeper != HS_KEPT_BY_OBJECTS && !hs_cause_at(judge, row->path);
}

/* The steady growth of the native blocks that no variable keeps and no other rule explains, or 0. */
static int64_t native_growth(const struct hs_judge *judge)
{
    const struct hs_growth *growth = judge->report->growth;
    int64_t bytes = 0;
    hs_vec_each (part, &growth->parts)
        if (strcmp(part->key, "malloc_other") == 0 && part->rises && growth->looks > LOOKS_FOR_A_TREND)
            bytes = part->bytes;
    hs_vec_each (row, &growth->rows)
        if (row->usage.native_bytes > 0 && !is_unexplained_native(judge, row))
            bytes -= row->usage.native_bytes;
    return bytes >= NOTABLE_NATIVE_BYTES ? bytes : 0;
}

/* Lowers the forecast to when the leaks will have filled `room` on `device`. Swings come back, so they do not
 * count; nor does a container whose bound stops it sooner. */
static void forecast(const struct hs_judge *judge, const char *device, double room, int64_t leaked)
{
    struct hs_growth *growth = judge->report->growth;
    hs_vec_each (row, &growth->rows)
        if (!excuse_for(judge, row) && room_left(judge->report, row) >= room)
            leaked += hs_holder_bytes_on(judge->report, row, device);
    double left = leaked > 0 && growth->seconds > 0 ? fmax(room, 0) / (double)leaked * growth->seconds : -1;
    if (left >= 0 && left < FURTHEST_FORECAST_SECONDS &&
        (growth->seconds_to_limit < 0 || left < growth->seconds_to_limit))
        growth->seconds_to_limit = left;
}

static void forecast_first_limit(const struct hs_judge *judge)
{
    const struct hs_report *report = judge->report;
    const struct hs_ledger *memory = &report->memory;
    report->growth->seconds_to_limit = -1;
    /* A job that has died has no time left, and a supervisor's trigger says how near the limit it was. */
    if (report->process.signal || report->process.trigger)
        return;
    if (memory->limit != HS_UNKNOWN && memory->limit_used != HS_UNKNOWN)
        forecast(judge, "cpu", (double)memory->limit - (double)memory->limit_used, native_growth(judge));
    hs_vec_each (gpu, &memory->gpus)
        if (gpu->total_bytes != HS_UNKNOWN && gpu->tensor_bytes != HS_UNKNOWN)
            forecast(judge, gpu->device, (double)gpu->total_bytes - (double)gpu->tensor_bytes, 0);
}

/* Ends a sentence on growth with its rate. */
static void append_rate(const struct hs_growth *growth, int64_t bytes, struct hs_text *message)
{
    if (growth->seconds > 0)
        hs_text_printf(
            message, " in %s, or %s a minute", hs_duration_label(growth->seconds).text,
            hs_bytes_label((int64_t)fmin((double)bytes / growth->seconds * SECONDS_PER_MINUTE, 0x1p62)).text);
    hs_text_append(message, ".");
}

/* Only the first finding gives the forecast, which is for all of them together. */
static void append_time_left(const struct hs_judge *judge, struct hs_text *message)
{
    if (!judge->accusations && judge->report->growth->seconds_to_limit >= 0)
        hs_text_printf(message, " At this rate memory runs out in about %s.",
                       hs_duration_label(judge->report->growth->seconds_to_limit).text);
}

/* A replay buffer, or an evaluation's predictions, may be meant to fill, and nothing in the heap says so. */
#define UNLESS_MEANT "Unless it is meant to fill, "

static const char *fix_for(const struct hs_report *report, const struct hs_holder *row)
{
    int64_t tensor_bytes = hs_usage_tensor_bytes(report, &row->usage);
    const struct hs_holder *now = hs_holder_at(report, row->path);
    bool has_more_items = row->length == HS_UNKNOWN ? now && now->length > 0 : row->length > 0;
    if (isfinite(room_left(report, row)))
        return "If that is too much, lower its bound or store smaller items.";
    if (row->usage.graph_nodes > 0)
        return "Store loss.item() or output.detach(), so that its items keep no autograd graphs.";
    if (!has_more_items && row->tensors <= 0)
        return UNLESS_MEANT "reset it when it has been used, or keep only its last part.";
    if (row->tensors > 0 && tensor_bytes / row->tensors <= LARGEST_SCALAR_BYTES)
        return "Store numbers (.item()) and not tensors, and clear it when they have been used.";
    if (tensor_bytes > row->usage.host_bytes &&
        hs_holder_bytes_on(report, row, "cpu") == row->usage.host_bytes)
        return UNLESS_MEANT "clear it when its items have been used, or move them off the GPU with .cpu().";
    return UNLESS_MEANT "clear it when its items have been used, write them to a file, or bound it, as "
                        "deque(maxlen=...) and lru_cache(maxsize=...) do.";
}

static void judge_row(struct hs_judge *judge, const struct hs_holder *row)
{
    const struct hs_report *report = judge->report;
    int64_t bytes = hs_holder_bytes(report, row);
    HS_AUTO_TEXT struct hs_text seen = {0};
    hs_text_printf(&seen, "grew by %s", hs_bytes_label(bytes).text);
    if (row->length > 0)
        hs_text_printf(&seen, " (%s more item%s)", hs_count_label(row->length).text,
                       row->length == 1 ? "" : "s");
    else if (row->usage.graph_nodes > 0)
        hs_text_printf(&seen, " (%s more graph nodes)", hs_count_label(row->usage.graph_nodes).text);
    append_rate(report->growth, bytes, &seen);
    const char *excuse = excuse_for(judge, row);
    if (excuse) {
        hs_excuse(judge, row, "It %s %s", hs_text_string(&seen), excuse);
        return;
    }
    double room = room_left(report, row);
    if (isfinite(room))
        hs_text_printf(&seen, " Its bound lets it take another %s.",
                       hs_bytes_label((int64_t)fmin(room, 0x1p62)).text);
    if (room >= (double)report->memory.limit - (double)report->memory.limit_used)
        append_time_left(judge, &seen);

    /* What grows outranks what is merely large. */
    const struct hs_finding *cause = hs_cause_at(judge, row->path);
    const struct hs_holder *now = hs_holder_at(report, row->path);
    int64_t at_stake = HS_MAX(cause ? cause->bytes : 0, now ? hs_holder_bytes(report, now) : bytes);
    hs_accuse(judge, row, at_stake, cause ? cause->fix : fix_for(report, row), "%s %s", row->path,
              hs_text_string(&seen));
}

static void judge_native_growth(struct hs_judge *judge)
{
    int64_t bytes = native_growth(judge);
    if (!bytes)
        return;
    HS_AUTO_TEXT struct hs_text rate = {0};
    append_rate(judge->report->growth, bytes, &rate);
    append_time_left(judge, &rate);
    const struct hs_holder *leader = NULL;
    hs_vec_each (row, &judge->report->growth->rows)
        if (is_unexplained_native(judge, row) &&
            row->usage.host_bytes > (leader ? leader->usage.host_bytes : bytes / LEADING_SHARE))
            leader = row;
    if (leader)
        hs_text_printf(&rate, " The largest part, %s, is in %s: %s.",
                       hs_bytes_label(leader->usage.host_bytes).text, leader->path, leader->summary);
    hs_accuse(judge, leader, bytes,
              hs_native_growth_fix(leader ? &hs_variable_at(judge, leader->path)->native : NULL),
              "Memory that C or C++ code has taken from malloc, and that no Python variable holds, grew by "
              "%s%s",
              hs_bytes_label(bytes).text, hs_text_string(&rate));
}

void hs_rule_growth(struct hs_judge *judge)
{
    struct hs_growth *growth = judge->report->growth;
    if (!growth)
        return;
    hs_vec_each (row, &growth->rows)
        row->is_steady = is_steady(judge, row);
    if (growth->rows.count)
        qsort_r(growth->rows.items, growth->rows.count, sizeof(struct hs_holder), compare_rows,
                judge->report);
    forecast_first_limit(judge);
    judge->most_findings = MOST_FINDINGS;
    hs_vec_each (row, &growth->rows)
        if (row->is_steady || hs_holder_bytes(judge->report, row) >= HS_WORTH_AN_EXCUSE)
            judge_row(judge, row);
    judge->most_findings = SIZE_MAX;
    judge_native_growth(judge);
}
