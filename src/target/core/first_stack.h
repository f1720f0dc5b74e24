/* The whole command line and the job's rank, from what the kernel put on the first stack at exec. */
#pragma once

#include "target/core/elf_core.h"
#include "target/target.h"

/* `random_bytes` is the value of AT_RANDOM. It also names that mapping "[stack]". */
void hs_first_stack_read(const struct hs_elf_core *core, hs_addr random_bytes, struct hs_target *target);
