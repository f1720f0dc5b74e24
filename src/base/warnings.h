/*
 * What a report must admit: things that could not be read, or did not add up. A warning is a whole sentence
 * that says which figures it affects. Those with the same format string are kept once, and counted.
 */
#pragma once

#include "base/vec.h"

struct hs_warning {
    const char *format;
    char *message; /* the first one */
    uint64_t count;
};

typedef HS_VEC(struct hs_warning) hs_warnings;

/* `format` must be a string literal. */
void hs_warn(hs_warnings *warnings, const char *format, ...) HS_PRINTF(2, 3);
/* Adds a finished sentence, such as one that a dump stored. It is never merged with another. */
void hs_warn_verbatim(hs_warnings *warnings, const char *message, uint64_t count);
/* Appends those of `from`, and leaves that empty. */
void hs_warnings_move(hs_warnings *warnings, hs_warnings *from);
void hs_warnings_deinit(hs_warnings *warnings);
