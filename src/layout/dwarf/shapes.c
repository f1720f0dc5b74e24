#include "layout/dwarf/shapes.h"

#include <dwarf.h>
#include <limits.h>
#include <string.h>

#include "layout/dwarf/library.h"

enum {
    MOST_VISITS = 4096 /* of bases or anonymous members, for one class */
};

struct pending {
    struct hs_shape *shape;
    Dwarf_Die type;
};

struct distiller {
    struct hs_dwarf_index *index;
    const struct hs_recipe *recipe;
    struct hs_layout *layout;
    struct hs_string_map known;     /* shapes, by a key that is the same in every unit */
    HS_VEC(struct pending) structs; /* whose parts are still to be read */
    /* Raw pointers and their pointees. A pointee is linked only if it is distilled for another reason. */
    HS_VEC(struct pending) pointers;
    HS_VEC(struct hs_field) fields; /* of the struct that is being read */
    unsigned visits;
};

static const struct hs_shape *shape_of(struct distiller *distiller, Dwarf_Die type, unsigned depth);

/* Finds or adds the shape equal to `model`; `fresh` gets it if it is new. `anonymous` tells unnamed
 * structs apart. */
static const struct hs_shape *intern(struct distiller *distiller, struct hs_shape model,
                                     const void *anonymous, struct hs_shape **fresh)
{
    HS_AUTO_FREE char *key = hs_format("%d %u %d %p %p %s", model.kind, model.size, model.is_signed,
                                       (const void *)model.element, anonymous, model.name);
    if (!key)
        return NULL;
    const uint64_t *known = hs_string_map_find(&distiller->known, key);
    if (known)
        return (const struct hs_shape *)(uintptr_t)*known;
    struct hs_layout *layout = distiller->layout;
    struct hs_shape *shape = hs_layout_add_shape(layout);
    uint64_t *slot =
        shape ? hs_string_map_insert(&distiller->known, hs_arena_string(&layout->arena, key)) : NULL;
    if (!slot)
        return NULL;
    *slot = (uintptr_t)shape;
    *shape = model;
    shape->name = hs_arena_string(&layout->arena, model.name);
    if (hs_shape_is_named(shape))
        hs_layout_add_name(layout, shape->name, shape);
    if (fresh)
        *fresh = shape;
    return shape;
}

static void add_enumerators(struct distiller *distiller, Dwarf_Die *type, const char *name)
{
    /* The enumerators of a plain enum belong to the scope around it. */
    bool is_scoped = dwarf_hasattr(type, DW_AT_enum_class);
    const char *colon = strrchr(name, ':');
    int scope = is_scoped ? (int)strlen(name) : colon ? (int)(colon + 1 - name) : 0;
    hs_die_each_child(child, type)
    {
        uint64_t value;
        const char *enumerator = dwarf_diename(&child);
        if (enumerator && hs_die_number(&child, DW_AT_const_value, &value))
            hs_layout_add_constant(distiller->layout,
                                   hs_arena_printf(&distiller->layout->arena, "%.*s%s%s", scope, name,
                                                   is_scoped ? "::" : "", enumerator),
                                   (int64_t)value);
    }
}

