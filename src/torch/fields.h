/* The few fields whose meaning the walker must know, found by name in a layout. */
#pragma once

#include "layout/accessor.h"
#include "torch/refmap.h"

enum {
    HS_MOST_DTYPES = 64,
    HS_MOST_DEVICE_TYPES = 32,
};

struct hs_dtype {
    const char *name; /* NULL if heapscope does not know it */
    uint32_t size;
};

/* Each field lies inside its shape. Offsets of nested members count from the outermost class. */
struct hs_torch_fields {
    struct {
        const struct hs_shape *shape;
        struct hs_accessor strong, weak;
        bool is_combined; /* one word holds both counts, and in its top bit whether there is a wrapper */
    } counts;
    struct {
        const struct hs_shape *shape;
        struct hs_accessor storage, autograd, dimensions, sizes, elements, dtype;
        uint32_t inline_dimensions;
    } tensor;
    struct {
        const struct hs_shape *shape;
        struct hs_accessor data, context, deleter, device_type, device_index, bytes, resizable;
    } storage;
    struct {
        const struct hs_shape *shape;
        struct hs_accessor grad, grad_fn, requires_grad;
    } autograd;
    struct {
        const struct hs_shape *shape;
        struct hs_accessor sequence_number;
        struct hs_accessor self, control; /* its weak pointer to itself; absent if counted intrusively */
    } node;
    struct {
        const struct hs_shape *shape;
        struct hs_accessor data, hooks, is_empty, version;
    } saved;
    struct {
        const struct hs_shape *shape; /* or NULL */
        struct hs_accessor payload, tag;
        uint64_t owning_tags; /* a bit for each tag whose payload is a counted pointer */
    } value;
    const struct hs_shape *python_tensor, *python_storage, *python_function, *python_node;
    struct hs_accessor function_object; /* PyNode's THPFunction */
    struct hs_accessor function_is_freed;
    struct hs_dtype dtypes[HS_MOST_DTYPES];
    const char *devices[HS_MOST_DEVICE_TYPES];
    int64_t undefined_dtype, cpu_device, meta_device;
};

struct hs_error *hs_torch_fields_init(struct hs_torch_fields *fields, const struct hs_layout *layout);
