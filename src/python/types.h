/*
 * What the walker knows about one type: how large an instance is, where its references are, and which visitor
 * reads the rest. It is worked out from the type object and its bases, and kept in a table that all threads
 * share.
 */
#pragma once

#include "python/cursor.h"
#include "python/header.h"

/* The builtin structure that an instance starts with. */
enum hs_py_body {
    HS_PY_BODY_PLAIN, /* nothing beyond its members */
    HS_PY_BODY_STR,
    HS_PY_BODY_INT,
    HS_PY_BODY_FLOAT,
    HS_PY_BODY_BYTES,
    HS_PY_BODY_TUPLE,
    HS_PY_BODY_LIST,
    HS_PY_BODY_DICT,
    HS_PY_BODY_SET,
    HS_PY_BODY_DEQUE,
    HS_PY_BODY_QUEUE,
    HS_PY_BODY_CACHE,
    HS_PY_BODY_CLASS,
    HS_PY_BODY_MODULE,
    HS_PY_BODY_FUNCTION,
    HS_PY_BODY_METHOD,
    HS_PY_BODY_CODE,
    HS_PY_BODY_FRAME,
    HS_PY_BODY_GENERATOR,
    HS_PY_BODY_CONTEXT_VARIABLE,
    HS_PY_BODY_TIME,
};

/* An object that is being visited. */
struct hs_py_object {
    hs_node node;
    hs_addr address;
    const struct hs_py_type *info;
};

typedef void hs_py_visitor(struct hs_python *python, const struct hs_py_object *object);

/* A word of the instance that holds a reference, or may do so if its label is HS_EDGE_GUESSED. */
struct hs_py_member {
    uint32_t offset;
    bool may_borrow_class; /* C code may point to a class without counting it, as sqlite3 does */
    hs_edge_label label;
};

/* A reference in a known struct. */
struct hs_py_known_member {
    const char *member;   /* in the layout; a release may lack it */
    const char *spelling; /* as a Python attribute, or NULL for none */
    hs_edge_label flags;
};

struct hs_py_known_type {
    const char *symbol; /* or NULL, if it is known by name */
    const char *name;   /* its tp_name */
    enum hs_py_body body;
    enum hs_role role;
    hs_py_visitor *visit;
    const char *shape;                        /* the struct that has `members` */
    const struct hs_py_known_member *members; /* ends with a zeroed one */
    bool is_scanned;                          /* `visit` and `members` do not cover all its references */
    bool owns_no_blocks; /* so a word that points at one is stale bytes, as in the padding after a flag */
    uint8_t unseen_references;
};

struct hs_py_type {
    hs_addr address;
    const char *name; /* inert and short */
    uint64_t flags;
    uint32_t basic_size, item_size;
    uint32_t header_size; /* what is allocated before the object */
    int64_t dict_offset;
    enum hs_py_body body;
    enum hs_role role;
    _Atomic uint32_t graph_type; /* 0 until an instance becomes a node */
    bool is_leaf;                /* an instance refers to nothing */
    uint8_t record_type;         /* 1, 2 or 3 for exactly a tuple, a list or a dict; else 0 */
    bool is_written_in_c;
    bool may_count_per_thread; /* a part of a deferred instance's count is in each thread's state */
    struct hs_range opaque;    /* the offsets of the bytes that a C type adds, and that are only scanned */
    bool scans_items;          /* its variable part is unknown, and may hold references */
    uint8_t unseen_references; /* counted in each instance, but invisible to the walk */
    hs_py_visitor *visit;      /* or NULL */
    struct hs_python_extension extension; /* its `visit` is NULL if there is none */
    HS_VEC(struct hs_py_member) members;
    HS_VEC(hs_edge_label) item_labels; /* a named tuple's */
};

enum {
    HS_PY_RECENT_TYPES = 4096
};

struct hs_py_type_table {
    pthread_mutex_t lock;
    HS_VEC(struct hs_py_type *) types;
    struct hs_map by_address;                      /* from a type's address to its index in `types` */
    HS_VEC(struct hs_python_extension) extensions; /* applied to each type as it is read */
    struct hs_arena arena;
};

/* One thread's. */
struct hs_py_cache {
    struct hs_map paths; /* from a file's str to its text */
    struct hs_py_type *recent[HS_PY_RECENT_TYPES];
    struct hs_py_opcodes *opcodes; /* read when first needed */
    struct hs_arena arena;
};

/* NULL if `type` is not a type. */
struct hs_py_type *hs_py_load_type(struct hs_python *python, hs_addr type);
/* No clone may exist. */
void hs_py_forget_types(struct hs_python *python);

static inline struct hs_py_type **hs_py_recent_type(struct hs_python *python, hs_addr type)
{
    return &python->cache->recent[type / (2 * (uint64_t)HS_PY_WORD) % HS_PY_RECENT_TYPES];
}

static inline struct hs_py_type *hs_py_type_at(struct hs_python *python, hs_addr type)
{
    struct hs_py_type *recent = *hs_py_recent_type(python, type);
    return HS_LIKELY(recent && recent->address == type) ? recent : hs_py_load_type(python, type);
}

/* The header of what may be an object, or NULL. */
static inline const uint8_t *hs_py_peek_header(const struct hs_python *python, hs_addr address,
                                               uint8_t scratch[HS_PY_FREE_THREADED_OBJECT_SIZE])
{
    return address % HS_PY_WORD ? NULL
                                : hs_peek(python->cursor.memory, address, python->at->size.object, scratch);
}

/* The type of the live object at `address`, and its count or HS_UNCOUNTED. NULL if there is none there. */
__attribute__((always_inline)) static inline struct hs_py_type *
hs_py_inspect(struct hs_python *python, hs_addr address, uint32_t *references)
{
    const struct hs_py_fields *at = python->at;
    uint8_t scratch[HS_PY_FREE_THREADED_OBJECT_SIZE];
    const uint8_t *header = hs_py_peek_header(python, address, scratch);
    if (!header || !hs_py_read_count(at, header, references))
        return NULL;
    struct hs_py_type *info = hs_py_type_at(python, hs_word(header, at->object_type.offset));
    if (at->is_free_threaded && info && info->may_count_per_thread && hs_py_is_deferred(at, header))
        *references = HS_UNCOUNTED;
    return info;
}

static inline struct hs_py_type *hs_py_type_of(struct hs_python *python, hs_addr address)
{
    uint32_t references = 0;
    return hs_py_inspect(python, address, &references);
}

/* Whether a live object of that builtin type, or of a subclass, is at `address`. */
static inline bool hs_py_is(struct hs_python *python, hs_addr address, enum hs_py_body body)
{
    const struct hs_py_type *info = hs_py_type_of(python, address);
    return info && info->body == body;
}
