#include "python/values.h"

#include <inttypes.h>
#include <stdio.h>

#include "allocator/allocator.h"
#include "target/modules.h"

enum {
    MOST_GUESSED_REFERENCES = 1 << 21,
    LONGEST_KEY = 60,
    MOST_KEY_ITEMS = 4,
    MOST_INT_DIGITS = 3,
    TAG_SIGN_MASK = 3,
    TAG_NEGATIVE = 2,
};

struct hs_py_characters hs_py_characters(struct hs_python *python, hs_addr str)
{
    const struct hs_py_fields *at = python->at;
    struct hs_py_characters characters = {
        .length = hs_py_get(python, str, at->str_length),
        .width = (uint64_t)hs_py_number(python, str, at->str_width),
        .is_inline = hs_py_number(python, str, at->str_is_compact),
        .is_ascii = hs_py_number(python, str, at->str_is_ascii),
    };
    characters.data = !characters.is_inline
                          ? hs_py_get(python, str, at->str_data)
                          : str + (characters.is_ascii ? at->size.ascii : at->size.compact_str);
    return characters;
}

bool hs_python_is_str(struct hs_python *python, hs_addr object)
{
    return hs_py_is(python, object, HS_PY_BODY_STR);
}

bool hs_py_str_equals(struct hs_python *python, hs_addr str, const char *text)
{
    char copy[HS_PY_LONGEST_NAME];
    size_t length = strlen(text);
    if (length > sizeof(copy) || !hs_python_is_str(python, str))
        return false;
    struct hs_py_characters characters = hs_py_characters(python, str);
    return characters.length == length && characters.width == 1 &&
           hs_read(python->cursor.memory, characters.data, copy, length) && memcmp(copy, text, length) == 0;
}

/* Appends at once the first characters that need no escape, and gives their number. */
static uint64_t append_plain_start(struct hs_python *python, struct hs_py_characters characters, size_t most,
                                   struct hs_text *text)
{
    const uint8_t *bytes =
        characters.width == 1 ? hs_memory_at(python->cursor.memory, characters.data) : NULL;
    uint64_t end = HS_MIN(HS_MIN(characters.length, most), HS_GRANULE - characters.data % HS_GRANULE);
    uint64_t count = 0;
    while (bytes && count < end && bytes[count] >= ' ' && bytes[count] <= '~' && bytes[count] != '\'' &&
           bytes[count] != '\\')
        count++;
    hs_text_append_bytes(text, bytes, count);
    return count;
}

static void append_characters(struct hs_python *python, hs_addr str, size_t most, bool is_quoted,
                              struct hs_text *text)
{
    struct hs_py_characters characters = hs_py_characters(python, str);
    uint64_t index = append_plain_start(python, characters, most, text);
    for (; index < HS_MIN(characters.length, most) && characters.width <= sizeof(uint32_t); index++) {
        uint32_t code_point = 0;
        if (!hs_read(python->cursor.memory, characters.data + index * characters.width, &code_point,
                     characters.width))
            break;
        if (is_quoted && (code_point == '\'' || code_point == '\\'))
            hs_text_append(text, "\\");
        hs_text_append_character(text, code_point);
    }
    if (index < characters.length)
        hs_text_append(text, "...");
}

bool hs_python_append_str(struct hs_python *python, hs_addr object, size_t most, struct hs_text *text)
{
    if (!hs_python_is_str(python, object))
        return false;
    append_characters(python, object, most, false, text);
    return true;
}

int64_t hs_py_signed_digits(struct hs_python *python, hs_addr integer)
{
    const struct hs_py_fields *at = python->at;
    if (!at->int_tag.is_present)
        return HS_MAX((int64_t)hs_py_get(python, integer, at->object_length), -INT64_MAX);
    uint64_t tag = hs_py_get(python, integer, at->int_tag);
    int64_t digits = (int64_t)((tag >> at->constant.int_tag_bits) & INT64_MAX);
    return (tag & TAG_SIGN_MASK) == TAG_NEGATIVE ? -digits : digits;
}

bool hs_py_int_value(struct hs_python *python, hs_addr integer, int64_t *value)
{
    const struct hs_py_fields *at = python->at;
    if (!hs_py_is(python, integer, HS_PY_BODY_INT))
        return false;
    int64_t signed_digits = hs_py_signed_digits(python, integer);
    struct hs_accessor digit =
        hs_accessor_at(at->int_digits.offset, (uint32_t)HS_MIN(at->size.digit, HS_PY_WORD));
    int64_t magnitude = 0;
    for (int64_t index = llabs(signed_digits); index-- > 0;) {
        int64_t next = hs_py_number(python, integer + (uint64_t)index * at->size.digit, digit);
        if (index >= MOST_INT_DIGITS || next < 0 || magnitude > INT64_MAX >> at->constant.digit_bits)
            return false;
        magnitude = magnitude << at->constant.digit_bits | next;
    }
    *value = signed_digits < 0 ? -magnitude : magnitude;
    return true;
}

