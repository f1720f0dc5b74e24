/* Finds the file that has a module's DWARF. Each function gives an open file, or -1. */
#pragma once

#include "base/progress.h"
#include "target/target.h"

/* The binary itself, or the file that its build id or debug link names, through the target's root. */
int hs_debug_file_open(struct hs_target *target, const struct hs_module *module);
/* The supplement to which dwz moved a part of the open debug file `file`, found locally or by debuginfod. */
int hs_debug_file_open_supplement(struct hs_target *target, int file, const struct hs_progress *progress);
