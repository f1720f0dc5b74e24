/*
 * The CPython walker's state. No other layer includes this.
 *
 * The runtime holds facts about the target. It is read-only once hs_python_open returns. All threads share
 * it, the table of types (types.h) and the walk (walk.h). A cursor, `struct hs_python`, points to those, has
 * one thread's cache, and records its own first fault.
 */
#pragma once

#include "allocator/allocator.h"
#include "base/map.h"
#include "python/fields.h"
#include "python/python.h"

enum {
    HS_PY_WORD = sizeof(hs_addr),
    HS_PY_VERSION_CAPACITY = 32,
    HS_PY_LONGEST_NAME = 200,
};

struct hs_py_interpreter {
    hs_addr address;
    hs_addr modules;     /* sys.modules, or 0 */
    hs_addr generations; /* the first of the collector's lists */
    hs_addr threads;     /* the newest thread state, or 0 */
};

struct hs_py_runtime {
    const struct hs_allocators *allocators;
    const struct hs_layout *layout;
    struct hs_py_fields fields;
    char version[HS_PY_VERSION_CAPACITY];
    hs_addr address, type_type, none;              /* _PyRuntime, PyType_Type and None */
    HS_VEC(struct hs_py_interpreter) interpreters; /* the main one first */
    const struct hs_py_known_type *known_types;
    size_t known_type_count;
    struct hs_map known_by_address; /* from a builtin type's address to its index in `known_types` */
};

struct hs_python {
    struct hs_cursor cursor;
    struct hs_target *target;
    const struct hs_py_runtime *runtime;
    const struct hs_py_fields *at; /* the runtime's fields */
    struct hs_py_type_table *types;
    struct hs_py_cache *cache;
    struct hs_graph *graph; /* NULL before hs_python_begin */
    struct hs_py_walk *walk;
    struct hs_py_folding *folding; /* or NULL: set while a record is visited (records.h) */
};

/*
 * A new cursor for the same thread, with no fault. Each object is visited with its own, so that a fault is
 * blamed on the right object. So is each guess, since a wrong guess is expected to fault.
 */
static inline struct hs_python hs_py_new_cursor(const struct hs_python *python)
{
    struct hs_python fresh = *python;
    fresh.cursor.has_fault = false;
    return fresh;
}

/* Shorthand for the reads of layout/accessor.h, through this cursor. */
#define hs_py_word(python, address) hs_cursor_word(&(python)->cursor, address)
#define hs_py_get(python, base, field) hs_get(&(python)->cursor, base, field)
#define hs_py_number(python, base, field) hs_get_integer(&(python)->cursor, base, field)

static inline hs_addr hs_py_item_address(hs_addr items, uint64_t index)
{
    return items + index * HS_PY_WORD;
}
