/* The state behind a live target. A snapshot's target has the same, with a pager of its own on top. */
#pragma once

#include "target/live/files.h"
#include "target/live/remote.h"

struct hs_live {
    struct hs_target *target;
    struct hs_remote remote;
    struct hs_live_files files;
    struct hs_arena granules;
};

/* A value on which deinit does nothing. */
#define HS_LIVE_CLOSED ((struct hs_live){.remote = {.memory = -1, .pagemap = -1}, .files.root = -1})

/* Checks that `pid` can be read. Call deinit whatever it gives. */
struct hs_error *hs_live_init(struct hs_live *live, int64_t pid);
void hs_live_deinit(struct hs_live *live);
/* Binds `target` to this process, and fills in the facts about the process that do not change. */
void hs_live_describe(struct hs_live *live, struct hs_target *target);

/* Drops the granules that were read, so that the next reads see the process as it is then. */
void hs_live_forget(struct hs_live *live);

/* A granule of a page that the process has no private copy of: zeros, or what its file holds. Or NULL. */
const uint8_t *hs_live_unwritten(struct hs_live *live, const struct hs_mapping *mapping, hs_addr granule);
/* The pager of a live target: the granule as it is now. */
const uint8_t *hs_live_page_in(void *context, hs_addr granule);
/* For hs_target_operations. The target's state must start with a `struct hs_live`. */
int hs_live_open_file(struct hs_target *target, const char *path);
