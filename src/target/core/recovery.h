/*
 * Names the binaries of a core that has lost its notes, as a truncated gcore file has: gcore writes them
 * last. The binaries' headers are still in the core, and the dynamic loader's records of them give their
 * paths.
 */
#pragma once

#include "base/progress.h"
#include "target/core/elf_core.h"
#include "target/target.h"

/* Replaces the target's mappings, and sets its executable. */
struct hs_error *hs_recover_binaries(const struct hs_elf_core *core, const struct hs_progress *progress,
                                     struct hs_target *target);

/* Stands for the executable's path where nothing suggests it. */
#define HS_LOST_PATH "/(path lost)"