uint64_t hs_py_sequence_length(struct hs_python *python, hs_addr sequence)
{
    if (!hs_py_is(python, sequence, HS_PY_BODY_TUPLE) && !hs_py_is(python, sequence, HS_PY_BODY_LIST))
        return 0;
    uint64_t length = hs_py_get(python, sequence, python->at->object_length);
    return length < HS_PY_LONGEST ? length : 0;
}

hs_addr hs_py_sequence_item(struct hs_python *python, hs_addr sequence, uint64_t index)
{
    if (index >= hs_py_sequence_length(python, sequence))
        return 0;
    hs_addr items = hs_py_is(python, sequence, HS_PY_BODY_LIST)
                        ? hs_py_get(python, sequence, python->at->list_items)
                        : sequence + python->at->tuple_items.offset;
    return hs_py_word(python, hs_py_item_address(items, index));
}

/* The fewest digits that read back as the same number, as repr() gives. */
static void append_float(uint64_t bits, struct hs_text *text)
{
    enum {
        FEWEST_DIGITS = 15,
        MOST_DIGITS = 17,
        CAPACITY = 32
    };
    double value = 0;
    memcpy(&value, &bits, sizeof(value));
    char digits[CAPACITY];
    for (int precision = FEWEST_DIGITS; precision <= MOST_DIGITS; precision++)
        if (snprintf(digits, sizeof(digits), "%.*g", precision, value) < 0 || strtod(digits, NULL) == value)
            break;
    hs_text_printf(text, "%s%s", digits, strpbrk(digits, ".en") ? "" : ".0");
}

static void append_bytes(struct hs_python *python, hs_addr object, struct hs_text *text)
{
    uint64_t length = hs_py_get(python, object, python->at->object_length);
    hs_text_append(text, "b'");
    for (uint64_t index = 0; index < HS_MIN(length, LONGEST_KEY); index++) {
        uint8_t byte = 0;
        if (!hs_read(python->cursor.memory, object + python->at->bytes_data.offset + index, &byte, 1))
            break;
        if (byte >= ' ' && byte <= '~' && byte != '\'' && byte != '\\')
            hs_text_append_bytes(text, &byte, 1);
        else
            hs_text_printf(text, "\\x%02x", byte);
    }
    hs_text_append(text, length > LONGEST_KEY ? "...'" : "'");
}

static void append_atom(struct hs_python *python, hs_addr object, struct hs_text *text)
{
    const struct hs_py_type *info = hs_py_type_of(python, object);
    enum hs_py_body body = info ? info->body : HS_PY_BODY_PLAIN;
    int64_t integer = 0;
    if (object == python->runtime->none) {
        hs_text_append(text, "None");
    } else if (body == HS_PY_BODY_STR) {
        hs_text_append(text, "'");
        append_characters(python, object, LONGEST_KEY, true, text);
        hs_text_append(text, "'");
    } else if (info && hs_py_int_value(python, object, &integer)) {
        if (info->is_written_in_c && strcmp(info->name, "bool") == 0)
            hs_text_append(text, integer ? "True" : "False");
        else
            hs_text_printf(text, "%" PRId64, integer);
    } else if (body == HS_PY_BODY_FLOAT) {
        append_float(hs_py_get(python, object, python->at->float_value), text);
    } else if (body == HS_PY_BODY_BYTES) {
        append_bytes(python, object, text);
    } else if (body == HS_PY_BODY_CONTEXT_VARIABLE) {
        hs_python_append_str(python, hs_py_get(python, object, python->at->variable_name), LONGEST_KEY, text);
    } else if (body == HS_PY_BODY_CLASS && hs_py_type_at(python, object)) {
        hs_text_append(text, hs_py_type_at(python, object)->name);
    } else {
        hs_text_printf(text, "<%s>", info ? info->name : "unreadable");
    }
}

void hs_python_append_key(struct hs_python *python, hs_addr object, struct hs_text *text)
{
    if (!hs_py_is(python, object, HS_PY_BODY_TUPLE)) {
        append_atom(python, object, text);
        return;
    }
    uint64_t length = hs_py_sequence_length(python, object);
    hs_text_append(text, "(");
    for (uint64_t index = 0; index < HS_MIN(length, MOST_KEY_ITEMS); index++) {
        hs_text_append(text, index ? ", " : "");
        append_atom(python, hs_py_sequence_item(python, object, index), text);
    }
    if (length > MOST_KEY_ITEMS)
        hs_text_append(text, ", ...");
    hs_text_append(text, length == 1 ? ",)" : ")");
}

static int64_t queue_length(struct hs_python *python, hs_addr queue)
{
    const struct hs_py_fields *at = python->at;
    if (at->queue_length.is_present)
        return (int64_t)hs_py_get(python, queue, at->queue_length);
    return (int64_t)(hs_py_sequence_length(python, hs_py_get(python, queue, at->queue_list)) -
                     hs_py_get(python, queue, at->queue_list_position));
}

