/* Recognises the pointers and containers of libstdc++ (both ABIs) and c10, by their names and members. */
#pragma once

#include "layout/dwarf/index.h"
#include "layout/layout.h"

/*
 * Sets the kind and offsets of `shape`, which has its name, and gives the type of its element, or an entry
 * whose `addr` is NULL. False, with `shape` untouched, if `type` is none that is known or is built otherwise.
 */
bool hs_library_classify(struct hs_dwarf_index *index, Dwarf_Die *type, struct hs_shape *shape,
                         Dwarf_Die *element);
/* Replaces std::atomic<T> by T. */
bool hs_library_unwrap_atomic(Dwarf_Die *type, const char *name);
