/*
 * From a core as it is stored to a plain file that can be mapped. One that is compressed, piped or inside an
 * apport report is unpacked to a sparse file with no name, in $TMPDIR or /var/tmp.
 *
 * Unpacking stops at once if the content is not a core, if it expands out of all proportion, or before the
 * disk is full. A stream that ends early gives a core that ends early.
 */
#pragma once

#include "base/progress.h"
#include "target/core/span.h"

/* `name` is for error messages. */
struct hs_error *hs_core_unpack(int file, const char *name, const struct hs_progress *progress,
                                struct hs_span *image);
/* Whether `path` is a regular file that starts as a core does: an ELF file, packed or not, or an apport
 * report. */
bool hs_core_recognise(const char *path);
