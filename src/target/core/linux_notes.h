/* A target's process, threads and mappings, from the notes that the Linux kernel and gcore write. */
#pragma once

#include "target/core/elf_core.h"
#include "target/target.h"

/* Fills an empty target. What the core does not tell stays unknown. */
void hs_linux_notes_decode(const struct hs_elf_core *core, struct hs_target *target);