static const struct hs_shape *number_shape(struct distiller *distiller, Dwarf_Die *type, const char *name)
{
    bool is_enum = dwarf_tag(type) == DW_TAG_enumeration_type;
    Dwarf_Die base = *type;
    uint64_t encoding = 0;
    if (!is_enum || (hs_die_type(type, &base) && hs_dwarf_resolve(distiller->index, &base, NULL)))
        hs_die_number(&base, DW_AT_encoding, &encoding);
    if (!is_enum && dwarf_diename(type))
        name = dwarf_diename(type);
    uint32_t size = hs_die_size(type);
    struct hs_shape model = {
        .kind = size && size <= sizeof(uint64_t) ? HS_SHAPE_INTEGER : HS_SHAPE_OPAQUE,
        .name = name,
        .size = size,
        .is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char,
    };
    struct hs_shape *fresh = NULL;
    const struct hs_shape *shape = intern(distiller, model, *name ? NULL : type->addr, &fresh);
    if (fresh && is_enum)
        add_enumerators(distiller, type, name);
    return shape;
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static const struct hs_shape *pointer_shape(struct distiller *distiller, Dwarf_Die *type, unsigned depth)
{
    struct hs_shape model = {.kind = HS_SHAPE_RAW_POINTER, .size = sizeof(hs_addr)};
    Dwarf_Die pointee;
    const char *name = "void";
    bool is_deferred = false;
    if (hs_die_type(type, &pointee)) {
        Dwarf_Die resolved = pointee;
        if (hs_dwarf_resolve(distiller->index, &resolved, &name) &&
            dwarf_tag(&resolved) == DW_TAG_subroutine_type)
            name = "function";
        else if (hs_die_is_struct(&resolved) && !hs_recipe_matches(distiller->recipe, HS_RECIPE_FOLLOW, name))
            is_deferred = true;
        else
            model.element = shape_of(distiller, pointee, depth + 1);
    }
    HS_AUTO_FREE char *spelling = hs_format("%s *", model.element ? model.element->name : name);
    model.name = spelling ? spelling : "";
    struct hs_shape *fresh = NULL;
    const struct hs_shape *shape = intern(distiller, model, NULL, &fresh);
    if (fresh && is_deferred)
        hs_vec_push(&distiller->pointers, (struct pending){fresh, pointee});
    return shape;
}

static uint64_t dimension_length(Dwarf_Die *range)
{
    uint64_t number;
    if (hs_die_number(range, DW_AT_count, &number))
        return number;
    return hs_die_number(range, DW_AT_upper_bound, &number) ? number + 1 : 0;
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static const struct hs_shape *array_shape(struct distiller *distiller, Dwarf_Die *type, unsigned depth)
{
    uint64_t lengths[HS_DIE_MOST_DEPTH];
    size_t count = 0;
    hs_die_each_child(range, type) if (count < HS_COUNT(lengths)) lengths[count++] = dimension_length(&range);
    Dwarf_Die item;
    const struct hs_shape *shape = hs_die_type(type, &item) ? shape_of(distiller, item, depth + 1) : NULL;
    while (shape && count) {
        uint64_t length = lengths[--count];
        if (!shape->size || length > INT32_MAX / shape->size)
            return NULL;
        struct hs_shape model = {.kind = HS_SHAPE_ARRAY, .name = "", .element = shape};
        model.length = (uint32_t)length;
        model.size = model.length * shape->size;
        shape = intern(distiller, model, NULL, NULL);
    }
    return shape;
}

static const struct hs_shape *struct_shape(struct distiller *distiller, Dwarf_Die *type, const char *name)
{
    if (dwarf_hasattr(type, DW_AT_declaration))
        return NULL;
    bool is_opaque = hs_recipe_matches(distiller->recipe, HS_RECIPE_OPAQUE, name);
    struct hs_shape model = {
        .kind = is_opaque ? HS_SHAPE_OPAQUE : HS_SHAPE_STRUCT,
        .name = name,
        .size = hs_die_size(type),
        .is_union = dwarf_tag(type) == DW_TAG_union_type,
        .is_polymorphic = dwarf_hasattr(type, DW_AT_containing_type),
    };
    struct hs_shape *fresh = NULL;
    const struct hs_shape *shape = intern(distiller, model, *name ? NULL : type->addr, &fresh);
    if (fresh && !is_opaque)
        hs_vec_push(&distiller->structs, (struct pending){fresh, *type});
    return shape;
}

/* NULL for void, for a type that is only declared, and when out of memory. A struct's parts are read later.
 */
// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static const struct hs_shape *shape_of(struct distiller *distiller, Dwarf_Die type, unsigned depth)
{
    const char *name;
    if (depth > HS_DIE_MOST_DEPTH || !hs_dwarf_resolve(distiller->index, &type, &name))
        return NULL;
    if (hs_library_unwrap_atomic(&type, name))
        return shape_of(distiller, type, depth + 1);
    switch (dwarf_tag(&type)) {
    case DW_TAG_base_type:
    case DW_TAG_enumeration_type:
        return number_shape(distiller, &type, name);
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return pointer_shape(distiller, &type, depth);
    case DW_TAG_array_type:
        return array_shape(distiller, &type, depth);
    default:
        return hs_die_is_struct(&type) ? struct_shape(distiller, &type, name) : NULL;
    }
}

static void place_bits(Dwarf_Die *member, struct hs_field *field)
{
    uint64_t size, position;
    if (!hs_die_number(member, DW_AT_bit_size, &size))
        return;
    if (!hs_die_number(member, DW_AT_data_bit_offset, &position)) {
        /* Before DWARF 5, bits count from the high end of the storage unit. */
        uint64_t from_top = 0;
        hs_die_number(member, DW_AT_bit_offset, &from_top);
        uint32_t unit = hs_die_size(member) ? hs_die_size(member) : field->shape->size;
        position = (uint64_t)unit * CHAR_BIT - from_top - size;
    }
    field->offset += (uint32_t)(position / CHAR_BIT);
    field->bit_offset = position % CHAR_BIT;
    field->bit_size = (uint8_t)size;
}

/* Keeps the fields in order of offset, and of declaration where offsets are equal. */
static void insert_field(struct distiller *distiller, struct hs_field field)
{
    if (!hs_vec_push(&distiller->fields, field))
        return;
    struct hs_field *place = hs_vec_last(&distiller->fields);
    for (; place > distiller->fields.items && place[-1].offset > field.offset; place--)
        *place = place[-1];
    *place = field;
}

/* `outer` says where `type` lies in `shape`: it is an anonymous member, or the shape's own type. */
// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static void collect_fields(struct distiller *distiller, const struct hs_shape *shape, Dwarf_Die *type,
                           struct hs_field outer, unsigned depth)
{
    if (depth > HS_DIE_MOST_DEPTH || ++distiller->visits > MOST_VISITS)
        return;
    hs_die_each_child(member, type)
    {
        struct hs_field field = {.in_union = outer.in_union};
        Dwarf_Die inner;
        if (!hs_die_member_offset(&member, &field.offset) || !hs_die_type(&member, &inner))
            continue;
        field.offset += outer.offset;
        field.is_base = dwarf_tag(&member) == DW_TAG_inheritance;
        const char *name = dwarf_diename(&member);
        if (!name && !field.is_base) {
            if (!hs_dwarf_resolve(distiller->index, &inner, NULL) || !hs_die_is_struct(&inner))
                continue;
            field.in_union |= dwarf_tag(&inner) == DW_TAG_union_type;
            collect_fields(distiller, shape, &inner, field, depth + 1);
        } else if (!dwarf_hasattr(&member, DW_AT_artificial) &&
                   (field.shape = shape_of(distiller, inner, 0))) {
            field.name = field.is_base ? field.shape->name : hs_arena_string(&distiller->layout->arena, name);
            place_bits(&member, &field);
            if (hs_field_fits(&field, shape->size))
                insert_field(distiller, field);
        }
    }
}

static bool is_pointer_kind(enum hs_shape_kind kind)
{
    return kind == HS_SHAPE_INTRUSIVE_PTR || kind == HS_SHAPE_SHARED_PTR || kind == HS_SHAPE_UNIQUE_PTR ||
           kind == HS_SHAPE_WEAK_PTR;
}

static void read_parts(struct distiller *distiller, struct hs_shape *shape, Dwarf_Die type)
{
    Dwarf_Die element;
    if (hs_library_classify(distiller->index, &type, shape, &element)) {
        shape->element = element.addr ? shape_of(distiller, element, 0) : NULL;
        /* A container of what has no known size cannot be walked. */
        if (element.addr && !is_pointer_kind(shape->kind) && !(shape->element && shape->element->size))
            *shape = (struct hs_shape){.kind = HS_SHAPE_OPAQUE, .name = shape->name, .size = shape->size};
        return;
    }
    distiller->fields.count = 0;
    distiller->visits = 0;
    collect_fields(distiller, shape, &type, (struct hs_field){0}, 0);
    if (!distiller->fields.count)
        return;
    shape->fields = hs_arena_copy(&distiller->layout->arena, distiller->fields.items, distiller->fields.count,
                                  sizeof(struct hs_field));
    shape->field_count = shape->fields ? (uint32_t)distiller->fields.count : 0;
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static bool has_wanted_base(struct distiller *distiller, Dwarf_Die *type, unsigned depth)
{
    if (depth > HS_DIE_MOST_DEPTH || ++distiller->visits > MOST_VISITS)
        return false;
    hs_die_each_child(child, type)
    {
        Dwarf_Die base;
        const char *name;
        if (dwarf_tag(&child) == DW_TAG_inheritance && hs_die_type(&child, &base) &&
            hs_dwarf_resolve(distiller->index, &base, &name) &&
            (hs_recipe_matches(distiller->recipe, HS_RECIPE_DERIVED, name) ||
             has_wanted_base(distiller, &base, depth + 1)))
            return true;
    }
    return false;
}

static bool is_root(struct distiller *distiller, const char *name, Dwarf_Die *type)
{
    distiller->visits = 0;
    return hs_recipe_matches(distiller->recipe, HS_RECIPE_TYPE, name) ||
           (distiller->recipe->patterns[HS_RECIPE_DERIVED].count && hs_die_is_struct(type) &&
            has_wanted_base(distiller, type, 0));
}

void hs_shapes_distil(struct hs_dwarf_index *index, const struct hs_recipe *recipe, struct hs_layout *layout)
{
    struct distiller distiller = {.index = index, .recipe = recipe, .layout = layout};
    hs_vec_each (entry, &index->types) {
        Dwarf_Die type = index->entries.items[entry->value];
        const struct hs_shape *shape =
            is_root(&distiller, entry->key, &type) ? shape_of(&distiller, type, 0) : NULL;
        if (shape)
            hs_layout_add_name(layout, hs_arena_string(&layout->arena, entry->key), shape);
    }
    for (size_t i = 0; i < distiller.structs.count; i++)
        read_parts(&distiller, distiller.structs.items[i].shape, distiller.structs.items[i].type);
    hs_vec_each (pointer, &distiller.pointers) {
        const char *name;
        if (hs_dwarf_resolve(index, &pointer->type, &name))
            pointer->shape->element = hs_layout_shape(layout, name);
    }
    hs_string_map_deinit(&distiller.known);
    hs_vec_deinit(&distiller.structs);
    hs_vec_deinit(&distiller.pointers);
    hs_vec_deinit(&distiller.fields);
}
