/*
 * gperftools' tcmalloc, from 2.7 on, with its default 8 KiB pages. Google's other tcmalloc is not read.
 *
 * Its heap has no headers at all. Its library's data has the table of size classes, the central caches, and
 * the root of a map from pages to spans, and each of those is recognised by its contents.
 */
#pragma once

#include "allocator/spans/span.h"

extern const struct hs_span_reader hs_tcmalloc_reader;

/* Finds the tables in the data of `module`, for the reader's `follow_tables`. The target owns them. NULL if
 * one is missing. */
const void *hs_tcmalloc_find_tables(struct hs_target *target, const struct hs_module *module);
