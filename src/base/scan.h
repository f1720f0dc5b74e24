/* Searches bytes for pointers into a narrow range, several times as fast as a test of each word. */
#pragma once

#include "base/common.h"

/* Objects start at multiples of this, so a scan looks at one word in each such step. */
enum {
    HS_SCAN_STRIDE = 16
};

/* The first of `offset`, `offset` + HS_SCAN_STRIDE and so on whose word lies within `size` bytes and has a
 * value in `values`; else `size`. */
size_t hs_scan_words(const uint8_t *bytes, size_t size, size_t offset, struct hs_range values);
