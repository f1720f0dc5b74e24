/*
 * Which pages go into a dump. Beyond the snapshot's own copy, it needs every page of the binaries that an
 * analysis could read, since it must open without them. These are found without an analysis: they are the
 * symbol tables, the interpreter's constants, and whatever constants the process points to.
 */
#pragma once

#include "base/progress.h"
#include "target/target.h"

/* Fills an empty set with granules that can all be read. */
struct hs_error *hs_dump_contents(struct hs_target *target, const struct hs_progress *progress,
                                  hs_ranges *pages);
