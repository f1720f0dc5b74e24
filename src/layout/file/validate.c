#include "layout/file/format.h"
#include "layout/layout_private.h"

enum {
    POINTER_SIZE = sizeof(hs_addr),
    MOST_NESTING = 48,
    MOST_PARTS = 1 << 18,
    MOST_NODE_HEADER = 256,
};

/* The depth and the number of a shape's inline parts. */
struct extent {
    uint32_t parts, nesting;
};

static bool has_room(const struct hs_shape *shape, uint32_t offset, uint64_t size)
{
    return offset + size <= shape->size;
}

static bool has_pointer(const struct hs_shape *shape, uint32_t offset)
{
    return has_room(shape, offset, POINTER_SIZE);
}

static bool has_items(const struct hs_shape *shape)
{
    return shape->element && shape->element->size;
}

static bool is_word_size(uint32_t size)
{
    return size && size <= sizeof(uint64_t) && !(size & (size - 1));
}

static bool fields_fit(const struct hs_shape *shape)
{
    for (uint32_t i = 0; i < shape->field_count; i++) {
        const struct hs_field *field = &shape->fields[i];
        if (!hs_field_fits(field, shape->size) ||
            (field->bit_size && field->shape->kind != HS_SHAPE_INTEGER) ||
            (i && field->offset < field[-1].offset))
            return false;
    }
    return true;
}

static bool parts_fit(const struct hs_shape *shape)
{
    switch (shape->kind) {
    case HS_SHAPE_OPAQUE:
        return true;
    case HS_SHAPE_INTEGER:
        return is_word_size(shape->size);
    case HS_SHAPE_RAW_POINTER:
        return shape->size == POINTER_SIZE;
    case HS_SHAPE_STRUCT:
        return fields_fit(shape);
    case HS_SHAPE_ARRAY:
        return has_items(shape) && (uint64_t)shape->length * shape->element->size == shape->size;
    case HS_SHAPE_INTRUSIVE_PTR:
    case HS_SHAPE_STRING:
    case HS_SHAPE_UNIQUE_PTR:
    case HS_SHAPE_SHARED_PTR:
    case HS_SHAPE_WEAK_PTR:
    case HS_SHAPE_FUNCTION:
        return has_pointer(shape, shape->data_offset) && has_pointer(shape, shape->state_offset);
    case HS_SHAPE_VECTOR:
        return has_items(shape) && has_pointer(shape, shape->data_offset) &&
               has_pointer(shape, shape->state_offset) && has_pointer(shape, shape->capacity_offset);
    case HS_SHAPE_SMALL_VECTOR:
        return has_items(shape) && has_pointer(shape, shape->data_offset) &&
               is_word_size(shape->state_size) &&
               has_room(shape, HS_MAX(shape->state_offset, shape->capacity_offset), shape->state_size);
    case HS_SHAPE_OPTIONAL:
    case HS_SHAPE_MAYBE_OWNED:
        return has_items(shape) && has_room(shape, shape->data_offset, shape->element->size) &&
               has_room(shape, shape->state_offset, 1);
    case HS_SHAPE_NODE_LIST:
        return has_items(shape) && has_pointer(shape, shape->data_offset) &&
               has_pointer(shape, shape->state_offset) && shape->capacity_offset <= MOST_NODE_HEADER;
    }
    return false;
}

static bool has_inline_element(const struct hs_shape *shape)
{
    return shape->kind == HS_SHAPE_ARRAY || shape->kind == HS_SHAPE_OPTIONAL ||
           shape->kind == HS_SHAPE_MAYBE_OWNED;
}

/* False if the shape nests too deeply, as one that contains itself does, or has too many parts. */
// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static bool measure(struct hs_map *known, const struct hs_shape *shape, unsigned depth, struct extent *extent)
{
    const uint64_t *packed = hs_map_find(known, (uintptr_t)shape);
    if (packed) {
        *extent = (struct extent){(uint32_t)(*packed / (MOST_NESTING + 1)),
                                  (uint32_t)(*packed % (MOST_NESTING + 1))};
        return true;
    }
    if (depth > MOST_NESTING)
        return false;
    uint64_t parts = 1;
    uint32_t nesting = 0;
    uint32_t count = has_inline_element(shape) ? 1 : shape->field_count;
    for (uint32_t i = 0; i < count; i++) {
        struct extent inner;
        if (!measure(known, shape->field_count ? shape->fields[i].shape : shape->element, depth + 1, &inner))
            return false;
        /* An array of numbers is not walked item by item. */
        bool is_repeated = shape->kind == HS_SHAPE_ARRAY && shape->element->kind > HS_SHAPE_INTEGER;
        parts += (uint64_t)inner.parts * (is_repeated ? HS_MAX(shape->length, 1) : 1);
        nesting = HS_MAX(nesting, inner.nesting + 1);
    }
    *extent = (struct extent){(uint32_t)parts, nesting};
    return parts <= MOST_PARTS && nesting <= MOST_NESTING &&
           hs_map_set(known, (uintptr_t)shape, parts * (MOST_NESTING + 1) + nesting);
}

static struct hs_error *bad_shape(const struct hs_shape *shape, const char *why)
{
    return hs_error_new(HS_ERROR_CORRUPT, "the layout's %s \"%.200s\" %s", hs_shape_kind_name(shape->kind),
                        shape->name, why);
}

struct hs_error *hs_layout_validate(const struct hs_layout *layout)
{
    hs_vec_each (shape, &layout->shapes)
        if (!parts_fit(*shape) || ((*shape)->field_count && (*shape)->kind != HS_SHAPE_STRUCT))
            return bad_shape(*shape, "has a part that is missing, out of order or outside it");
    HS_CLEANUP(hs_map_deinit) struct hs_map known = {0};
    hs_vec_each (shape, &layout->shapes) {
        struct extent extent;
        if (!measure(&known, *shape, 0, &extent))
            return bad_shape(*shape, "contains itself, or too much");
    }
    return NULL;
}
