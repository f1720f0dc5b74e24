/* A core's mappings, joined from its segments, which have permissions, and its NT_FILE note, which has
 * names. */
#pragma once

#include "target/core/elf_core.h"
#include "target/target.h"

/* `name` is as the kernel spells it, and is copied. */
struct hs_mapping hs_file_mapping(struct hs_arena *arena, struct hs_range range, uint64_t offset,
                                  const char *name);
/* Replaces `mappings`. `files` may be in any order, and those that contradict the segments are dropped. */
void hs_file_mappings_merge(hs_mappings *files, const struct hs_elf_core *core, hs_mappings *mappings);
