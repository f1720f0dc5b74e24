/* A layout's insides, for the code of this layer that makes one. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vec.h"
#include "layout/layout.h"

struct hs_layout {
    struct hs_layout_identity identity;
    HS_VEC(struct hs_shape *) shapes;
    struct hs_string_map names;     /* to the address of a shape */
    struct hs_string_map constants; /* to an int64_t */
    struct hs_arena arena;
};

/* Each gives NULL when out of memory. */
struct hs_layout *hs_layout_create(void);
struct hs_shape *hs_layout_add_shape(struct hs_layout *layout);

/* These borrow `name`, and keep what it meant before, if anything. */
void hs_layout_add_name(struct hs_layout *layout, const char *name, const struct hs_shape *shape);
void hs_layout_add_constant(struct hs_layout *layout, const char *name, int64_t value);

/* Adds the names and constants that only `fallback` has. It must outlive `layout`. */
void hs_layout_borrow(struct hs_layout *layout, const struct hs_layout *fallback);

/* Whether hs_layout_shape finds such a shape by its own name; pointers and arrays are only described by it.
 */
bool hs_shape_is_named(const struct hs_shape *shape);
/* Whether the field's bytes lie inside `size` bytes. */
bool hs_field_fits(const struct hs_field *field, uint32_t size);
