/*
 * The file that -o names. It is written whole or not at all, where the path's symbolic links lead. It never
 * takes the place of an input, and a report never takes that of a core or a dump.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Replaces `file` by the path to write to. Fails if there is a file that the user may not write to. */
struct hs_error *hs_output_resolve(const char *path, struct hs_text *file);
/* `output` NULL is standard output, and `input` "-" is standard input. */
struct hs_error *hs_output_check_input(const char *output, const char *input);
/* Lets a command refuse before long work. It leaves no file. */
struct hs_error *hs_output_check(const char *path, bool is_report);
/* A file that it replaces keeps its owner and permissions. */
struct hs_error *hs_output_write_report(const char *path, const struct hs_text *report);
