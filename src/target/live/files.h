/*
 * The files of a live process, opened as it sees them: through its root, so from outside its container too.
 * A mapped file is checked to be the very one that is mapped, since a package may have been upgraded
 * meanwhile. Only regular files are ever opened.
 */
#pragma once

#include "base/map.h"
#include "target/target.h"

struct hs_live_files {
    int64_t thread;
    int root;           /* or -1 */
    struct hs_map kept; /* a file's identity, to its descriptor plus one; 0 if it cannot be opened */
    HS_VEC(int) descriptors;
};

void hs_live_files_init(struct hs_live_files *files, int64_t thread);
void hs_live_files_deinit(struct hs_live_files *files);

/* These give a descriptor for the caller to close, or -1. */
int hs_live_files_open(const struct hs_live_files *files, const char *path);
int hs_live_files_open_mapped(struct hs_live_files *files, const struct hs_mapping *mapping);

/* Whether the file can be read. While descriptors are plentiful it stays open, and so outlasts the process.
 */
bool hs_live_files_keep(struct hs_live_files *files, const struct hs_mapping *mapping);
/* The HS_GRANULE bytes of the file that are mapped at `granule`. */
bool hs_live_files_read(struct hs_live_files *files, const struct hs_mapping *mapping, hs_addr granule,
                        uint8_t *out);
