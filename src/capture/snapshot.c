#include "capture/snapshot.h"

#include <unistd.h>

#include "capture/budget.h"
#include "capture/snapshot/cache.h"
#include "capture/snapshot/copy.h"
#include "capture/snapshot/gpu.h"
#include "capture/snapshot/pause.h"
#include "target/proc/proc.h"

enum {
    MOST_ATTEMPTS = 4
};

/* `seconds` gets how long the pauses that were given up lasted. */
static struct hs_error *pause_outside_allocator(const struct hs_copy_plan *plan, struct hs_pause *pause,
                                                double *seconds)
{
    for (int count = 1;; count++) {
        HS_TRY(hs_pause_begin(pause));
        if (count == HS_MOST_PAUSES_FOR_ALLOCATOR || !hs_gpu_allocator_is_locked(plan))
            return NULL;
        HS_TRY(hs_pause_end(pause));
        *seconds += pause->seconds;
        struct hs_pause again = {.orders = pause->orders, .progress = pause->progress};
        hs_pause_deinit(pause);
        *pause = again;
        usleep(HS_ALLOCATOR_WAIT_MICROSECONDS);
    }
}

static struct hs_error *copy_in_pause(struct hs_copy *copy, const struct hs_copy_plan *plan,
                                      struct hs_pause *pause)
{
    double wasted_seconds = 0;
    struct hs_error *error = pause_outside_allocator(plan, pause, &wasted_seconds);
    if (!error) {
        error = hs_copy_take(copy, plan, &pause->threads, pause->deadline);
        /* A pause that ended early explains whatever went wrong with the copy. */
        struct hs_error *broken = hs_pause_end(pause);
        if (broken) {
            hs_error_destroy(error);
            error = broken;
        }
    }
    copy->live.target->process.pause_seconds = wasted_seconds + pause->seconds;
    return error;
}

struct hs_error *hs_snapshot_take_planned(const struct hs_copy_plan *plan, struct hs_pause *pause,
                                          struct hs_target **target)
{
    struct hs_copy *copy = NULL;
    HS_TRY(hs_copy_prepare(plan, &copy));
    struct hs_error *error = hs_progress_tick(pause->progress, "copying");
    if (!error)
        error = copy_in_pause(copy, plan, pause);
    if (!error)
        error = hs_copy_finish(copy);
    if (error)
        hs_target_destroy(copy->live.target);
    else
        *target = copy->live.target;
    return error;
}

static struct hs_error *attempt(int64_t pid, struct hs_snapshot_cache *cache, struct hs_copy_plan *plan,
                                struct hs_pause *pause, struct hs_target **target)
{
    HS_TRY(hs_copy_plan_init(plan, pid, pause->progress));
    if (cache)
        hs_snapshot_cache_lend(cache, plan);
    HS_TRY(hs_copy_plan_update(plan, pause->progress));
    pause->orders.pid = plan->target->process.pid;
    HS_TRY(hs_snapshot_take_planned(plan, pause, target));
    if (cache)
        hs_snapshot_cache_keep(cache, plan);
    return NULL;
}

struct hs_error *hs_snapshot_take(int64_t pid, const struct hs_snapshot_options *options,
                                  struct hs_target **target)
{
    *target = NULL;
    hs_budget_limit_memory();
    for (int count = 1;; count++) {
        HS_CLEANUP(hs_copy_plan_deinit) struct hs_copy_plan plan = {0};
        HS_CLEANUP(hs_pause_deinit)
        struct hs_pause pause = {.orders.most_seconds = hs_pause_limit(options->max_pause_seconds),
                                 .progress = options->progress};
        uint64_t failures = hs_alloc_failures();
        struct hs_error *error = attempt(pid, options->cache, &plan, &pause, target);
        if (!error || error->kind == HS_ERROR_CANCELLED)
            return error;
        if (failures != hs_alloc_failures()) {
            hs_error_destroy(error);
            return hs_error_no_memory();
        }
        /* An exit or an exec can make any step fail. After an exec there is a new program to try. */
        bool is_void = hs_copy_plan_is_void(&plan);
        if (is_void && !hs_proc_living_thread(pid)) {
            hs_error_destroy(error);
            return hs_pause_exited(pid);
        }
        if (count == MOST_ATTEMPTS || !(is_void || pause.may_retry))
            return error;
        hs_error_destroy(error);
    }
}
