/* Borrowed bytes with checked access. A span can map a file, so that only the pages touched cost memory. */
#pragma once

#include <string.h>

#include "base/error.h"

struct hs_span {
    const uint8_t *bytes;
    uint64_t size;
};

/* The span outlives the descriptor. `name` is for the error message. */
struct hs_error *hs_span_map(struct hs_span *span, int file, const char *name);
void hs_span_unmap(struct hs_span *span);

/* The `size` bytes at `offset`, or NULL if the span ends before they do. */
static inline const uint8_t *hs_span_at(struct hs_span span, uint64_t offset, uint64_t size)
{
    return span.bytes && offset <= span.size && size <= span.size - offset ? span.bytes + offset : NULL;
}

/* The 64-bit word at `offset`, or 0 if the span ends before it does. */
static inline uint64_t hs_span_word(struct hs_span span, uint64_t offset)
{
    uint64_t word = 0;
    const uint8_t *bytes = hs_span_at(span, offset, sizeof(word));
    if (bytes)
        memcpy(&word, bytes, sizeof(word));
    return word;
}
