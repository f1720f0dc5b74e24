/*
 * mimalloc, as a release build lays it out. Debug and secure builds encode their lists, and are not read.
 *
 * Version 2 is in CPython and in most distributions. It keeps its pages, which are its slabs, in aligned
 * segments. Version 3 is in Arrow. It keeps them in arenas, and gives a page that fits none its own mapping.
 */
#pragma once

#include "allocator/spans/span.h"

/* Both versions measure pages in slices of this size. */
#define HS_MIMALLOC_SLICE (64 * HS_KIB)

extern const struct hs_span_reader hs_mimalloc_2_reader, hs_mimalloc_3_reader;
