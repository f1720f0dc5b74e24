#include "capture/peak/watch.h"

#include <math.h>
#include <sched.h>
#include <time.h>

#include "base/units.h"
#include "capture/snapshot/pause.h"

/* Polling takes this share of the time of the processors that heapscope may use, up to a share of one. */
#define POLL_SHARE 0.012
#define MOST_POLL_SHARE 0.2
#define SHORTEST_NAP_SECONDS 0.0002
#define LONGEST_NAP_SECONDS 0.25
#define COST_SMOOTHING 0.125
#define NANOSECONDS 1e9

/* Short steps are watched for this long, since polls see only a few moments of each. */
#define LEAST_LEARNING_SECONDS 1.0
/* After this long one whole step will do, and a job with no backward pass is taken to be inferring. */
#define AMPLE_LEARNING_SECONDS 10.0
#define LEAST_SWING_BYTES ((int64_t)HS_MIB)

enum {
    /* So many backward passes begin in two whole steps. */
    STARTS_TO_LEARN = 3,
    /* With gradient accumulation the optimizer runs seldom, and a job may have no optimizer. */
    STARTS_WITHOUT_OPTIMIZER = 9,
    /* Batches differ. If the highest reading does not recur in so many steps, theirs is good enough. */
    STEPS_BEFORE_SETTLING = 3,
    MOST_AWAITED_STEPS = 30,
};

static unsigned rank_call(const char *function, const char *file)
{
    return hs_phase_of_call(function, file);
}

static double processor_seconds(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / NANOSECONDS;
}

struct hs_error *hs_step_watch_init(struct hs_step_watch *watch, const struct hs_copy_plan *plan,
                                    double wait_seconds, const struct hs_progress *progress)
{
    cpu_set_t processors;
    int count = sched_getaffinity(0, sizeof(processors), &processors) == 0 ? CPU_COUNT(&processors) : 1;
    *watch = (struct hs_step_watch){.plan = plan,
                                    .progress = progress,
                                    .wait_seconds = wait_seconds,
                                    .sampler = hs_stack_sampler_create(plan->kinds.python, rank_call),
                                    .poll_share = fmin(POLL_SHARE * count, MOST_POLL_SHARE),
                                    .latest.bytes = HS_UNKNOWN,
                                    .highest.bytes = HS_UNKNOWN,
                                    .lowest = INT64_MAX,
                                    .highest_at_turn = HS_UNKNOWN};
    hs_gauge_init(&watch->gauge, plan->target);
    return watch->sampler ? NULL : hs_error_no_memory();
}

void hs_step_watch_deinit(struct hs_step_watch *watch)
{
    hs_stack_sampler_destroy(watch->sampler);
    hs_gauge_deinit(&watch->gauge);
}

static uint32_t bit_of(enum hs_phase phase)
{
    return UINT32_C(1) << phase;
}

static enum hs_phase furthest_phase(uint32_t phases)
{
    enum hs_phase phase = HS_PHASE_BACKWARD;
    while (phase != HS_PHASE_NONE && !(phases & bit_of(phase)))
        phase--;
    return phase;
}

/* Other work was done since the last poll, and a phase that began meanwhile is no longer at its start. */
static void resume(struct hs_step_watch *watch)
{
    watch->phases = hs_stack_sample(watch->sampler);
    watch->processor_seconds = processor_seconds();
}

static void nap(struct hs_step_watch *watch)
{
    double now = processor_seconds();
    watch->poll_cost += COST_SMOOTHING * (now - watch->processor_seconds - watch->poll_cost);
    watch->processor_seconds = now;
    double seconds =
        fmin(fmax(watch->poll_cost / watch->poll_share, SHORTEST_NAP_SECONDS), LONGEST_NAP_SECONDS);
    nanosleep(&(struct timespec){.tv_nsec = (long)(seconds * NANOSECONDS)}, NULL);
}

/* `begun` gets a bit for each phase that has begun since the last poll. */
static struct hs_error *poll_phases(struct hs_step_watch *watch, uint32_t *begun)
{
    HS_TRY(hs_progress_tick(watch->progress, "waiting for the peak of a step"));
    nap(watch);
    uint32_t phases = hs_stack_sample(watch->sampler);
    if (!phases && hs_copy_plan_is_void(watch->plan))
        return hs_pause_exited(watch->plan->target->process.pid);
    *begun = phases & ~watch->phases;
    watch->phases = phases;
    for (enum hs_phase phase = HS_PHASE_OPTIMIZER; phase <= HS_PHASE_BACKWARD; phase++)
        watch->starts[phase] += (*begun & bit_of(phase)) != 0;
    return NULL;
}

