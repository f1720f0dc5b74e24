/*
 * Reads an object's header, which is all that tells a live object from other bytes.
 *
 * With the GIL it has one count. The free-threaded build splits the count between the thread that owns the
 * object and all others, and keeps the collector's flags beside it.
 */
#pragma once

#include "graph/graph.h"
#include "python/fields.h"

enum {
    /* A freed block has an address or 0 in place of a count. */
    HS_PY_LARGEST_COUNT_BITS = 33,
    /* Static and immortal objects start from a count that no real one reaches. */
    HS_PY_IMMORTAL_COUNT_BITS = 29,
};

static inline uint8_t hs_py_gc_bits(const struct hs_py_fields *at, const uint8_t *header)
{
    return header[at->object_gc_bits.offset];
}

/* Frames do not count their references to such an object, so only the collector frees it. */
static inline bool hs_py_is_deferred(const struct hs_py_fields *at, const uint8_t *header)
{
    return hs_py_gc_bits(at, header) & at->constant.is_deferred;
}

bool hs_py_read_split_count(const struct hs_py_fields *at, const uint8_t *header, uint32_t *references);

/* Gives the count, or HS_UNCOUNTED. False if no live object has these at->size.object bytes. */
static inline bool hs_py_read_count(const struct hs_py_fields *at, const uint8_t *header,
                                    uint32_t *references)
{
    enum {
        FLAGS_SHIFT = 48 /* from 3.14 */
    };
    if (at->is_free_threaded)
        return hs_py_read_split_count(at, header, references);
    uint64_t count = hs_word(header, at->object_references.offset) & ((UINT64_C(1) << FLAGS_SHIFT) - 1);
    if (!count || count >> HS_PY_LARGEST_COUNT_BITS)
        return false;
    *references = count >> HS_PY_IMMORTAL_COUNT_BITS ? HS_UNCOUNTED : (uint32_t)count;
    return true;
}

/* For a guess, on the free-threaded build: whether the rest of the header could be an object's too. */
bool hs_py_has_plausible_owner(const struct hs_py_fields *at, const uint8_t *header);
