/* The rule on several looks: which growth is steady, which is a leak, and how long memory will last. */
#include <math.h>

#include "analysis/gpu/gpu_memory.h"
#include "findings/rules.h"

/* Less than this over a whole watch is a log of numbers. */
#define NOTABLE_BYTES (512 * (int64_t)HS_KIB)
/* Growth slower than this a minute is reported only once it reaches 1 / NOTABLE_SHARE_OF_RSS. */
#define NOTABLE_RATE ((double)HS_MIB)
/* Libraries fill small caches while a job warms up. */
#define NOTABLE_IN_A_LIBRARY HS_MEBIBYTES(8)
/* A transformer's cache of keys and values lengthens with each token, until its text ends. */
#define NOTABLE_LENGTHENING HS_MEBIBYTES(1024)
/* A bounded queue that is filling is a finding only if it has this much still to take. */
#define NOTABLE_ROOM ((double)HS_GIB)
/* Beyond this, the rate of a short watch says nothing. */
#define FURTHEST_FORECAST_SECONDS (30 * 24 * 3600.0)
enum {
    NOTABLE_SHARE_OF_RSS = 20,
    NOTABLE_GRAPH_NODES = 1000, /* about NOTABLE_BYTES of nodes */
    LOOKS_FOR_A_TREND = 4,      /* three rises in a row; a step's forward and backward passes give two */
    MANY_ITEMS = 16,            /* fewer are a batch or a model's outputs */
    MOST_LAYERS = 128,          /* a model gathers its layers' outputs in a tuple as it runs */
    FEWEST_NEW_THREADS = 4,     /* fewer are a pool that is filling, or a passing request */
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

/* The user's own code may be installed too, so only the standard library and well-known packages count. */
static bool is_in_a_library(const struct hs_judge *judge, const struct hs_holder *row)
{
    static const char *const known[] = {
        "IPython",           "PIL",          "accelerate", "datasets", "huggingface_hub", "ipykernel",
        "lightning",         "matplotlib",   "numba",      "numpy",    "pandas",          "pyarrow",
        "pytorch_lightning", "scipy",        "sklearn",    "sympy",    "torch",           "torchmetrics",
        "torchvision",       "transformers", "triton",
    };
    const struct hs_variable *variable = hs_variable_at(judge, row->path);
    if (!variable || variable->is_users)
        return false;
    for (size_t index = 0; variable->package && index < HS_COUNT(known); index++)
        if (strcmp(variable->package, known[index]) == 0)
            return true;
    return !variable->package;
}

/* The same tensors of an optimizer's state never get larger, unless they are sparse. */
static bool is_swelling_optimizer(const struct hs_judge *judge, const struct hs_holder *row)
{
    const struct hs_variable *variable = hs_variable_at(judge, row->path);
    return variable && variable->is_in_optimizer && row->trends.was_there_first && !row->tensors &&
           row->trends.tensor_bytes.rises;
}

/* The locals of a function that more and more threads are running. */
static bool is_in_piling_threads(const struct hs_report *report, const struct hs_holder *row)
{
    struct hs_trend threads = report->growth->threads;
    int64_t running = 0;
    hs_vec_each (stack, &report->stacks) {
        bool is_running = false;
        hs_vec_each (frame, &stack->frames)
            is_running |= strcmp(row->root, "frame") == 0 && frame->function &&
                          hs_starts_with(row->path, frame->function) &&
                          row->path[strlen(frame->function)] == '(';
        running += is_running;
    }
    return threads.rises && HS_MIN(threads.change, running) >= FEWEST_NEW_THREADS;
}

/*
 * A slow step rises through all the looks too, and two looks show no trend at all. So a rise must be of a
 * kind that a step does not make: more items in a collection, or more of what a rule has already accused.
 */
static bool is_steady(const struct hs_judge *judge, const struct hs_holder *row)
{
    const struct hs_holder_trends *trends = &row->trends;
    const struct hs_holder *now = hs_holder_at(judge->report, row->path);
    bool rises = trends->tensor_bytes.rises || trends->graph_nodes.rises || trends->host_bytes.rises;
    if (!rises || hs_cause_at(judge, row->path) || is_swelling_optimizer(judge, row))
        return rises;
    if (strcmp(row->root, "garbage") == 0 || hs_is_working_set(hs_variable_at(judge, row->path)))
        return false;
    if (trends->is_filling && judge->report->growth->looks < LOOKS_FOR_A_TREND)
        return judge->report->process.trigger;
    if (!trends->was_there_midway)
        return filled_the_memory(judge->report, now);
    if (trends->items.rises)
        return strcmp(row->type, "tuple") != 0 || (now && now->length > MOST_LAYERS) ||
               (judge->report->growth->looks >= LOOKS_FOR_A_TREND && !is_in_a_library(judge, row));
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
    if (row->trends.is_filling)
        return (double)(row->untouched.tensor_bytes + row->untouched.host_bytes);
    if (!now || now->capacity == HS_UNKNOWN || now->length == HS_UNKNOWN)
        return INFINITY;
    /* A short window that is full grows only by what its items keep, which it does not bound. */
    if (now->capacity <= MANY_ITEMS && now->length == now->capacity && !row->length)
        return INFINITY;
    double item_bytes = row->length > 0 ? (double)hs_holder_bytes(report, row) / (double)row->length : 0;
    return item_bytes * (double)(now->capacity - now->length);
}

/* It has the same tensors, several of them, and each is longer than it was. */
static bool is_lengthening(const struct hs_report *report, const struct hs_holder *row)
{
    const struct hs_holder *now = hs_holder_at(report, row->path);
    return now && !row->trends.is_filling && now->tensors >= FEWEST_CACHE_TENSORS && !row->tensors &&
           row->length <= 0 && hs_usage_tensor_bytes(report, &row->usage) > row->usage.host_bytes;
}

/* Why a row's growth is no leak, or NULL if it is one. */
static const char *excuse_for(const struct hs_judge *judge, const struct hs_holder *row)
{
    const struct hs_report *report = judge->report;
    int64_t bytes = hs_holder_bytes(report, row);
    if (!row->is_steady)
        return "It did not rise from look to look in a way that one step cannot.";
    if (room_left(report, row) < NOTABLE_ROOM && !row->trends.is_filling)
        return "It is bounded, and will stop before it takes much more.";
    if (hs_cause_at(judge, row->path))
        return bytes >= NOTABLE_BYTES || row->usage.graph_nodes >= NOTABLE_GRAPH_NODES
                   ? NULL
                   : "That is too little to matter yet.";
    if (is_lengthening(report, row) && !is_swelling_optimizer(judge, row))
        return bytes >= NOTABLE_LENGTHENING
                   ? NULL
                   : "The same tensors got longer, as a cache of keys and values does until its text ends.";
    if (hs_is_nameless_native(judge, row))
        return "No variable keeps it, so it is judged together with all other such native memory.";
    if (is_in_a_library(judge, row) && bytes < NOTABLE_IN_A_LIBRARY)
        return "It is a library's, and libraries fill small caches while a job warms up.";
    bool is_fast = (double)bytes * SECONDS_PER_MINUTE >= NOTABLE_RATE * report->growth->seconds;
    return bytes >= NOTABLE_BYTES && (is_fast || bytes >= report->memory.rss / NOTABLE_SHARE_OF_RSS)
               ? NULL
               : "That is as little or as slow as a log of numbers.";
}

bool hs_growth_is_accounted_for(const struct hs_judge *judge, const struct hs_holder *row)
{
    const struct hs_report *report = judge->report;
    /* The collector will come for garbage, and the rules on cycles accuse it when it piles up. */
    return hs_cause_at(judge, row->path) || !excuse_for(judge, row) || isfinite(room_left(report, row)) ||
           hs_is_working_set(hs_variable_at(judge, row->path)) || is_lengthening(report, row) ||
           strcmp(row->root, "garbage") == 0;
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
    const struct hs_resident_memory *memory = &report->memory;
    report->growth->seconds_to_limit = -1;
    /* A job that has died has no time left, and a supervisor's trigger says how near the limit it was. */
    if (report->process.signal || report->process.trigger)
        return;
    if (memory->limit != HS_UNKNOWN && memory->limit_used != HS_UNKNOWN)
        forecast(judge, "cpu", (double)memory->limit - (double)memory->limit_used, judge->unheld_growth);
    for (size_t index = 0; report->gpu_memory && index < report->gpu_memory->gpus.count; index++) {
        const struct hs_gpu *gpu = &report->gpu_memory->gpus.items[index];
        if (hs_gpu_room(gpu) != HS_UNKNOWN)
            forecast(judge, gpu->device, (double)hs_gpu_room(gpu), 0);
    }
}

static void append_rate(const struct hs_growth *growth, int64_t bytes, struct hs_text *message)
{
    if (growth->seconds > 0)
        hs_text_printf(
            message, " in %s, or %s a minute", hs_duration_label(growth->seconds).text,
            hs_bytes_label((int64_t)fmin((double)bytes / growth->seconds * SECONDS_PER_MINUTE, 0x1p62)).text);
    hs_text_append(message, ".");
}

void hs_append_growth(const struct hs_growth *growth, int64_t bytes, struct hs_text *message)
{
    hs_text_printf(message, "grew by %s", hs_bytes_label(bytes).text);
    append_rate(growth, bytes, message);
}

/* Only one finding gives the forecast, which is for all the growth together. */
static void append_time_left(struct hs_judge *judge, struct hs_text *message)
{
    if (judge->has_told_forecast || judge->report->growth->seconds_to_limit < 0)
        return;
    judge->has_told_forecast = true;
    hs_text_printf(message, " At this rate memory runs out in about %s.",
                   hs_duration_label(judge->report->growth->seconds_to_limit).text);
}

void hs_forecast_host(struct hs_judge *judge, int64_t bytes, struct hs_text *message)
{
    judge->unheld_growth += bytes;
    forecast_first_limit(judge);
    append_time_left(judge, message);
}

/* A replay buffer, or an evaluation's predictions, may be meant to fill, and nothing in the heap says so. */
#define UNLESS_MEANT "Unless it is meant to fill, "

static const char *fix_for(const struct hs_judge *judge, const struct hs_holder *row)
{
    const struct hs_report *report = judge->report;
    int64_t tensor_bytes = hs_usage_tensor_bytes(report, &row->usage);
    const struct hs_holder *now = hs_holder_at(report, row->path);
    bool has_more_items = row->length == HS_UNKNOWN ? now && now->length > 0 : row->length > 0;
    if (is_swelling_optimizer(judge, row))
        return "With sparse gradients, a momentum buffer gains each batch's rows for ever. Set momentum=0, "
               "use SparseAdam, or coalesce() the buffer after each step.";
    if (is_in_piling_threads(report, row))
        return "These threads never end. Tell each to stop when its work is no longer wanted, and join() it.";
    if (row->trends.is_filling)
        return "If that is too much, allocate a smaller buffer, use a narrower dtype, or keep it in a file "
               "with numpy.memmap.";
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

/* The finding on another holder of the same memory, or on other locals of the same threads; or NULL. */
static struct hs_finding *cause_of_sharer(const struct hs_judge *judge, const struct hs_holder *row,
                                          const struct hs_holder *now)
{
    for (size_t index = 0; now && index < now->also_held_by.count; index++)
        if (hs_cause_at(judge, now->also_held_by.items[index]))
            return hs_cause_at(judge, now->also_held_by.items[index]);
    if (is_in_piling_threads(judge->report, row))
        hs_vec_each (other, &judge->report->growth->rows)
            if (hs_cause_at(judge, other->path) && is_in_piling_threads(judge->report, other))
                return hs_cause_at(judge, other->path);
    return NULL;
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
    if (row->trends.is_filling)
        hs_text_printf(&seen, " It was allocated earlier, and takes RAM as it fills: %s more is to come.",
                       hs_bytes_label((int64_t)room).text);
    else if (isfinite(room))
        hs_text_printf(&seen, " Its bound lets it take another %s.",
                       hs_bytes_label((int64_t)fmin(room, 0x1p62)).text);
    if (room >= (double)report->memory.limit - (double)report->memory.limit_used)
        append_time_left(judge, &seen);

    if (is_in_piling_threads(report, row) && !cause_of_sharer(judge, row, NULL))
        hs_text_printf(&seen, " It is a local of threads, and there are %s more of those than at first.",
                       hs_count_label(report->growth->threads.change).text);

    /* What is at stake is all that it holds, and not only what the watch saw it gain. */
    const struct hs_holder *now = hs_holder_at(report, row->path);
    int64_t at_stake = now ? hs_holder_bytes(report, now) : bytes;
    struct hs_finding *cause = hs_cause_at(judge, row->path);
    struct hs_finding *shared = cause ? NULL : cause_of_sharer(judge, row, now);
    if (cause) {
        hs_extend_finding(judge, cause, "It %s", hs_text_string(&seen));
        cause->bytes = HS_MAX(cause->bytes, at_stake);
        cause->grows = true;
    } else if (shared) {
        hs_extend_finding(judge, shared, "For the same reason, %s %s", row->path, hs_text_string(&seen));
        shared->bytes += at_stake;
        shared->grows = true;
    } else {
        hs_accuse(judge, row, at_stake, fix_for(judge, row), "%s %s", row->path, hs_text_string(&seen));
        /* Whatever a thread's locals are, they multiply because the threads do. */
        struct hs_finding *added = hs_cause_at(judge, row->path);
        if (added)
            added->knows_cause = is_in_piling_threads(report, row);
    }
}

void hs_rule_growth(struct hs_judge *judge)
{
    struct hs_growth *growth = judge->report->growth;
    if (!growth)
        return;
    hs_vec_each (row, &growth->rows)
        row->is_steady = is_steady(judge, row);
    hs_vec_sort_with(&growth->rows, compare_rows, judge->report);
    forecast_first_limit(judge);
    judge->most_findings = MOST_FINDINGS;
    hs_vec_each (row, &growth->rows)
        if (row->is_steady || hs_holder_bytes(judge->report, row) >= HS_WORTH_AN_EXCUSE)
            judge_row(judge, row);
}
