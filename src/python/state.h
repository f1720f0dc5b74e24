/* What the files of this layer share: the walker's state, and reads of fields. No other layer includes it. */
#pragma once

#include "base/map.h"
#include "python/fields.h"
#include "python/python.h"

enum {
    HS_PY_WORD = sizeof(hs_addr),
    HS_PY_RECENT_PLANS = 1024,
    HS_PY_VERSION_CAPACITY = 32,
    HS_PY_LONGEST_NAME = 200,
};

struct hs_py_interpreter {
    hs_addr address;
    hs_addr modules;     /* sys.modules, or 0 */
    hs_addr generations; /* the first of the collector's lists */
    hs_addr threads;     /* the newest thread state, or 0 */
};

struct hs_python {
    struct hs_target *target;
    struct hs_memory *memory;
    const struct hs_layout *layout; /* the one that is being checked, and then `owned_layout` */
    struct hs_layout *owned_layout;
    struct hs_py_fields at;
    char version[HS_PY_VERSION_CAPACITY];
    hs_addr runtime, type_type, none;
    HS_VEC(struct hs_py_interpreter) interpreters; /* the main one first */

    struct hs_map known_types; /* from a builtin type's address to its place in the table of known types */
    struct hs_map plan_places; /* from a type's address to its place in `plans` */
    HS_VEC(struct hs_py_plan *) plans;
    struct hs_py_plan *recent_plans[HS_PY_RECENT_PLANS];
    HS_VEC(struct hs_python_extension) extensions;
    struct hs_arena arena;

    struct hs_graph *graph;
    bool has_missed;              /* a read failed since this was last cleared */
    uint64_t items_left;          /* bounds the walk of containers that overlap, as only corrupt ones do */
    struct hs_map module_dicts;   /* the dicts of the modules in sys.modules */
    struct hs_map running_frames; /* the frames on a thread's stack */
    struct hs_map closures;       /* the tuples whose cells are linked by their function */
    struct hs_map string_tables;  /* the dicts that intern strings */
    HS_VEC(struct hs_python_thread) threads;
    struct hs_py_opcodes *opcodes; /* read when first needed */
};

/* A read that fails gives 0 and sets `has_missed`. */
static inline uint64_t hs_py_word(struct hs_python *python, hs_addr address)
{
    uint64_t word = 0;
    if (HS_LIKELY(hs_read_u64(python->memory, address, &word)))
        return word;
    python->has_missed = true;
    return 0;
}

/* A field that is as wide as a pointer. 0 if this release lacks it. */
static inline uint64_t hs_py_get(struct hs_python *python, hs_addr base, struct hs_py_field field)
{
    return field.is_present ? hs_py_word(python, base + field.offset) : 0;
}

/* An integer field of any width, or a bit field. 0 if this release lacks it. */
static inline int64_t hs_py_number(struct hs_python *python, hs_addr base, struct hs_py_field field)
{
    enum {
        BYTE_BITS = 8,
        WORD_BITS = 64
    };
    unsigned bits = field.bit_size ? field.bit_size : HS_MIN(field.size, (uint32_t)HS_PY_WORD) * BYTE_BITS;
    if (!bits || bits + field.bit_offset > WORD_BITS)
        return 0;
    /* An aligned word never spans granules, and a field never spans aligned words. */
    hs_addr address = base + field.offset;
    uint64_t word =
        hs_py_word(python, hs_align_down(address, HS_PY_WORD)) >> address % HS_PY_WORD * BYTE_BITS;
    word = word >> field.bit_offset << (WORD_BITS - bits);
    return field.is_signed ? (int64_t)word >> (WORD_BITS - bits) : (int64_t)(word >> (WORD_BITS - bits));
}

static inline hs_addr hs_py_item_address(hs_addr items, uint64_t index)
{
    return items + index * HS_PY_WORD;
}
