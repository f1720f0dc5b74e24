/*
 * The offsets and kinds of fields, distilled from DWARF. This layer knows C and C++ library types (a vector,
 * an owning pointer) but not what any CPython or torch type means. A layout is immutable and owns its parts.
 */
#pragma once

#include "base/error.h"

enum hs_shape_kind {
    HS_SHAPE_OPAQUE,        /* bytes with no known structure */
    HS_SHAPE_INTEGER,       /* also bool, enums, floats, and std::atomic of those */
    HS_SHAPE_RAW_POINTER,   /* to `element`, or to NULL if that is void or was not distilled */
    HS_SHAPE_STRUCT,        /* inline: a struct, class, union, pair or tuple with `fields` */
    HS_SHAPE_ARRAY,         /* inline: `length` of `element`; 0 for a flexible member */
    HS_SHAPE_INTRUSIVE_PTR, /* owning, counted in the pointee; the pointer is at `data_offset` */
    HS_SHAPE_SHARED_PTR, /* owning; the pointer is at `data_offset`, its control block's at `state_offset` */
    HS_SHAPE_UNIQUE_PTR, /* owning; the pointer is at `data_offset`, any deleter at `state_offset` */
    HS_SHAPE_WEAK_PTR,   /* std or intrusive; offsets as for a shared pointer */
    HS_SHAPE_VECTOR, /* begin at `data_offset`, end at `state_offset`, end of storage at `capacity_offset` */
    HS_SHAPE_SMALL_VECTOR, /* begin at `data_offset`; counts of `state_size` bytes at the other two offsets */
    HS_SHAPE_OPTIONAL,     /* `element` at `data_offset`, valid if the byte at `state_offset` is not 0 */
    HS_SHAPE_MAYBE_OWNED,  /* `element` at `data_offset`, borrowed if the byte at `state_offset` is not 0 */
    HS_SHAPE_NODE_LIST,    /* unordered map or set: first node's pointer at `data_offset`, count at
                              `state_offset`; a node starts with its next pointer, `element` at `capacity_offset`
                            */
    HS_SHAPE_STRING,       /* std::string: the characters' pointer is at `data_offset` */
    HS_SHAPE_FUNCTION,     /* std::function: its storage is at `data_offset`, its manager at `state_offset` */
};

struct hs_field {
    const char *name; /* for a base class, that class's name */
    const struct hs_shape *shape;
    uint32_t offset;
    uint8_t bit_offset, bit_size; /* from the low bit of the byte at `offset`; size 0 unless a bit field */
    bool is_base;
    bool in_union; /* lifted from an anonymous union, so other fields share its bytes */
};

struct hs_shape {
    enum hs_shape_kind kind;
    const char *name; /* qualified, as in "c10::TensorImpl"; "" if it has none */
    uint32_t size;
    bool is_signed, is_union, is_polymorphic;
    const struct hs_shape *element;
    uint32_t length;
    uint32_t data_offset, state_offset, capacity_offset, state_size;
    const struct hs_field *fields; /* by offset; members of anonymous structs and unions are lifted in */
    uint32_t field_count;
};

struct hs_layout;

/* What a layout describes, and where it came from. */
struct hs_layout_identity {
    const char *package; /* "cpython", "torch", "numpy" */
    const char *version; /* "3.12.7", "2.3.1" */
    const char *abi;     /* "cxx11", "precxx11", or "" for C */
    const char *machine; /* "x86_64", "aarch64" */
    /* "debug symbols", "shipped", "probe", "dump", or "nearest" for one shipped for another version or
     * machine */
    const char *origin;
};

const struct hs_layout_identity *hs_layout_identity(const struct hs_layout *layout);
/* By qualified name, struct tag or typedef; NULL if the layout has none. */
const struct hs_shape *hs_layout_shape(const struct hs_layout *layout, const char *name);
size_t hs_layout_shape_count(const struct hs_layout *layout);
const struct hs_shape *hs_layout_shape_at(const struct hs_layout *layout, size_t index);
/* An enumerator, or a macro that the probe recorded, such as "Py_TPFLAGS_MANAGED_DICT" or
 * "c10::DeviceType::CUDA". */
bool hs_layout_constant(const struct hs_layout *layout, const char *name, int64_t *value);
size_t hs_layout_constant_count(const struct hs_layout *layout);

/*
 * Finds a member through base classes and, with dots, through inline structs: "gc.generations". `path` may
 * give alternatives, as in "stacktop|stackpointer". The offset in `field` counts from the start of `shape`.
 */
bool hs_shape_field(const struct hs_shape *shape, const char *path, struct hs_field *field);
/* Whether `shape` is, or derives from, the class named `base`. */
bool hs_shape_derives_from(const struct hs_shape *shape, const char *base);

void hs_layout_destroy(struct hs_layout *layout);

static inline void hs_layout_destroy_at(struct hs_layout **layout)
{
    hs_layout_destroy(*layout);
}
#define HS_AUTO_LAYOUT HS_CLEANUP(hs_layout_destroy_at)
