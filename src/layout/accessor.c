#include "layout/accessor.h"

enum {
    LONGEST_SHAPE_NAME = 128
};

struct hs_accessor hs_accessor_find(const struct hs_shape *shape, const char *path)
{
    struct hs_field field;
    if (!shape || !hs_shape_field(shape, path, &field))
        return (struct hs_accessor){0};
    enum hs_shape_kind kind = field.shape->kind;
    bool is_smart_pointer = kind == HS_SHAPE_INTRUSIVE_PTR || kind == HS_SHAPE_SHARED_PTR ||
                            kind == HS_SHAPE_UNIQUE_PTR || kind == HS_SHAPE_WEAK_PTR;
    uint64_t offset = (uint64_t)field.offset + (is_smart_pointer ? field.shape->data_offset : 0);
    uint64_t bits = field.bit_size ? field.bit_size : HS_MIN(field.shape->size, sizeof(uint64_t)) * CHAR_BIT;
    /* A dump brings its own layout, so these are untrusted. */
    uint64_t end = field.bit_offset + bits;
    if (end > HS_WORD_BITS || field.bit_offset == HS_WORD_BITS ||
        offset + hs_align_up(end, CHAR_BIT) / CHAR_BIT > shape->size)
        return (struct hs_accessor){0};
    return (struct hs_accessor){.offset = (uint32_t)offset,
                                .size = field.shape->size,
                                .bit_offset = bits ? field.bit_offset : 0,
                                .bits = (uint8_t)bits,
                                .is_signed = field.shape->is_signed,
                                .is_present = true};
}

struct hs_accessor hs_accessor_named(const struct hs_layout *layout, const char *shape, const char *path)
{
    for (size_t length = 0;; shape += length + 1) {
        char name[LONGEST_SHAPE_NAME] = "";
        length = strcspn(shape, "|");
        memcpy(name, shape, HS_MIN(length, sizeof(name) - 1));
        const struct hs_shape *found = hs_layout_shape(layout, shape[length] ? name : shape);
        if (found || !shape[length])
            return hs_accessor_find(found, path);
    }
}

uint64_t hs_get_narrow(struct hs_cursor *cursor, hs_addr base, struct hs_accessor field)
{
    return (uint64_t)hs_get_integer(cursor, base, field);
}
