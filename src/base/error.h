/*
 * The one error convention: a function that can fail returns a `struct hs_error *`, NULL on success, and
 * the caller owns it. An error names the thing and the cause; its remedy tells the user what to do.
 * Messages start in lower case and have no full stop. Remedies are whole sentences, and may have lines.
 */
#pragma once

#include "base/common.h"

enum hs_error_kind {
    HS_ERROR_SYSTEM,      /* the operating system refused or failed */
    HS_ERROR_USAGE,       /* the user asked for something malformed: exit status 2 */
    HS_ERROR_NOT_FOUND,   /* no such process, file, layout or path */
    HS_ERROR_PERMISSION,  /* not allowed to trace or read */
    HS_ERROR_UNSUPPORTED, /* understood, but not something that heapscope can inspect */
    HS_ERROR_CORRUPT,     /* input that contradicts itself */
    HS_ERROR_NO_MEMORY,
    HS_ERROR_CANCELLED,
};

struct hs_error {
    enum hs_error_kind kind;
    const char *message;
    const char *remedy; /* or NULL */
};

/* None of these returns NULL. */
struct hs_error *hs_error_new(enum hs_error_kind kind, const char *format, ...) HS_PRINTF(2, 3)
    __attribute__((returns_nonnull));
/* "<message>: <strerror>", of the kind that fits `errnum`. */
struct hs_error *hs_error_errno(int errnum, const char *format, ...) HS_PRINTF(2, 3)
    __attribute__((returns_nonnull));
struct hs_error *hs_error_no_memory(void) __attribute__((returns_nonnull));
struct hs_error *hs_error_cancelled(void) __attribute__((returns_nonnull));
/* Sets the remedy of `error`, and returns `error`. */
struct hs_error *hs_error_remedy(struct hs_error *error, const char *format, ...) HS_PRINTF(2, 3)
    __attribute__((returns_nonnull));
void hs_error_destroy(struct hs_error *error);

/* Returns from the calling function if `call` fails. */
#define HS_TRY(call)                      \
    do {                                  \
        struct hs_error *tried_ = (call); \
        if (tried_)                       \
            return tried_;                \
    } while (0)
