/*
 * Finds the layout of a package in a target. In order: the one that a dump carries, the target's own DWARF,
 * the one shipped or cached for that version, a probe compiled against the target's headers, then the nearest
 * shipped ones. The caller checks each candidate against the target, and the first that passes is taken.
 */
#pragma once

#include "base/progress.h"
#include "layout/layout.h"
#include "target/target.h"

struct hs_layout_request {
    const char *package;
    const char *version;            /* as exact as the target tells; NULL if it does not */
    const char *abi;                /* NULL for any */
    const struct hs_module *module; /* the binary whose DWARF, or whose neighbouring headers, would serve */
    /* NULL to accept the layout, or why it does not fit. */
    struct hs_error *(*check)(void *context, const struct hs_layout *layout);
    void *context;
};

/*
 * The caller owns the layout. It is also attached to the target, so that a dump carries it and a second call
 * is quick. This may run a compiler, so it is never called while the target is paused.
 */
struct hs_error *hs_layout_find(struct hs_target *target, const struct hs_layout_request *request,
                                const struct hs_progress *progress, struct hs_layout **layout);
