/* What the user sees on stderr: progress, notes and errors. */
#pragma once

#include "base/progress.h"

bool hs_console_has_colour(int file);
/* 0 if `file` is no terminal. */
size_t hs_console_width(int file);

/* Shows the stage of work that has gone on for a while. */
const struct hs_progress *hs_console_progress(void);
/* Makes Ctrl-C, SIGTERM and SIGHUP cancel the work at its next tick, so that it can clean up. */
void hs_console_catch_interrupts(void);
/* Dies of the signal that was caught, if one was, as a shell expects. */
void hs_console_raise_interrupt(void);
/* Wipes the progress line. */
void hs_console_clear(void);

/* "heapscope: ...", on a line of its own. */
void hs_console_note(const char *format, ...) HS_PRINTF(1, 2);
void hs_console_error(const struct hs_error *error);
