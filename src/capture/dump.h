/* Writes a snapshot as a small, self-contained core. doc/contributing/formats.md describes the file. */
#pragma once

#include "base/progress.h"
#include "target/target.h"

/* The file has mode 0600, and gets its name only once it is whole. `size`, if not NULL, gets its length. */
struct hs_error *hs_dump_write(struct hs_target *target, const char *path, const struct hs_progress *progress,
                               uint64_t *size);
