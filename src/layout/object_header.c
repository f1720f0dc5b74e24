#include "layout/object_header.h"

#include "layout/file/format.h"
#include "layout/layout_private.h"

/* A layout that has been validated has no struct that contains itself. */
static bool starts_with(const struct hs_shape *shape, const struct hs_shape *header)
{
    while (shape != header && shape->field_count && !shape->fields[0].offset)
        shape = shape->fields[0].shape;
    return shape == header;
}

static bool move_fields(struct hs_layout *layout, struct hs_shape *shape, uint32_t old_size, uint32_t size)
{
    struct hs_field *fields =
        hs_arena_copy(&layout->arena, shape->fields, shape->field_count, sizeof(*fields));
    if (!fields)
        return false;
    for (uint32_t index = 0; index < shape->field_count; index++)
        if (fields[index].offset >= old_size)
            fields[index].offset += size - old_size;
    shape->fields = fields;
    shape->size += size - old_size;
    return true;
}

struct hs_error *hs_layout_resize_object_header(struct hs_layout *layout, uint32_t size)
{
    const struct hs_shape *header = hs_layout_shape(layout, "_object");
    if (!header || header->size == size)
        return NULL;
    uint32_t old_size = header->size;
    hs_vec_each (shape, &layout->shapes) {
        if (*shape == header)
            **shape = (struct hs_shape){.kind = HS_SHAPE_OPAQUE, .name = header->name, .size = size};
        else if (starts_with(*shape, header) && !move_fields(layout, *shape, old_size, size))
            return hs_error_no_memory();
    }
    return hs_layout_validate(layout);
}
