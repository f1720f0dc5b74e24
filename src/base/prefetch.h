/* Hints for the processor's cache. They never fault. */
#pragma once

#include "base/common.h"

#define HS_CACHE_LINE ((size_t)64)

/* `bytes` may be NULL. */
static inline void hs_prefetch(const uint8_t *bytes, size_t size)
{
    for (size_t offset = 0; bytes && offset < size; offset += HS_CACHE_LINE)
        __builtin_prefetch(bytes + offset);
}
