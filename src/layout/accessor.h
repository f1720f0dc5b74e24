/*
 * The one reader of a struct's fields. An accessor is looked up in a layout once, by name, and then reads
 * that field from the target or from a copy of the struct. It handles pointers, integers and bit fields, and
 * extends the sign of a signed one. A field that the layout lacks reads as 0.
 */
#pragma once

#include <limits.h>

#include "layout/layout.h"
#include "target/memory.h"

enum {
    HS_WORD_BITS = 64
};

struct hs_accessor {
    uint32_t offset, size;    /* of the whole member, which may be an array or a struct */
    uint8_t bit_offset, bits; /* of the value that is read: at most the member's first word */
    bool is_signed, is_present;
};

/*
 * `path` is as for hs_shape_field, and `shape` may be NULL. For a smart pointer it gives the pointer inside.
 * The value of an accessor that is present lies within `shape`.
 */
struct hs_accessor hs_accessor_find(const struct hs_shape *shape, const char *path);
/* The same by the struct's name, which may also give alternatives: "_PyInterpreterFrame|PyFrameObject". */
struct hs_accessor hs_accessor_named(const struct hs_layout *layout, const char *shape, const char *path);

/* An unsigned integer of at most 8 bytes that no layout names. */
static inline struct hs_accessor hs_accessor_at(uint32_t offset, uint32_t size)
{
    return (struct hs_accessor){offset, size, .bits = (uint8_t)(size * CHAR_BIT), .is_present = true};
}

/* Extracts the value from the bytes at the field's offset. The field has at least one bit. */
static inline uint64_t hs_accessor_extract(struct hs_accessor field, uint64_t raw)
{
    unsigned unused = (HS_WORD_BITS - field.bits) % HS_WORD_BITS;
    raw = raw >> field.bit_offset << unused;
    return field.is_signed ? (uint64_t)((int64_t)raw >> unused) : raw >> unused;
}

/* Reads from a copy of the struct, such as hs_peek gives. */
static inline uint64_t hs_get_in(const uint8_t *bytes, struct hs_accessor field)
{
    if (HS_LIKELY(field.bits == HS_WORD_BITS))
        return hs_word(bytes, field.offset);
    uint32_t half = 0;
    if (field.bits == sizeof(half) * CHAR_BIT && !field.bit_offset) {
        memcpy(&half, bytes + field.offset, sizeof(half));
        return field.is_signed ? (uint64_t)(int32_t)half : half;
    }
    uint64_t raw = 0;
    for (unsigned bit = 0; bit < (unsigned)field.bit_offset + field.bits; bit += CHAR_BIT)
        raw |= (uint64_t)bytes[field.offset + bit / CHAR_BIT] << bit;
    return hs_accessor_extract(field, raw);
}

/* Reads from the struct at `base` in the target. A read that fails gives 0, and is the cursor's fault. */
static inline int64_t hs_get_integer(struct hs_cursor *cursor, hs_addr base, struct hs_accessor field)
{
    if (!field.bits)
        return 0;
    /* A field lies within one aligned word, and such a word lies within one granule. */
    hs_addr address = base + field.offset;
    uint64_t word = hs_cursor_word(cursor, hs_align_down(address, sizeof(word)));
    return (int64_t)hs_accessor_extract(field, word >> address % sizeof(word) * CHAR_BIT);
}

uint64_t hs_get_narrow(struct hs_cursor *cursor, hs_addr base, struct hs_accessor field);

/* The same, without a sign. It is the faster one for a field that is as wide as a pointer. */
static inline uint64_t hs_get(struct hs_cursor *cursor, hs_addr base, struct hs_accessor field)
{
    return HS_LIKELY(field.bits == HS_WORD_BITS) ? hs_cursor_word(cursor, base + field.offset)
                                                 : hs_get_narrow(cursor, base, field);
}
