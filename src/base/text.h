/* A growing, NUL-terminated string. A zeroed one is empty. What cannot be appended is dropped (base/alloc.h).
 */
#pragma once

#include <stdarg.h>

#include "base/common.h"

struct hs_text {
    char *items;
    size_t count, capacity;
};

void hs_text_append(struct hs_text *text, const char *string);
void hs_text_append_bytes(struct hs_text *text, const void *bytes, size_t length);
void hs_text_append_hex(struct hs_text *text, const uint8_t *bytes, size_t length);
void hs_text_printf(struct hs_text *text, const char *format, ...) HS_PRINTF(2, 3);
void hs_text_vprintf(struct hs_text *text, const char *format, va_list arguments) HS_PRINTF(2, 0);

/* In a variadic function, appends its own `format, ...`. */
#define HS_TEXT_PRINTF_REST(text, format)       \
    do {                                        \
        va_list rest_;                          \
        va_start(rest_, format);                \
        hs_text_vprintf((text), format, rest_); \
        va_end(rest_);                          \
    } while (0)

/*
 * The only way in for text from a target. The result is valid UTF-8 that a terminal cannot act on: control
 * characters, direction overrides and invalid bytes become Python escapes, and "..." stands for whatever
 * follows the first `most` characters.
 */
void hs_text_append_inert(struct hs_text *text, const void *bytes, size_t length, size_t most);
/* One character, made inert in the same way. */
void hs_text_append_character(struct hs_text *text, uint32_t code_point);

/* Never NULL. It holds until the text changes. */
const char *hs_text_string(const struct hs_text *text);
void hs_text_truncate(struct hs_text *text, size_t length);
/* Hands the string over, to be freed with hs_free, and leaves the text empty. NULL when out of memory. */
char *hs_text_take(struct hs_text *text);
void hs_text_deinit(struct hs_text *text);
#define HS_AUTO_TEXT HS_CLEANUP(hs_text_deinit)

bool hs_starts_with(const char *string, const char *prefix);
bool hs_ends_with(const char *string, const char *suffix);
/* What follows the last slash. */
const char *hs_base_name(const char *path);
