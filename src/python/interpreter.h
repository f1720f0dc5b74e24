/*
 * Finds the interpreters, with their threads, modules and collector. Their state moves even between patch
 * releases, so a layout's offset is only where the search starts: each part is known by an invariant.
 */
#pragma once

#include "python/cursor.h"

enum {
    HS_PY_GENERATIONS = 3
};

/* Fills runtime->interpreters. */
struct hs_error *hs_py_find_interpreters(struct hs_python *python, struct hs_py_runtime *runtime);
/* Whether one of the collector's circular lists starts at `head`. */
bool hs_py_is_list_head(struct hs_python *python, hs_addr head);
/* The entry after `entry` in such a list. */
hs_addr hs_py_list_next(struct hs_python *python, hs_addr entry);
