/*
 * A reference map lists where a class holds references to other memory, and of what kind. It is compiled once
 * for each shape from the kinds of its fields, so a new torch needs no new code.
 */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "graph/graph.h"
#include "layout/layout.h"
#include <pthread.h>

enum {
    HS_LARGEST_CLASS = 4096
};

enum hs_ref_kind {
    HS_REF_IF_SET,      /* unless the byte at `state` is set, skip the next `extent` refs */
    HS_REF_INTRUSIVE,   /* a counted pointer at `data` */
    HS_REF_MAYBE_OWNED, /* the same, but borrowed if the byte at `state` is set */
    HS_REF_SHARED,      /* a pointer at `data`, and its control block's at `state` */
    HS_REF_UNIQUE,
    HS_REF_VECTOR,       /* pointers to its start, end and limit at `data`, `state` and `capacity` */
    HS_REF_SMALL_VECTOR, /* a pointer at `data`, and counts of `extent` bytes at the other two */
    HS_REF_NODE_LIST,    /* first node at `data`, count at `state`; a node's element is at `capacity` */
    HS_REF_PYTHON,       /* a reference to a Python object */
    HS_REF_WRAPPER,      /* the object's own Python object, which it owns only at times */
    HS_REF_FUNCTION,     /* a std::function: storage of `extent` bytes at `data`, manager at `state` */
    HS_REF_VALUE,        /* an IValue at `data` */
    HS_REF_SAVED,        /* only marks a SavedVariable at `data`; its own refs follow */
};

struct hs_ref {
    enum hs_ref_kind kind;
    uint32_t data, state, capacity, extent;
    const struct hs_shape *element;         /* or NULL */
    struct hs_ref_map *_Atomic element_map; /* found on first use */
    hs_edge_label label;
    bool is_named; /* the label stands for all that the ref leads to */
};

struct hs_ref_map {
    const struct hs_shape *shape;
    enum hs_kind kind; /* HS_KIND_NATIVE unless it is a tensor, a storage or an autograd node */
    struct hs_ref *refs;
    uint32_t ref_count;
    struct hs_class *_Atomic static_class; /* see hs_torch_static_class */
};

/* A zeroed one is empty. It borrows from one layout, and any thread may ask it. */
struct hs_ref_maps {
    pthread_mutex_t lock;
    struct hs_map by_shape;
    struct hs_arena arena; /* also owns the names in labels */
};

/* NULL for a shape of absurd size, or when out of memory. */
struct hs_ref_map *hs_ref_map_of(struct hs_ref_maps *maps, const struct hs_shape *shape);
void hs_ref_maps_deinit(struct hs_ref_maps *maps);

static inline struct hs_ref_map *hs_ref_element_map(struct hs_ref_maps *maps, struct hs_ref *ref)
{
    if (!ref->element_map && ref->element)
        ref->element_map = hs_ref_map_of(maps, ref->element);
    return ref->element_map;
}
