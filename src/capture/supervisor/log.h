/*
 * The supervisor's lines for the job's log. A tracer that waited for a full pipe, or a terminal after Ctrl-S,
 * would leave the threads that it traces stopped. So lines are kept until standard error has room.
 */
#pragma once

#include "base/text.h"

struct hs_log {
    void (*print)(const char *lines); /* writes to standard error */
    struct hs_text waiting;           /* messages, each with its NUL */
    size_t written;
};

void hs_log_add(struct hs_log *log, const char *format, ...) HS_PRINTF(2, 3);
/* Writes as many messages as it can without blocking. False if some are left. */
bool hs_log_flush(struct hs_log *log);
/* Writes at once and may block, so it is only for a process that traces nothing. */
void hs_log_print(const struct hs_log *log, const char *format, ...) HS_PRINTF(2, 3);
