/* How long work tells its host what it is doing, and learns that the user has interrupted it. */
#pragma once

#include "base/error.h"

struct hs_progress {
    /* Called often, from the thread that started the work, and never while a target is paused. False cancels.
     */
    bool (*tick)(void *context, const char *stage);
    void *context;
};

/* `progress` may be NULL. `stage` reads like "walking the heap". */
static inline struct hs_error *hs_progress_tick(const struct hs_progress *progress, const char *stage)
{
    return !progress || !progress->tick || progress->tick(progress->context, stage) ? NULL
                                                                                    : hs_error_cancelled();
}
