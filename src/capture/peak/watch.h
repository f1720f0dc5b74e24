/*
 * Watches a running job's steps: polls its threads' phases and its gauge, with no pause and no write. Polls
 * are spaced so that they take a fixed small share of the processors' time, whatever one of them costs.
 */
#pragma once

#include "capture/peak/gauge.h"
#include "python/sampler.h"

/* A reading of the gauge, and the phase in which it was taken. */
struct hs_reading {
    int64_t bytes; /* or HS_UNKNOWN */
    enum hs_phase phase;
};

struct hs_step_watch {
    const struct hs_copy_plan *plan;
    const struct hs_progress *progress;
    double wait_seconds; /* the longest time to wait for the next step */
    struct hs_gauge gauge;
    struct hs_stack_sampler *sampler;
    double poll_share; /* of one processor's time */
    double poll_cost, processor_seconds;

    uint32_t phases;                       /* the latest sample: a bit for each */
    int64_t starts[HS_PHASE_BACKWARD + 1]; /* how often each phase was seen to begin */
    struct hs_reading latest, highest;
    int64_t lowest;
    int64_t highest_at_turn; /* of the readings just after a forward pass had turned into a backward one */
};

/* The plan must outlive the watch. Call deinit whatever this gives. */
struct hs_error *hs_step_watch_init(struct hs_step_watch *watch, const struct hs_copy_plan *plan,
                                    double wait_seconds, const struct hs_progress *progress);
void hs_step_watch_deinit(struct hs_step_watch *watch);

/* Watches until it has seen whole steps, and with them the highest reading, or until it has waited too long.
 */
struct hs_error *hs_step_watch_learn(struct hs_step_watch *watch, bool *has_steps);

/* A moment in a step: when a phase begins, or else when the gauge is near its highest reading. */
struct hs_moment {
    enum hs_phase start;     /* or HS_PHASE_NONE */
    int64_t tolerance_bytes; /* how near */
};

/* Returns at that moment, or else without `has_come` once it has waited too long. */
struct hs_error *hs_step_watch_await(struct hs_step_watch *watch, struct hs_moment moment, bool *has_come);

/* A job that only infers has no backward pass, so its forward passes count. */
static inline int64_t hs_step_count(const struct hs_step_watch *watch)
{
    return watch->starts[watch->starts[HS_PHASE_BACKWARD] ? HS_PHASE_BACKWARD : HS_PHASE_FORWARD];
}
