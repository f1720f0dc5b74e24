/* The dynamic type of a C++ object, found from its vtable and cached. */
#pragma once

#include "torch/cursor.h"

struct hs_class {
    const char *name;       /* qualified and inert */
    struct hs_ref_map *map; /* its own, or else its nearest known base's; NULL if it has neither */
    enum hs_kind kind;
    bool is_whole; /* the map covers all its bytes */
    bool is_accumulator;
    bool is_python_node; /* a custom function's */
    bool is_opaque_tensor;
    uint32_t type; /* in the graph; 0 until it has a node */
    uint32_t instances_checked;
    _Atomic hs_node settled_at; /* the node from which all the above stays as it is, or 0 */
};

/* The part of hs_torch_class that asks the shared cache. */
struct hs_class *hs_torch_load_class(struct hs_torch *torch, hs_addr vtable);

static inline struct hs_recent_class *hs_torch_recent_class(struct hs_torch *torch, hs_addr vtable)
{
    return &torch->recent[vtable / sizeof(hs_addr) % HS_RECENT_CLASSES];
}

/* The class of the objects with that vtable, or NULL. */
static inline struct hs_class *hs_torch_class(struct hs_torch *torch, hs_addr vtable)
{
    const struct hs_recent_class *recent = hs_torch_recent_class(torch, vtable);
    return HS_LIKELY(recent->vtable == vtable) ? recent->class : hs_torch_load_class(torch, vtable);
}

static inline struct hs_class *hs_torch_class_at(struct hs_torch *torch, hs_addr object)
{
    return object % sizeof(hs_addr) ? NULL : hs_torch_class(torch, hs_cursor_word(&torch->cursor, object));
}

/* The class of objects that have no vtable. */
struct hs_class *hs_torch_static_class(struct hs_torch *torch, struct hs_ref_map *map);
/* The class that all tensors, all storages or all autograd nodes derive from. */
const struct hs_shape *hs_torch_base_shape(const struct hs_torch_fields *fields, enum hs_kind kind);
