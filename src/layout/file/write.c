#include <inttypes.h>
#include <string.h>
#include <zstd.h>

#include "layout/file/format.h"
#include "layout/layout_private.h"

enum {
    SHIPPING_LEVEL = 19
};

struct writer {
    struct hs_text *text;
    HS_VEC(const struct hs_shape *) order;
    struct hs_map numbers; /* by a shape's address; they count from 1 */
};

const char *hs_shape_kind_name(unsigned kind)
{
    static const char *const names[] = {
        [HS_SHAPE_OPAQUE] = "opaque",
        [HS_SHAPE_INTEGER] = "integer",
        [HS_SHAPE_RAW_POINTER] = "pointer",
        [HS_SHAPE_STRUCT] = "struct",
        [HS_SHAPE_ARRAY] = "array",
        [HS_SHAPE_INTRUSIVE_PTR] = "intrusive_ptr",
        [HS_SHAPE_SHARED_PTR] = "shared_ptr",
        [HS_SHAPE_UNIQUE_PTR] = "unique_ptr",
        [HS_SHAPE_WEAK_PTR] = "weak_ptr",
        [HS_SHAPE_VECTOR] = "vector",
        [HS_SHAPE_SMALL_VECTOR] = "small_vector",
        [HS_SHAPE_OPTIONAL] = "optional",
        [HS_SHAPE_MAYBE_OWNED] = "maybe_owned",
        [HS_SHAPE_NODE_LIST] = "node_list",
        [HS_SHAPE_STRING] = "string",
        [HS_SHAPE_FUNCTION] = "function",
    };
    return kind < HS_COUNT(names) ? names[kind] : NULL;
}

/* A shape is queued for writing when it is first given a number. */
static uint64_t number_of(struct writer *writer, const struct hs_shape *shape)
{
    uint64_t *number = shape ? hs_map_insert(&writer->numbers, (uintptr_t)shape) : NULL;
    if (number && !*number && hs_vec_push(&writer->order, shape))
        *number = writer->order.count;
    return number ? *number : 0;
}

static void write_number(struct writer *writer, const char *key, uint64_t value)
{
    if (value)
        hs_text_printf(writer->text, " %s=%" PRIu64, key, value);
}

static void write_name(struct writer *writer, const char *name)
{
    hs_text_printf(writer->text, "%s%s\n", *name ? " : " : "", name);
}

static void write_field(struct writer *writer, const struct hs_field *field)
{
    hs_text_printf(writer->text, "field %" PRIu32, field->offset);
    write_number(writer, "shape", number_of(writer, field->shape));
    write_number(writer, "bit", field->bit_offset);
    write_number(writer, "bits", field->bit_size);
    write_number(writer, "base", field->is_base);
    write_number(writer, "union", field->in_union);
    write_name(writer, field->name);
}

static void write_shape(struct writer *writer, const struct hs_shape *shape)
{
    hs_text_printf(writer->text, "%s %" PRIu64, hs_shape_kind_name(shape->kind), number_of(writer, shape));
    write_number(writer, "size", shape->size);
    write_number(writer, "signed", shape->is_signed);
    write_number(writer, "union", shape->is_union);
    write_number(writer, "polymorphic", shape->is_polymorphic);
    write_number(writer, "element", number_of(writer, shape->element));
    write_number(writer, "length", shape->length);
    write_number(writer, "data", shape->data_offset);
    write_number(writer, "state", shape->state_offset);
    write_number(writer, "capacity", shape->capacity_offset);
    write_number(writer, "width", shape->state_size);
    write_name(writer, shape->name);
    for (uint32_t i = 0; i < shape->field_count; i++)
        write_field(writer, &shape->fields[i]);
}

void hs_layout_write_text(const struct hs_layout *layout, struct hs_text *text)
{
    struct writer writer = {.text = text};
    const struct hs_layout_identity *identity = &layout->identity;
    hs_text_printf(text, HS_LAYOUT_MAGIC " %d\npackage %s\nversion %s\nabi %s\nmachine %s\n",
                   HS_LAYOUT_FORMAT, identity->package, identity->version, identity->abi, identity->machine);

    /* Named shapes come first, so that they keep their names when a borrowed shape has the same one. */
    hs_vec_each (name, &layout->names) {
        const struct hs_shape *shape = hs_layout_shape(layout, name->key);
        if (hs_layout_shape(layout, shape->name) == shape)
            number_of(&writer, shape);
    }
    hs_vec_each (name, &layout->names) {
        const struct hs_shape *shape = hs_layout_shape(layout, name->key);
        if (!hs_shape_is_named(shape) || strcmp(shape->name, name->key) != 0)
            hs_text_printf(text, "alias %" PRIu64 " : %s\n", number_of(&writer, shape), name->key);
    }
    for (size_t i = 0; i < writer.order.count; i++)
        write_shape(&writer, writer.order.items[i]);
    hs_vec_each (constant, &layout->constants)
        hs_text_printf(text, "constant %" PRId64 " : %s\n", (int64_t)constant->value, constant->key);
    hs_text_append(text, "end\n");
    hs_vec_deinit(&writer.order);
    hs_map_deinit(&writer.numbers);
}

struct hs_error *hs_layout_write(const struct hs_layout *layout, bool is_for_shipping, struct hs_text *bytes)
{
    uint64_t failures = hs_alloc_failures();
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_layout_write_text(layout, &text);
    size_t capacity = ZSTD_compressBound(text.count);
    HS_AUTO_FREE char *packed = hs_alloc(capacity, 1);
    if (!packed)
        return hs_error_no_memory();
    size_t size = ZSTD_compress(packed, capacity, text.items, text.count,
                                is_for_shipping ? SHIPPING_LEVEL : ZSTD_CLEVEL_DEFAULT);
    if (ZSTD_isError(size))
        return hs_error_no_memory();
    hs_text_append_bytes(bytes, packed, size);
    return hs_alloc_failures() == failures ? NULL : hs_error_no_memory();
}
