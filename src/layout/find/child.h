/* Runs a compiler or a Python to its end, at low priority, as the first thing that the OOM killer would take.
 */
#pragma once

#include <sys/types.h>

#include "base/progress.h"
#include "base/text.h"

struct hs_child_request {
    const char *const *arguments; /* ends in NULL; the first is looked for in PATH */
    const char *input;
    const int *files; /* these stay open in the child, under the same numbers */
    size_t file_count;
    uid_t user; /* unless 0, root becomes this user, without groups and with a bare environment */
    const char *stage;
    const struct hs_progress *progress;
};

/* Appends what it printed to `output`. A program that is not installed gives HS_ERROR_NOT_FOUND, and one
 * that fails HS_ERROR_UNSUPPORTED, with the line of its stderr that has the error. */
struct hs_error *hs_child_run(const struct hs_child_request *request, struct hs_text *output);

/* An empty file in memory, or -1. */
int hs_memory_file(void);
/* Appends all of an open regular file, or gives an error if it has more than `most` bytes. */
struct hs_error *hs_read_open_file(int file, size_t most, struct hs_text *text);
