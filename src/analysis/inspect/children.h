/* The largest things directly inside holders. */
#pragma once

#include "analysis/holders/steps.h"

struct hs_parent {
    struct hs_position position;
    struct hs_path path;
    uint32_t group; /* only the nodes of this group count */
    struct hs_contents *contents;
};

/* Fills each parent's contents->children, with what each child alone keeps. See groups.h on `group_of`. */
void hs_children_find(const struct hs_heap *heap, const uint32_t *group_of, const struct hs_parent *parents,
                      size_t count, struct hs_arena *arena);
