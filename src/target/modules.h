/*
 * A target's ELF modules and their dynamic symbols. Both are read from the loaded image, through the target's
 * memory, so they need no file: a binary may have been deleted, and a dump has none.
 */
#pragma once

#include "target/target.h"

/* Fills target->modules from its mappings. Each source calls it once its memory can be read. */
struct hs_error *hs_modules_discover(struct hs_target *target);

const struct hs_module *hs_module_at(const struct hs_target *target, hs_addr address);
/* The first module whose file name starts with `prefix`, such as "libc10.so". */
const struct hs_module *hs_module_named(const struct hs_target *target, const char *prefix);

/* Where `module` defines the dynamic symbol `name`, or 0. For a variable that the executable copied, the
 * copy. */
hs_addr hs_module_symbol(struct hs_target *target, const struct hs_module *module, const char *name);
/* The same in whichever module defines it, the executable first. `module` may be NULL. */
hs_addr hs_target_symbol(struct hs_target *target, const char *name, const struct hs_module **module);

/* Appends the module's initialised and zeroed data (.data, .bss), for finding what no symbol names. */
void hs_module_data_ranges(struct hs_target *target, const struct hs_module *module, hs_ranges *ranges);
/* Appends the headers and symbol tables that these functions read, for a dump to carry. */
void hs_module_symbol_ranges(struct hs_target *target, const struct hs_module *module, hs_ranges *ranges);
