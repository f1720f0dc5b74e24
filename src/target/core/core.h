/* A target from a file: a kernel core, a gcore file or a heapscope dump, compressed or not. */
#pragma once

#include "base/progress.h"
#include "target/target.h"

struct hs_core_options {
    const char *sysroot;    /* or NULL */
    const char *executable; /* or NULL */
    const struct hs_progress *progress;
};

/* `path` may be "-" for standard input. */
struct hs_error *hs_core_open(const char *path, const struct hs_core_options *options,
                              struct hs_target **target);
