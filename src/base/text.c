#include "base/text.h"

#include <stdio.h>
#include <string.h>

#include "base/vec.h"

/* Most texts are a name or a line, and then never need to grow. */
#define FIRST_CAPACITY 104

void hs_text_append_bytes(struct hs_text *text, const void *bytes, size_t length)
{
    if (!length || !hs_vec_reserve(text, HS_MAX(text->count + length + 1, FIRST_CAPACITY)))
        return;
    memcpy(text->items + text->count, bytes, length);
    text->count += length;
    text->items[text->count] = '\0';
}

void hs_text_append(struct hs_text *text, const char *string)
{
    hs_text_append_bytes(text, string, strlen(string));
}

void hs_text_vprintf(struct hs_text *text, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (length > 0 && hs_vec_reserve(text, text->count + (size_t)length + 1))
        text->count += (size_t)vsnprintf(text->items + text->count, (size_t)length + 1, format, arguments);
}

void hs_text_printf(struct hs_text *text, const char *format, ...)
{
    HS_TEXT_PRINTF_REST(text, format);
}

static bool is_surrogate(uint32_t code_point)
{
    return code_point >= 0xd800 && code_point <= 0xdfff;
}

/* Line separators and direction controls, which would rearrange what is printed around them. */
static bool moves_text(uint32_t code_point)
{
    return code_point == 0x61c || code_point == 0x200e || code_point == 0x200f ||
           (code_point >= 0x2028 && code_point <= 0x202e) || (code_point >= 0x2066 && code_point <= 0x2069);
}

static void append_utf8(struct hs_text *text, uint32_t code_point)
{
    static const uint8_t lead[] = {0, 0x00, 0xc0, 0xe0, 0xf0};
    size_t length = 1U + (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    uint8_t bytes[4];
    for (size_t index = length - 1; index > 0; index--, code_point >>= 6)
        bytes[index] = 0x80 | (code_point & 0x3f);
    bytes[0] = (uint8_t)(lead[length] | code_point);
    hs_text_append_bytes(text, bytes, length);
}

void hs_text_append_character(struct hs_text *text, uint32_t code_point)
{
    if (code_point == '\n')
        hs_text_append(text, "\\n");
    else if (code_point == '\t')
        hs_text_append(text, "\\t");
    else if (code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0))
        hs_text_printf(text, "\\x%02x", code_point);
    else if (is_surrogate(code_point) || moves_text(code_point))
        hs_text_printf(text, "\\u%04x", code_point);
    else if (code_point > 0x10ffff)
        hs_text_printf(text, "\\U%08x", code_point);
    else
        append_utf8(text, code_point);
}

/* The length of the valid UTF-8 sequence at `bytes`, or 0. */
static size_t decode_utf8(const uint8_t *bytes, size_t available, uint32_t *code_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *code_point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = 1U + (bytes[0] >= 0xc0) + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    if (length == 1 || bytes[0] > 0xf4 || length > available)
        return 0;
    *code_point &= 0x7fU >> length;
    for (size_t index = 1; index < length; index++) {
        if ((bytes[index] & 0xc0) != 0x80)
            return 0;
        *code_point = *code_point << 6 | (bytes[index] & 0x3f);
    }
    return *code_point >= smallest[length] && *code_point <= 0x10ffff && !is_surrogate(*code_point) ? length
                                                                                                    : 0;
}

void hs_text_append_inert(struct hs_text *text, const void *bytes, size_t length, size_t most)
{
    if (!length)
        return;
    const uint8_t *next = bytes;
    size_t plain = 0;
    while (plain < HS_MIN(length, most) && next[plain] >= ' ' && next[plain] <= '~')
        plain++;
    hs_text_append_bytes(text, next, plain);
    next += plain;
    length -= plain;
    most -= plain;
    for (; length && most; most--) {
        uint32_t code_point = 0;
        size_t used = decode_utf8(next, length, &code_point);
        if (used) {
            hs_text_append_character(text, code_point);
        } else {
            hs_text_printf(text, "\\x%02x", *next);
            used = 1;
        }
        next += used;
        length -= used;
    }
    if (length)
        hs_text_append(text, "...");
}

const char *hs_text_string(const struct hs_text *text)
{
    return text->items ? text->items : "";
}

void hs_text_truncate(struct hs_text *text, size_t length)
{
    if (length < text->count) {
        text->count = length;
        text->items[length] = '\0';
    }
}

char *hs_text_take(struct hs_text *text)
{
    char *string = text->items ? text->items : hs_strdup("");
    *text = (struct hs_text){0};
    return string;
}

void hs_text_deinit(struct hs_text *text)
{
    hs_vec_deinit(text);
}

bool hs_starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool hs_ends_with(const char *string, const char *suffix)
{
    size_t length = strlen(string);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(string + length - suffix_length, suffix) == 0;
}

const char *hs_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void hs_text_append_hex(struct hs_text *text, const uint8_t *bytes, size_t length)
{
    for (size_t index = 0; index < length; index++)
        hs_text_printf(text, "%02x", bytes[index]);
}
