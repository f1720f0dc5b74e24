/*
 * The supervisor's lines for the job's log. A tracer that waited for a full pipe, or a terminal after Ctrl-S,
 * would leave the threads that it traces stopped. So lines are kept until standard error has room.
 */
#pragma once

#include "base/text.h"

struct hs_log {
    void (*say)(const char *lines); /* writes to standard error */
    struct hs_text waiting;         /* messages, each with its NUL */
    size_t said;
};

void hs_log_add(struct hs_log *log, const char *format, ...) HS_PRINTF(2, 3);
/* Says what there is room for. False if some is left. */
bool hs_log_flush(struct hs_log *log);
/* For a process that traces nothing, and so may wait. */
void hs_log_say(const struct hs_log *log, const char *format, ...) HS_PRINTF(2, 3);
void hs_log_deinit(struct hs_log *log);
