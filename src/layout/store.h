/*
 * Finds the layout of a package in a target. In order: the one that a dump carries, the target's own DWARF,
 * the one shipped or cached for that version, a probe compiled against the target's headers, then the nearest
 * shipped ones. The caller checks each candidate against the target, and the first that passes is taken.
 */
#pragma once

#include "layout/find/search.h"

/*
 * The caller owns the layout. It is also attached to the target, so that a dump carries it and a second call
 * is quick. This may run a compiler, so it is never called while the target is paused.
 */
struct hs_error *hs_layout_find(struct hs_target *target, const struct hs_layout_request *request,
                                const struct hs_progress *progress, struct hs_layout **layout);
