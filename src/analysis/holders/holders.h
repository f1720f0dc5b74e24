/*
 * Holders: the variables that a user would edit, each with what it keeps alive.
 *
 *     marks.c      which nodes lead to enough memory to deserve a name
 *     naming.c     builds the tree of names; splitting.c says where a path stops, costs.c which name is best
 *     patterns.c   one name for the same variable in many layers
 *     owners.c     which variables reach each node, on the graph that regions.c has shrunk
 *     rows.c       those sets of owners, merged into rows
 *     holders.c    the rows as the report has them; source.c finds their lines
 */
#pragma once

#include "analysis/holders/rows.h"

struct hs_holders {
    struct hs_places places;
    hs_rows rows; /* in step with the report's holders */
};

/* Builds the places, which stay as they are from then on. Call deinit whatever this gives. */
struct hs_error *hs_holders_init(struct hs_holders *holders, struct hs_heap *heap);
/* Fills the rows, the report's devices, totals and holders, and heap->holder_of. */
struct hs_error *hs_holders_find(struct hs_holders *holders, struct hs_heap *heap, struct hs_report *report);
void hs_holders_deinit(struct hs_holders *holders);

static inline const struct hs_place *hs_holder_place(const struct hs_holders *holders, size_t row)
{
    return &holders->places.tree.items[holders->rows.items[row].place];
}

/* Whether a row is large enough for a summary and a line of source. */
bool hs_holder_is_prominent(const struct hs_holders *holders, size_t row);
/* Fills in the path, root, type and length of a holder at `place`. */
void hs_holder_name(const struct hs_heap *heap, const struct hs_places *places, uint32_t place,
                    struct hs_arena *arena, struct hs_holder *holder);
/* Fills in the type and length of a holder that is `node`. */
void hs_holder_describe(const struct hs_heap *heap, hs_node node, struct hs_arena *arena,
                        struct hs_holder *holder);
/* Adds to `paths` the row's other owners that it lacks, apart from those at or below the place `except`. */
void hs_row_other_owners(const struct hs_heap *heap, const struct hs_places *places, const struct hs_row *row,
                         uint32_t except, struct hs_arena *arena, hs_strings *paths);
void hs_strings_add_new(hs_strings *strings, const char *string);
