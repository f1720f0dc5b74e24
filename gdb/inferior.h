/*
 * A target that reads through gdb.
 *
 * gdb supplies the process's own memory. It would also supply zeros for what a core lacks, and pages of
 * binaries that it has not checked, and it knows nothing of resident pages. So for a core or a local process,
 * the rest comes from the source that `heapscope core` or `attach` would use.
 */
#pragma once

#include "base/progress.h"
#include "bridge.h"
#include "target/target.h"

struct hs_gdb_source {
    struct hs_target *target;
    struct hs_progress progress; /* cancels once gdb has been interrupted */
    const struct hs_gdb_inferior *inferior;
    hs_pager *other_pager; /* for what is not in target->copied; NULL for a remote process */
    void *other_context;
    HS_VEC(uint8_t *) blocks;
    uint8_t *spare; /* the unused end of the last block */
    size_t spare_size;
    bool is_stopped;
};

/* `source` must not move. Call deinit even on failure. */
struct hs_error *hs_gdb_source_init(struct hs_gdb_source *source, const struct hs_gdb_inferior *inferior);
void hs_gdb_source_deinit(struct hs_gdb_source *source);
