/*
 * A consistent copy of a running process, less its tensor payloads, taken in one short pause.
 * It never writes to the target or runs code in it, and the target runs on whatever happens to heapscope.
 */
#pragma once

#include "base/progress.h"
#include "target/target.h"

struct hs_snapshot_cache;

struct hs_snapshot_options {
    double max_pause_seconds; /* resume the target and give up after this long; 0 for the default */
    const struct hs_progress *progress;
    struct hs_snapshot_cache *cache; /* for several looks, else NULL: see snapshot/cache.h */
};

/* The target carries its layouts as attachments, so it can be analysed or dumped. */
struct hs_error *hs_snapshot_take(int64_t pid, const struct hs_snapshot_options *options,
                                  struct hs_target **target);

struct hs_copy_plan;
struct hs_pause;

/* One try, for a caller that keeps a plan ready (snapshot/plan.h) and sets the pause's terms
 * (snapshot/pause.h). */
struct hs_error *hs_snapshot_take_planned(const struct hs_copy_plan *plan, struct hs_pause *pause,
                                          struct hs_target **target);
