/* Files by build id, from the servers in $DEBUGINFOD_URLS. */
#pragma once

#include "base/progress.h"

enum hs_debuginfod_file {
    HS_DEBUGINFOD_BINARY,
    HS_DEBUGINFOD_SYMBOLS,
};

/* An open file, or -1. `build_id` is hexadecimal, or NULL. `path`, unless NULL, gets a path to free(). */
int hs_debuginfod_fetch(enum hs_debuginfod_file kind, const char *build_id,
                        const struct hs_progress *progress, char **path);
