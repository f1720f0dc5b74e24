#include <limits.h>
#include <string.h>

#include "layout/layout_private.h"

struct hs_layout *hs_layout_create(void)
{
    struct hs_layout *layout = hs_alloc(1, sizeof(*layout));
    if (layout)
        layout->identity = (struct hs_layout_identity){"", "", "", "", ""};
    return layout;
}

void hs_layout_destroy(struct hs_layout *layout)
{
    if (!layout)
        return;
    hs_vec_deinit(&layout->shapes);
    hs_string_map_deinit(&layout->names);
    hs_string_map_deinit(&layout->constants);
    hs_arena_deinit(&layout->arena);
    hs_free(layout);
}

struct hs_shape *hs_layout_add_shape(struct hs_layout *layout)
{
    struct hs_shape *shape = hs_arena_alloc(&layout->arena, 1, sizeof(*shape));
    if (!shape || !hs_vec_push(&layout->shapes, shape))
        return NULL;
    shape->name = "";
    return shape;
}

static void add_if_new(struct hs_string_map *map, const char *name, uint64_t value)
{
    size_t before = map->count;
    uint64_t *slot = hs_string_map_insert(map, name);
    if (slot && map->count > before)
        *slot = value;
}

void hs_layout_add_name(struct hs_layout *layout, const char *name, const struct hs_shape *shape)
{
    add_if_new(&layout->names, name, (uintptr_t)shape);
}

void hs_layout_add_constant(struct hs_layout *layout, const char *name, int64_t value)
{
    add_if_new(&layout->constants, name, (uint64_t)value);
}

static void add_all_new(struct hs_string_map *map, const struct hs_string_map *from)
{
    hs_vec_each (entry, from)
        add_if_new(map, entry->key, entry->value);
}

void hs_layout_borrow(struct hs_layout *layout, const struct hs_layout *fallback)
{
    add_all_new(&layout->names, &fallback->names);
    add_all_new(&layout->constants, &fallback->constants);
}

const struct hs_layout_identity *hs_layout_identity(const struct hs_layout *layout)
{
    return &layout->identity;
}

const struct hs_shape *hs_layout_shape(const struct hs_layout *layout, const char *name)
{
    const uint64_t *address = hs_string_map_find(&layout->names, name);
    return address ? (const struct hs_shape *)(uintptr_t)*address : NULL;
}

size_t hs_layout_shape_count(const struct hs_layout *layout)
{
    return layout->shapes.count;
}

const struct hs_shape *hs_layout_shape_at(const struct hs_layout *layout, size_t index)
{
    return layout->shapes.items[index];
}

bool hs_layout_constant(const struct hs_layout *layout, const char *name, int64_t *value)
{
    const uint64_t *found = hs_string_map_find(&layout->constants, name);
    if (found)
        *value = (int64_t)*found;
    return found;
}

size_t hs_layout_constant_count(const struct hs_layout *layout)
{
    return layout->constants.count;
}

bool hs_shape_is_named(const struct hs_shape *shape)
{
    return *shape->name && shape->kind != HS_SHAPE_RAW_POINTER && shape->kind != HS_SHAPE_ARRAY;
}

bool hs_field_fits(const struct hs_field *field, uint32_t size)
{
    uint64_t bits =
        field->bit_size ? field->bit_offset + field->bit_size : (uint64_t)field->shape->size * CHAR_BIT;
    return (uint64_t)field->offset * CHAR_BIT + bits <= (uint64_t)size * CHAR_BIT;
}

/* A class's own members hide those of its bases. */
// NOLINTNEXTLINE(misc-no-recursion): hs_layout_validate bounds how deep shapes nest
static bool find_member(const struct hs_shape *shape, const char *name, size_t length, struct hs_field *found)
{
    for (uint32_t i = 0; i < shape->field_count; i++) {
        const struct hs_field *field = &shape->fields[i];
        if (strncmp(field->name, name, length) == 0 && !field->name[length]) {
            *found = *field;
            return true;
        }
    }
    for (uint32_t i = 0; i < shape->field_count; i++) {
        const struct hs_field *base = &shape->fields[i];
        if (base->is_base && find_member(base->shape, name, length, found)) {
            found->offset += base->offset;
            return true;
        }
    }
    return false;
}

/* `path` ends at a bar, if it has one. */
static bool find_path(const struct hs_shape *shape, const char *path, struct hs_field *found)
{
    for (uint32_t offset = 0;;) {
        size_t length = strcspn(path, ".|");
        struct hs_field field;
        if (!find_member(shape, path, length, &field))
            return false;
        offset += field.offset;
        if (path[length] != '.') {
            *found = field;
            found->offset = offset;
            return true;
        }
        shape = field.shape;
        path += length + 1;
    }
}

bool hs_shape_field(const struct hs_shape *shape, const char *path, struct hs_field *field)
{
    while (shape && path) {
        if (find_path(shape, path, field))
            return true;
        const char *bar = strchr(path, '|');
        path = bar ? bar + 1 : NULL;
    }
    return false;
}

// NOLINTNEXTLINE(misc-no-recursion): hs_layout_validate bounds how deep shapes nest
bool hs_shape_derives_from(const struct hs_shape *shape, const char *base)
{
    if (!shape)
        return false;
    if (strcmp(shape->name, base) == 0)
        return true;
    for (uint32_t i = 0; i < shape->field_count; i++)
        if (shape->fields[i].is_base && hs_shape_derives_from(shape->fields[i].shape, base))
            return true;
    return false;
}
