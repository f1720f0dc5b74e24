/* Finds the line of source that fills a holder, from the code objects in the heap. */
#pragma once

#include "analysis/holders/places.h"

struct hs_source_line {
    const char *location; /* "train.py:41", or NULL */
    const char *function; /* "train()", or NULL */
    hs_node code;         /* the frame, generator or function; or HS_NO_NODE */
};

/* Prefers the line that changes the variable to one that only sets it up or reads it. */
struct hs_source_line hs_source_of(const struct hs_heap *heap, const struct hs_places *places, uint32_t place,
                                   struct hs_arena *arena);
