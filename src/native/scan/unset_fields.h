/*
 * The fields of C types that are often left unset, such as the spare part of an inline buffer. They show what
 * the memory held before: text, numbers and dangling pointers, a few of which meet a newer block. A real
 * pointer field holds none of these, so the instances of a type together tell which is which.
 */
#pragma once

#include "base/map.h"
#include "native/scan/pointers.h"

struct hs_unset_fields {
    struct hs_map of_type; /* a bit for each of the first 64 opaque words */
};

void hs_unset_fields_find(struct hs_unset_fields *fields, const struct hs_pointers *pointers);
/* The bits for one object's opaque words. */
uint64_t hs_unset_fields_of(const struct hs_unset_fields *fields, const struct hs_graph *graph,
                            const struct hs_opaque *opaque);
void hs_unset_fields_deinit(struct hs_unset_fields *fields);
