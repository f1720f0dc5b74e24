#include <errno.h>
#include <limits.h>
#include <string.h>
#include <zstd.h>

#include "layout/file/format.h"
#include "layout/layout_private.h"

enum {
    MOST_SHAPES = 1 << 18,
    MOST_IDENTITY_LENGTH = 100,
    MOST_FIELD_BITS = 64,
    DECIMAL = 10,
};

/* "KEYWORD NUMBER KEY=VALUE... : NAME". The strings lie in the layout's own copy of the text. */
struct line {
    const char *keyword;
    int64_t number;
    const char *attributes; /* those not yet taken */
    const char *name;
};

struct reader {
    struct hs_layout *layout;
    char *next;
    size_t line_number;
    size_t defined;                 /* how many shapes have had their own line */
    HS_VEC(struct hs_field) fields; /* of the last of those */
};

static struct hs_error *malformed(const struct reader *reader, const char *why)
{
    return hs_error_new(HS_ERROR_CORRUPT, "line %zu of the layout %s", reader->line_number, why);
}

static char *take_line(struct reader *reader)
{
    char *line = reader->next;
    char *end = strchr(line, '\n');
    reader->line_number++;
    if (!end)
        return NULL;
    *end = '\0';
    reader->next = end + 1;
    return line;
}

static bool take_number(const char **text, int64_t *number)
{
    const char *digits = *text + (**text == '-');
    if (*digits < '0' || *digits > '9')
        return false;
    char *end;
    errno = 0;
    *number = strtoll(*text, &end, DECIMAL);
    *text = end;
    return errno == 0;
}

static bool split_line(char *text, struct line *line)
{
    char *colon = strstr(text, " : ");
    *line = (struct line){.keyword = text, .name = colon ? colon + strlen(" : ") : ""};
    if (colon)
        *colon = '\0';
    char *space = strchr(text, ' ');
    if (!space)
        return false;
    *space = '\0';
    line->attributes = space + 1;
    return take_number(&line->attributes, &line->number);
}

/* Attributes come in a fixed order, and 0 is left out. A bad one is not consumed, so the line fails. */
static uint32_t take_attribute(struct line *line, const char *key, uint32_t most)
{
    size_t length = strlen(key);
    const char *text = line->attributes;
    if (*text != ' ' || strncmp(text + 1, key, length) != 0 || text[1 + length] != '=')
        return 0;
    text += length + 2;
    int64_t value;
    if (!take_number(&text, &value) || value < 0 || value > most)
        return 0;
    line->attributes = text;
    return (uint32_t)value;
}

/* A shape may be mentioned before its own line. NULL for 0, and when out of memory. */
static struct hs_shape *shape_numbered(struct reader *reader, size_t number)
{
    struct hs_layout *layout = reader->layout;
    while (layout->shapes.count < number)
        if (!hs_layout_add_shape(layout))
            return NULL;
    return number ? layout->shapes.items[number - 1] : NULL;
}

static struct hs_error *finish_shape(struct reader *reader)
{
    if (!reader->fields.count)
        return NULL;
    struct hs_shape *shape = reader->layout->shapes.items[reader->defined - 1];
    shape->fields = hs_arena_copy(&reader->layout->arena, reader->fields.items, reader->fields.count,
                                  sizeof(struct hs_field));
    if (!shape->fields)
        return hs_error_no_memory();
    shape->field_count = (uint32_t)reader->fields.count;
    reader->fields.count = 0;
    return NULL;
}

static struct hs_error *read_shape(struct reader *reader, struct line *line, enum hs_shape_kind kind)
{
    HS_TRY(finish_shape(reader));
    if (line->number != (int64_t)reader->defined + 1 || line->number > MOST_SHAPES)
        return malformed(reader, "numbers its shape out of turn");
    struct hs_shape *shape = shape_numbered(reader, ++reader->defined);
    if (!shape)
        return hs_error_no_memory();
    shape->kind = kind;
    shape->name = line->name;
    shape->size = take_attribute(line, "size", INT32_MAX);
    shape->is_signed = take_attribute(line, "signed", 1);
    shape->is_union = take_attribute(line, "union", 1);
    shape->is_polymorphic = take_attribute(line, "polymorphic", 1);
    shape->element = shape_numbered(reader, take_attribute(line, "element", MOST_SHAPES));
    shape->length = take_attribute(line, "length", INT32_MAX);
    shape->data_offset = take_attribute(line, "data", INT32_MAX);
    shape->state_offset = take_attribute(line, "state", INT32_MAX);
    shape->capacity_offset = take_attribute(line, "capacity", INT32_MAX);
    shape->state_size = take_attribute(line, "width", sizeof(uint64_t));
    if (hs_shape_is_named(shape))
        hs_layout_add_name(reader->layout, shape->name, shape);
    return NULL;
}

static struct hs_error *read_field(struct reader *reader, struct line *line)
{
    struct hs_field field = {.name = line->name, .offset = (uint32_t)line->number};
    field.shape = shape_numbered(reader, take_attribute(line, "shape", MOST_SHAPES));
    field.bit_offset = (uint8_t)take_attribute(line, "bit", CHAR_BIT - 1);
    field.bit_size = (uint8_t)take_attribute(line, "bits", MOST_FIELD_BITS);
    field.is_base = take_attribute(line, "base", 1);
    field.in_union = take_attribute(line, "union", 1);
    if (!reader->defined || !field.shape || line->number < 0 || line->number > INT32_MAX)
        return malformed(reader, "has a field without a struct, a shape or an offset");
    return hs_vec_push(&reader->fields, field) ? NULL : hs_error_no_memory();
}