static int64_t unless_absurd(int64_t length)
{
    return (uint64_t)length < HS_PY_LONGEST ? length : HS_UNKNOWN;
}

int64_t hs_python_length(struct hs_python *python, hs_addr object)
{
    const struct hs_py_fields *at = python->at;
    if (hs_py_is(python, object, HS_PY_BODY_CACHE))
        object = hs_py_get(python, object, at->cache_dict);
    const struct hs_py_type *info = hs_py_type_of(python, object);
    switch (info ? info->body : HS_PY_BODY_PLAIN) {
    case HS_PY_BODY_TUPLE:
    case HS_PY_BODY_LIST:
    case HS_PY_BODY_DEQUE:
        return unless_absurd(hs_py_number(python, object, at->object_length));
    case HS_PY_BODY_DICT:
        return unless_absurd(hs_py_number(python, object, at->dict_length));
    case HS_PY_BODY_SET:
        return unless_absurd(hs_py_number(python, object, at->set_length));
    case HS_PY_BODY_QUEUE:
        return unless_absurd(queue_length(python, object));
    default:
        return HS_UNKNOWN;
    }
}

int64_t hs_python_capacity(struct hs_python *python, hs_addr object)
{
    /* A deque and an lru_cache both store -1 for no limit. */
    if (hs_py_is(python, object, HS_PY_BODY_DEQUE))
        return unless_absurd(hs_py_number(python, object, python->at->deque_capacity));
    if (hs_py_is(python, object, HS_PY_BODY_CACHE))
        return unless_absurd(hs_py_number(python, object, python->at->cache_capacity));
    return HS_UNKNOWN;
}

/* In the free-threaded build, an instance of a Python class is always tracked. */
static bool is_plausible_without_gil(struct hs_python *python, hs_addr object, const struct hs_py_type *info,
                                     uint32_t references)
{
    const struct hs_py_fields *at = python->at;
    uint8_t scratch[HS_PY_FREE_THREADED_OBJECT_SIZE];
    const uint8_t *header = hs_py_peek_header(python, object, scratch);
    if (!header || !hs_py_has_plausible_owner(at, header))
        return false;
    /* A std::string in malloc's heap, followed by a stale word, reads as a header too. */
    if (!hs_is_in_mimalloc_segment(python->cursor.memory, object) && !hs_module_at(python->target, object))
        return false;
    bool is_tracked = hs_py_gc_bits(at, header) & at->constant.is_tracked;
    if (!(info->flags & at->constant.has_gc))
        return !is_tracked;
    return is_tracked || info->is_written_in_c || references == HS_UNCOUNTED;
}

bool hs_py_is_plausible(struct hs_python *python, hs_addr object, const struct hs_py_type *info,
                        uint32_t references)
{
    const struct hs_py_fields *at = python->at;
    if (info->body == HS_PY_BODY_CLASS)
        return hs_py_type_at(python, object);
    if (references == HS_UNCOUNTED && (info->is_leaf || hs_module_at(python->target, object)))
        return true;
    /* A program that is not position-independent has its heap at addresses that could pass for counts. */
    if (references > MOST_GUESSED_REFERENCES && !(at->is_free_threaded && references == HS_UNCOUNTED))
        return false;
    /* Every allocator aligns to two words, and so do the headers before an object. */
    if (object % (2 * HS_PY_WORD) && !hs_module_at(python->target, object))
        return false;
    if (at->is_free_threaded)
        return is_plausible_without_gil(python, object, info, references);
    /* A tuple's length followed by a class as its first item looks like an object's header. */
    if (!(info->flags & at->constant.has_gc))
        return !hs_py_is(python, object - at->size.object, HS_PY_BODY_TUPLE);
    hs_addr head = object - at->size.gc_head;
    struct hs_cursor cursor = {.memory = python->cursor.memory};
    hs_addr next = hs_get(&cursor, head, at->gc_next);
    /* An instance of a Python class is always tracked. */
    if (!next)
        return !cursor.has_fault && info->is_written_in_c;
    return hs_align_down(hs_get(&cursor, hs_align_down(next, HS_PY_WORD), at->gc_previous), HS_PY_WORD) ==
           head;
}

bool hs_python_is_object(struct hs_python *python, hs_addr address)
{
    uint32_t references = 0;
    const struct hs_py_type *info = hs_py_inspect(python, address, &references);
    return info && ((python->graph && hs_graph_find(python->graph, address) != HS_NO_NODE) ||
                    hs_py_is_plausible(python, address, info, references));
}

uint32_t hs_python_references(struct hs_python *python, hs_addr object)
{
    uint32_t references = 0;
    return hs_py_inspect(python, object, &references) ? references : HS_UNCOUNTED;
}

const char *hs_python_type_name(struct hs_python *python, hs_addr object)
{
    const struct hs_py_type *info = hs_py_type_of(python, object);
    return info ? info->name : "";
}
