/*
 * The torch walker's state. No other layer includes this.
 *
 * The library holds facts about the target. It is read-only once hs_torch_open returns. All threads share it,
 * the cache of classes and the walk (nodes.h). A cursor, `struct hs_torch`, points to those, and has one
 * thread's recent classes and its own first fault.
 */
#pragma once

#include "allocator/allocator.h"
#include "python/python.h"
#include "torch/fields.h"

enum {
    HS_MOST_STORAGE_VTABLES = 4,
    HS_RECENT_CLASSES = 1024,
    HS_SMALLEST_ALLOCATION = 2 * HS_MALLOC_ALIGNMENT, /* with its header */
};

struct hs_torch_library {
    const struct hs_layout *layout;
    bool is_layout_exact; /* it was made for this very version */
    struct hs_torch_fields fields;
    struct hs_accessor type_size, type_call; /* of a PyTypeObject */
    const char *version;
    hs_addr tensor_type, storage_type, function_type, undefined_tensor;
    hs_addr storage_vtables[HS_MOST_STORAGE_VTABLES];
    const struct hs_allocators *allocators;
};

struct hs_torch_cache {
    struct hs_ref_maps maps;
    pthread_mutex_t lock;  /* for `classes` and `arena` */
    struct hs_map classes; /* by vtable */
    /* How the layout fitted the objects sampled. HS_KIND_NATIVE stands for AutogradMeta. */
    struct hs_fit_count {
        uint32_t checked, failed;
    } fits[HS_KIND_COUNT];
    struct hs_arena arena;
};

struct hs_torch {
    struct hs_cursor cursor;
    struct hs_target *target;
    struct hs_python *python; /* the same thread's */
    const struct hs_torch_library *library;
    const struct hs_torch_fields *fields; /* the library's */
    struct hs_torch_cache *cache;
    struct hs_graph *graph;     /* NULL before hs_torch_begin */
    struct hs_torch_memo *memo; /* the walk fills it in */
    struct hs_torch_walk *walk;
    HS_VEC(struct hs_owned) worklist;
    struct hs_range current_data; /* of the storage that is being visited */
    struct hs_recent_class {
        hs_addr vtable;
        struct hs_class *class;
    } recent[HS_RECENT_CLASSES];
};

/* Another thread's cursor. One that visits nodes has a `worklist` to free. */
static inline struct hs_torch hs_torch_new_cursor(const struct hs_torch *torch, struct hs_python *python)
{
    return (struct hs_torch){.cursor.memory = &torch->target->memory,
                             .target = torch->target,
                             .python = python,
                             .library = torch->library,
                             .fields = torch->fields,
                             .cache = torch->cache,
                             .graph = torch->graph,
                             .memo = torch->memo,
                             .walk = torch->walk};
}
