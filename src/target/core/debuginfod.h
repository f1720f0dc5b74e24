/* Binaries by build id from the servers in $DEBUGINFOD_URLS. libdebuginfod is loaded only when that is set.
 */
#pragma once

#include "base/progress.h"
#include "target/core/span.h"

/* The path of the binary in debuginfod's cache, to be freed with hs_free, or NULL. */
char *hs_debuginfod_fetch(struct hs_span build_id, const struct hs_progress *progress);
