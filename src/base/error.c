#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

static struct hs_error no_memory = {
    .kind = HS_ERROR_NO_MEMORY,
    .message = "heapscope ran out of memory or spool space",
    .remedy = "Pass --max-memory to spool to disk, and point TMPDIR at a disk with room.",
};
static struct hs_error cancelled = {.kind = HS_ERROR_CANCELLED, .message = "interrupted"};

static bool is_static(const struct hs_error *error)
{
    return error == &no_memory || error == &cancelled;
}

static struct hs_error *from_text(enum hs_error_kind kind, struct hs_text *text)
{
    char *message = hs_text_take(text);
    struct hs_error *error = message ? hs_alloc(1, sizeof(*error)) : NULL;
    if (!error) {
        hs_free(message);
        return &no_memory;
    }
    *error = (struct hs_error){.kind = kind, .message = message};
    return error;
}

static enum hs_error_kind kind_of(int errnum)
{
    switch (errnum) {
    case ENOENT:
    case ESRCH:
        return HS_ERROR_NOT_FOUND;
    case EPERM:
    case EACCES:
        return HS_ERROR_PERMISSION;
    case ENOMEM:
        return HS_ERROR_NO_MEMORY;
    default:
        return HS_ERROR_SYSTEM;
    }
}

struct hs_error *hs_error_new(enum hs_error_kind kind, const char *format, ...)
{
    struct hs_text text = {0};
    HS_TEXT_PRINTF_REST(&text, format);
    return from_text(kind, &text);
}

struct hs_error *hs_error_errno(int errnum, const char *format, ...)
{
    struct hs_text text = {0};
    HS_TEXT_PRINTF_REST(&text, format);
    hs_text_printf(&text, ": %s", strerror(errnum));
    return from_text(kind_of(errnum), &text);
}

struct hs_error *hs_error_no_memory(void)
{
    return &no_memory;
}

struct hs_error *hs_error_cancelled(void)
{
    return &cancelled;
}

struct hs_error *hs_error_remedy(struct hs_error *error, const char *format, ...)
{
    if (is_static(error))
        return error;
    struct hs_text text = {0};
    HS_TEXT_PRINTF_REST(&text, format);
    hs_free((char *)error->remedy);
    error->remedy = hs_text_take(&text);
    return error;
}

void hs_error_destroy(struct hs_error *error)
{
    if (!error || is_static(error))
        return;
    hs_free((char *)error->message);
    hs_free((char *)error->remedy);
    hs_free(error);
}