static struct hs_reading poll_gauge(struct hs_step_watch *watch)
{
    struct hs_reading reading = {hs_gauge_read(&watch->gauge, watch->plan->target),
                                 furthest_phase(watch->phases)};
    if (reading.bytes == HS_UNKNOWN)
        return reading;
    watch->latest = reading;
    watch->lowest = HS_MIN(watch->lowest, reading.bytes);
    if (reading.bytes > watch->highest.bytes)
        watch->highest = reading;
    return reading;
}

static bool has_seen_training(const struct hs_step_watch *watch, double seconds)
{
    int64_t starts = watch->starts[HS_PHASE_BACKWARD];
    if (seconds >= AMPLE_LEARNING_SECONDS)
        return starts > 1;
    return seconds >= LEAST_LEARNING_SECONDS &&
           starts >= (watch->starts[HS_PHASE_OPTIMIZER] ? STARTS_TO_LEARN : STARTS_WITHOUT_OPTIMIZER);
}

struct hs_error *hs_step_watch_learn(struct hs_step_watch *watch, bool *has_steps)
{
    resume(watch);
    double start = hs_monotonic_seconds();
    double last_step = start;
    uint32_t seen = watch->phases;
    int64_t falls = 0;
    for (int64_t crest = HS_UNKNOWN;;) {
        uint32_t begun = 0;
        HS_TRY(poll_phases(watch, &begun));
        seen |= watch->phases;
        struct hs_reading reading = poll_gauge(watch);
        double now = hs_monotonic_seconds();
        if (begun & bit_of(HS_PHASE_BACKWARD)) {
            last_step = now;
            watch->highest_at_turn = HS_MAX(watch->highest_at_turn, reading.bytes);
        }
        /* A tight loop of forward passes may never be seen outside one, but its memory rises and falls. */
        bool has_fallen = reading.bytes != HS_UNKNOWN && crest > reading.bytes + LEAST_SWING_BYTES;
        falls += has_fallen;
        crest = has_fallen ? reading.bytes : HS_MAX(crest, reading.bytes);
        bool is_inferring =
            (seen & (bit_of(HS_PHASE_FORWARD) | bit_of(HS_PHASE_BACKWARD))) == bit_of(HS_PHASE_FORWARD) &&
            (falls >= STARTS_TO_LEARN || watch->starts[HS_PHASE_FORWARD] >= STARTS_TO_LEARN);
        bool is_late = now - last_step > watch->wait_seconds;
        *has_steps = has_seen_training(watch, is_late ? AMPLE_LEARNING_SECONDS : now - start) ||
                     (is_inferring && (is_late || (now - start >= AMPLE_LEARNING_SECONDS &&
                                                   watch->starts[HS_PHASE_FORWARD] >= STARTS_TO_LEARN)));
        if (*has_steps || is_late)
            return NULL;
    }
}

struct hs_error *hs_step_watch_await(struct hs_step_watch *watch, struct hs_moment moment, bool *has_come)
{
    resume(watch);
    struct hs_reading goal = watch->highest;
    struct hs_reading recent = {.bytes = HS_UNKNOWN};
    int64_t first = hs_step_count(watch);
    int64_t counted = first;
    *has_come = false;
    for (double last_step = hs_monotonic_seconds();
         hs_monotonic_seconds() - last_step < watch->wait_seconds && counted - first < MOST_AWAITED_STEPS;) {
        uint32_t begun = 0;
        HS_TRY(poll_phases(watch, &begun));
        if (moment.start != HS_PHASE_NONE) {
            *has_come = begun & bit_of(moment.start);
        } else {
            struct hs_reading reading = poll_gauge(watch);
            recent = reading.bytes > recent.bytes ? reading : recent;
            *has_come = reading.bytes != HS_UNKNOWN && reading.bytes >= goal.bytes - moment.tolerance_bytes &&
                        (reading.phase == goal.phase || reading.bytes >= goal.bytes);
        }
        if (*has_come)
            break;
        if (hs_step_count(watch) == counted)
            continue;
        counted = hs_step_count(watch);
        last_step = hs_monotonic_seconds();
        if ((counted - first) % STEPS_BEFORE_SETTLING == 0 && recent.bytes != HS_UNKNOWN) {
            goal = recent;
            recent.bytes = HS_UNKNOWN;
        }
    }
    return NULL;
}
