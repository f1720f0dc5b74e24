/*
 * The torch walker's state, in three parts. No other layer includes this.
 *
 * The library holds facts about the target. It is read-only once hs_torch_open returns, and all threads share
 * it. A cursor, `struct hs_torch`, has one thread's cache of classes and its own first fault. The graph is
 * built by one thread, whose cursor also has a walk (nodes.h).
 */
#pragma once

#include "allocator/allocator.h"
#include "python/python.h"
#include "torch/fields.h"

enum {
    HS_MOST_STORAGE_VTABLES = 4,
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
    struct hs_map classes;        /* by vtable */
    struct hs_map static_classes; /* by reference map */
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
    struct hs_torch_cache cache;
    struct hs_graph *graph;     /* NULL before hs_torch_begin */
    HS_VEC(hs_addr) candidates; /* objects that its scan of the heap has found, in order */
    struct hs_torch_memo *memo; /* the walk fills it in, and all cursors share it */
    struct hs_torch_walk *walk; /* NULL in a clone */
};
