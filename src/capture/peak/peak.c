#include "capture/peak/peak.h"

#include "base/units.h"
#include "capture/budget.h"
#include "capture/peak/watch.h"
#include "capture/snapshot/pause.h"

#define MILLISECONDS 1e3

enum {
    MOST_LOOKS = 4,
    /* A look is good enough within one part in this many of the top. A moment is awaited twice as closely. */
    PARTS_IN_TOLERANCE = 20,
};

struct look {
    struct hs_target *target;
    int64_t tensor_bytes;
    int64_t reading; /* of the gauge, or HS_UNKNOWN */
};

struct search {
    const struct hs_snapshot_options *options;
    struct hs_copy_plan plan;
    struct hs_step_watch watch;
    struct hs_moment moment;
    bool has_come;
    struct look best;
    struct hs_peak_note note;
};

static void search_deinit(struct search *search)
{
    hs_target_destroy(search->best.target);
    hs_step_watch_deinit(&search->watch);
    hs_copy_plan_deinit(&search->plan);
}

static struct hs_error *await_moment(void *context)
{
    struct search *search = context;
    HS_TRY(hs_step_watch_await(&search->watch, search->moment, &search->has_come));
    return search->has_come ? NULL : hs_error_new(HS_ERROR_NOT_FOUND, "the step's peak did not come");
}

/* The earlier look stands against one that is only a little higher, since it has a step's activations whole.
 */
static void keep_better(struct search *search, struct hs_target *target)
{
    const struct hs_gauge *gauge = &search->watch.gauge;
    struct look look = {target, hs_gauge_tensor_bytes(gauge, &search->plan, target),
                        hs_gauge_read(gauge, target)};
    struct look *best = &search->best;
    search->note.looks++;
    if (best->target &&
        look.tensor_bytes <= best->tensor_bytes + best->tensor_bytes / PARTS_IN_TOLERANCE / 2) {
        hs_target_destroy(target);
        return;
    }
    hs_target_destroy(best->target);
    *best = look;
}

static struct hs_error *look_at(struct search *search, struct hs_moment moment)
{
    HS_TRY(hs_copy_plan_update(&search->plan, search->options->progress));
    /* Which of the payloads' pages are resident changes during the wait, so the pause itself must look. */
    search->plan.estimate.payloads.count = 0;
    search->moment = moment;
    HS_CLEANUP(hs_pause_deinit)
    struct hs_pause pause = {
        .orders = {.pid = search->plan.target->process.pid,
                   .most_seconds = hs_pause_limit(search->options->max_pause_seconds)},
        .progress = search->options->progress,
        .await = await_moment,
        .await_context = search,
    };
    struct hs_target *target = NULL;
    HS_TRY(hs_snapshot_take_planned(&search->plan, &pause, &target));
    keep_better(search, target);
    return NULL;
}

static int64_t shortfall(const struct search *search)
{
    int64_t highest = search->watch.highest.bytes;
    int64_t reading = search->best.reading;
    return highest == HS_UNKNOWN || reading == HS_UNKNOWN ? HS_UNKNOWN : HS_MAX(highest - reading, 0);
}

/* Tolerances are shares of the tensors. Until a look has counted those, a step's swing stands in for them. */
static int64_t tolerance(const struct search *search)
{
    const struct hs_step_watch *watch = &search->watch;
    return (search->best.target ? search->best.tensor_bytes : watch->highest.bytes - watch->lowest) /
           PARTS_IN_TOLERANCE;
}

/*
 * Most steps peak where the forward pass turns into the backward one, and a look there shows every
 * activation. malloc's highest reading may be an operation's scratch memory, so on the host that look is
 * always taken.
 */
static bool is_turn_worth_a_look(const struct search *search)
{
    const struct hs_step_watch *watch = &search->watch;
    if (!watch->starts[HS_PHASE_BACKWARD])
        return false;
    return watch->gauge.kind != HS_GAUGE_CUDA || watch->highest_at_turn == HS_UNKNOWN ||
           watch->highest_at_turn >= watch->highest.bytes - tolerance(search);
}

static struct hs_error *take_looks(struct search *search)
{
    const struct hs_step_watch *watch = &search->watch;
    if (is_turn_worth_a_look(search))
        HS_TRY(look_at(search, (struct hs_moment){.start = HS_PHASE_BACKWARD}));
    if (watch->highest.bytes == HS_UNKNOWN) {
        if (watch->starts[HS_PHASE_OPTIMIZER])
            return look_at(search, (struct hs_moment){.start = HS_PHASE_OPTIMIZER});
        return search->best.target ? NULL : look_at(search, (struct hs_moment){.start = HS_PHASE_FORWARD});
    }
    while (search->note.looks < MOST_LOOKS &&
           (!search->best.target || shortfall(search) == HS_UNKNOWN || shortfall(search) > tolerance(search)))
        HS_TRY(look_at(search, (struct hs_moment){.tolerance_bytes = tolerance(search) / 2}));
    return NULL;
}

static struct hs_error *run_search(struct search *search, int64_t pid, double wait_seconds)
{
    const struct hs_progress *progress = search->options->progress;
    HS_TRY(hs_copy_plan_init(&search->plan, pid, progress));
    search->note.outcome = HS_PEAK_NO_TORCH;
    if (!search->plan.kinds.torch)
        return NULL;
    search->note.outcome = HS_PEAK_NO_STEP;
    HS_TRY(hs_step_watch_init(&search->watch, &search->plan, wait_seconds, progress));
    bool has_steps = false;
    HS_TRY(hs_step_watch_learn(&search->watch, &has_steps));
    if (!has_steps)
        return NULL;
    search->note.outcome = HS_PEAK_MISSED;
    struct hs_error *error = take_looks(search);
    /* A look in hand is worth more than the reason why the next one failed, such as that the job ended. */
    bool is_final =
        error && (error->kind == HS_ERROR_CANCELLED || (!search->best.target && search->has_come));
    if (is_final)
        return error;
    hs_error_destroy(error);
    return NULL;
}

struct hs_error *hs_snapshot_take_at_peak(int64_t pid, const struct hs_snapshot_options *options,
                                          double wait_seconds, struct hs_target **target)
{
    *target = NULL;
    hs_budget_limit_memory();
    HS_CLEANUP(search_deinit) struct search search = {.options = options, .note.shortfall_bytes = HS_UNKNOWN};
    double start = hs_monotonic_seconds();
    HS_TRY(run_search(&search, pid, wait_seconds));
    struct hs_peak_note *note = &search.note;
    note->watched_milliseconds = (int64_t)((hs_monotonic_seconds() - start) * MILLISECONDS);
    note->gauge = search.watch.gauge.kind;
    note->steps = hs_step_count(&search.watch);
    if (search.best.target) {
        note->outcome = HS_PEAK_FOUND;
        note->bytes = search.best.tensor_bytes;
        note->shortfall_bytes = shortfall(&search);
        *target = search.best.target;
        search.best.target = NULL;
    } else {
        HS_TRY(hs_snapshot_take(pid, options, target));
        note->looks++;
    }
    hs_target_attach(*target, HS_NOTE_PEAK, note, sizeof(*note));
    return NULL;
}
