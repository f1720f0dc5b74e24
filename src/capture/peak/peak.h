/*
 * A snapshot at the peak of a training step. It watches a few steps with no pause (watch.h), looks when
 * memory should be at its top, checks the look against the top that it saw, and looks again if that fell
 * short.
 */
#pragma once

#include "capture/snapshot.h"

#define HS_DEFAULT_PEAK_WAIT_SECONDS 30.0

/*
 * As hs_snapshot_take, with at most four pauses. If no step shows within `wait_seconds` it takes an ordinary
 * snapshot. Either way the target has a note (analysis/layers/peak.h) that says what it is.
 */
struct hs_error *hs_snapshot_take_at_peak(int64_t pid, const struct hs_snapshot_options *options,
                                          double wait_seconds, struct hs_target **target);
