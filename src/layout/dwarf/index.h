/*
 * The types in some DWARF, by qualified name, and small questions about their entries. DWARF may come from a
 * target, so every walk over it is bounded.
 */
#pragma once

#include <elfutils/libdw.h>

#include "base/arena.h"
#include "base/map.h"
#include "base/progress.h"
#include "base/vec.h"

enum {
    HS_DIE_MOST_DEPTH = 32
};

#define hs_die_each_child(child, parent)                                                     \
    for (Dwarf_Die child, *more_ = dwarf_child((parent), &(child)) ? NULL : &(child); more_; \
         more_ = dwarf_siblingof(&(child), &(child)) ? NULL : more_)

/* A zeroed one is empty. It must not outlive the DWARF that was added. */
struct hs_dwarf_index {
    struct hs_string_map types;     /* the first definition of each name, as a place in `entries` */
    struct hs_string_map constants; /* enumerators and constant variables, to their values */
    HS_VEC(Dwarf_Die) entries;
    struct hs_map names;       /* by an entry's address, for the units in `named_units` */
    struct hs_map named_units; /* only those that are asked about, since a large library has thousands */
    struct hs_arena arena;
};

struct hs_error *hs_dwarf_index_add(struct hs_dwarf_index *index, Dwarf *dwarf,
                                    const struct hs_progress *progress);
void hs_dwarf_index_deinit(struct hs_dwarf_index *index);

/* A type's qualified name, or "". */
const char *hs_dwarf_name(struct hs_dwarf_index *index, Dwarf_Die *type);
/*
 * Replaces `type` by its definition, without typedefs and qualifiers. False for void. A type that is defined
 * nowhere stays a declaration. `name`, if not NULL, gets its name, or failing that its typedef's.
 */
bool hs_dwarf_resolve(struct hs_dwarf_index *index, Dwarf_Die *type, const char **name);

/* The entry that DW_AT_type refers to. */
bool hs_die_type(Dwarf_Die *die, Dwarf_Die *type);
bool hs_die_number(Dwarf_Die *die, unsigned attribute, uint64_t *number);
bool hs_die_is_struct(Dwarf_Die *die);
/* The byte size; 0 if it has none, or an absurd one. */
uint32_t hs_die_size(Dwarf_Die *type);
/* Where a data member or base class starts. False for anything else, a virtual base included. */
bool hs_die_member_offset(Dwarf_Die *member, uint32_t *offset);
