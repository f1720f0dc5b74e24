/* The few fields whose meaning the walker must know, found by name in a layout. Plans cover all the rest. */
#pragma once

#include "layout/layout.h"
#include "target/memory.h"

enum {
    HS_MOST_DTYPES = 64,
    HS_MOST_DEVICE_TYPES = 32,
};

/* An integer member, of at most 8 bytes. */
struct hs_number {
    uint32_t offset, size;
};

struct hs_dtype {
    const char *name; /* NULL if heapscope does not know it */
    uint32_t size;
};

/* Each field lies inside its shape. Offsets of nested members count from the outermost class. */
struct hs_torch_fields {
    struct {
        const struct hs_shape *shape;
        struct hs_number strong, weak;
        bool is_combined; /* one word holds both counts, and in its top bit whether there is a wrapper */
    } counts;
    struct {
        const struct hs_shape *shape;
        struct hs_number storage, autograd, dimensions, sizes, elements, dtype;
        uint32_t inline_dimensions;
    } tensor;
    struct {
        const struct hs_shape *shape;
        struct hs_number data, context, deleter, device_type, device_index, bytes, resizable;
    } storage;
    struct {
        const struct hs_shape *shape;
        struct hs_number grad, grad_fn, requires_grad;
    } autograd;
    struct {
        const struct hs_shape *shape;
        struct hs_number sequence_number;
        struct hs_number self,
            control; /* of its weak pointer to itself; size 0 if it is counted intrusively */
    } node;
    struct {
        const struct hs_shape *shape;
        struct hs_number data, hooks, is_empty, version;
    } saved;
    struct {
        const struct hs_shape *shape; /* or NULL */
        struct hs_number payload, tag;
        uint64_t owning_tags; /* a bit for each tag whose payload is a counted pointer */
    } value;
    const struct hs_shape *python_tensor, *python_storage, *python_function, *python_node;
    struct hs_number function_object; /* PyNode's THPFunction */
    struct hs_number function_is_freed;
    struct hs_dtype dtypes[HS_MOST_DTYPES];
    const char *devices[HS_MOST_DEVICE_TYPES];
    int64_t undefined_dtype, cpu_device, meta_device;
};

struct hs_error *hs_torch_fields_init(struct hs_torch_fields *fields, const struct hs_layout *layout);
/* Finds an integer or pointer. Of a smart pointer, it gives the pointer. */
bool hs_shape_number(const struct hs_shape *shape, const char *path, struct hs_number *number);

static inline uint64_t hs_number_in(const uint8_t *bytes, struct hs_number number)
{
    if (HS_LIKELY(number.size == sizeof(uint64_t)))
        return hs_word(bytes, number.offset);
    if (number.size == sizeof(uint32_t)) {
        uint32_t half = 0;
        memcpy(&half, bytes + number.offset, sizeof(half));
        return half;
    }
    uint64_t value = 0;
    for (uint32_t index = 0; index < number.size; index++)
        value |= (uint64_t)bytes[number.offset + index] << 8 * index;
    return value;
}

/* The member of the object at `object`, or 0 if it cannot be read. */
static inline uint64_t hs_number_at(struct hs_memory *memory, hs_addr object, struct hs_number number)
{
    uint8_t scratch[sizeof(uint64_t)];
    const uint8_t *bytes = hs_peek(memory, object + number.offset, number.size, scratch);
    return bytes ? hs_number_in(bytes, (struct hs_number){0, number.size}) : 0;
}
