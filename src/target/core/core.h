/*
 * A target from a file: a kernel core, a gcore file or a heapscope dump, compressed or not.
 *
 * The file is mapped and paged in on demand. Pages that a core leaves to its binaries come from those, once
 * they are checked. What is missing is in the target's warnings, with truncation first.
 */
#pragma once

#include "target/core/binaries.h"

/* `path` may be "-" for standard input. */
struct hs_error *hs_core_open(const char *path, const struct hs_core_options *options,
                              struct hs_target **target);
/*
 * For an analysis of `target` that failed: where the file is truncated or lacks binaries, that is the likely
 * cause, and the error that this gives in place of `error` says so. Any other error or target passes through.
 */
struct hs_error *hs_core_explain(const struct hs_target *target, struct hs_error *error);