static struct hs_error *read_alias(struct reader *reader, const struct line *line)
{
    if (line->number < 1 || line->number > MOST_SHAPES)
        return malformed(reader, "names no shape");
    const struct hs_shape *shape = shape_numbered(reader, (size_t)line->number);
    if (!shape)
        return hs_error_no_memory();
    hs_layout_add_name(reader->layout, line->name, shape);
    return NULL;
}

static struct hs_error *read_record(struct reader *reader, struct line *line)
{
    if (strcmp(line->keyword, "field") == 0)
        return read_field(reader, line);
    if (strcmp(line->keyword, "alias") == 0)
        return read_alias(reader, line);
    if (strcmp(line->keyword, "constant") == 0) {
        hs_layout_add_constant(reader->layout, line->name, line->number);
        return NULL;
    }
    for (unsigned kind = 0; hs_shape_kind_name(kind); kind++)
        if (strcmp(line->keyword, hs_shape_kind_name(kind)) == 0)
            return read_shape(reader, line, kind);
    return malformed(reader, "starts with an unknown word");
}

static struct hs_error *read_heading(struct reader *reader, const char *key, const char **value)
{
    const char *line = take_line(reader);
    size_t length = strlen(key);
    if (!line || !hs_starts_with(line, key) || line[length] != ' ' || strlen(line) > MOST_IDENTITY_LENGTH)
        return hs_error_new(HS_ERROR_CORRUPT, "line %zu of the layout should start with \"%s\"",
                            reader->line_number, key);
    *value = line + length + 1;
    return NULL;
}

static struct hs_error *read_identity(struct reader *reader)
{
    struct hs_layout_identity *identity = &reader->layout->identity;
    const char *format = "";
    int64_t number;
    HS_TRY(read_heading(reader, HS_LAYOUT_MAGIC, &format));
    if (!take_number(&format, &number) || *format || number != HS_LAYOUT_FORMAT)
        return hs_error_remedy(
            hs_error_new(HS_ERROR_UNSUPPORTED, "the layout is in a format that this heapscope does not know"),
            "Upgrade heapscope.");
    HS_TRY(read_heading(reader, "package", &identity->package));
    HS_TRY(read_heading(reader, "version", &identity->version));
    HS_TRY(read_heading(reader, "abi", &identity->abi));
    return read_heading(reader, "machine", &identity->machine);
}

static struct hs_error *read_lines(struct reader *reader)
{
    HS_TRY(read_identity(reader));
    for (char *text; (text = take_line(reader));) {
        if (strcmp(text, "end") == 0) {
            if (*reader->next || reader->defined != reader->layout->shapes.count)
                return malformed(reader, "ends it too early");
            HS_TRY(finish_shape(reader));
            return hs_layout_validate(reader->layout);
        }
        struct line line;
        if (!split_line(text, &line))
            return malformed(reader, "lacks a number");
        HS_TRY(read_record(reader, &line));
        if (*line.attributes)
            return malformed(reader, "has an attribute that is unknown, out of order or out of range");
    }
    return malformed(reader, "is cut short");
}

/* Names from a layout reach reports, so only printable ASCII is let in. */
static bool is_plain_text(const char *text, size_t size)
{
    bool is_plain = true;
    for (size_t i = 0; i < size; i++)
        is_plain &= (text[i] >= ' ' && text[i] <= '~') || text[i] == '\n';
    return is_plain;
}

static struct hs_error *unpack(struct reader *reader, const void *bytes, size_t size)
{
    unsigned long long length = ZSTD_getFrameContentSize(bytes, size);
    bool is_packed = length != ZSTD_CONTENTSIZE_ERROR;
    if (!is_packed)
        length = size;
    if (!length || length > HS_LAYOUT_MOST_BYTES)
        return hs_error_new(HS_ERROR_CORRUPT, "the layout is empty, too large, or does not give its size");
    reader->next = hs_arena_alloc(&reader->layout->arena, length + 1, 1);
    if (!reader->next)
        return hs_error_no_memory();
    if (!is_packed)
        memcpy(reader->next, bytes, size);
    else if (ZSTD_decompress(reader->next, length, bytes, size) != length)
        return hs_error_new(HS_ERROR_CORRUPT, "the layout cannot be decompressed");
    return is_plain_text(reader->next, length) ? NULL
                                               : hs_error_new(HS_ERROR_CORRUPT, "the layout is not text");
}

struct hs_error *hs_layout_read(const void *bytes, size_t size, const char *origin, struct hs_layout **layout)
{
    uint64_t failures = hs_alloc_failures();
    struct reader reader = {.layout = hs_layout_create()};
    *layout = NULL;
    if (!reader.layout)
        return hs_error_no_memory();
    reader.layout->identity.origin = origin;
    struct hs_error *error = unpack(&reader, bytes, size);
    if (!error)
        error = read_lines(&reader);
    hs_vec_deinit(&reader.fields);
    if (hs_alloc_failures() != failures) {
        hs_error_destroy(error);
        error = hs_error_no_memory();
    }
    if (error)
        hs_layout_destroy(reader.layout);
    else
        *layout = reader.layout;
    return error;
}
