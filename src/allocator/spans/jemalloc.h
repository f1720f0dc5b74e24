/*
 * jemalloc 5, with its default size classes.
 *
 * It keeps all its records in base blocks, which have a header. Among the records are the leaves of a radix
 * tree, with an entry for each extent, which is its word for a span. An entry is a pointer with tags in its
 * unused bits, so the entries can be told from all else in a base block, and the tree's root is not needed.
 */
#pragma once

#include "allocator/spans/span.h"

extern const struct hs_span_reader hs_jemalloc_reader;
