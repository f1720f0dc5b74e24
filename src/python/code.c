#include "python/code.h"

#include "python/values.h"

#define LONGEST_CODE (16 * HS_MIB)
enum {
    INSTRUCTION_SIZE = 2
};

uint64_t hs_py_variable_count(struct hs_python *python, hs_addr code)
{
    const struct hs_py_fields *at = python->at;
    return hs_py_sequence_length(python, hs_py_get(python, code, at->code_locals)) +
           hs_py_sequence_length(python, hs_py_get(python, code, at->code_cells)) +
           hs_py_sequence_length(python, hs_py_get(python, code, at->code_free_variables));
}

hs_addr hs_py_variable_name(struct hs_python *python, hs_addr code, uint64_t index)
{
    const struct hs_py_fields *at = python->at;
    const struct hs_accessor groups[] = {at->code_locals, at->code_cells, at->code_free_variables};
    for (size_t group = 0; group < HS_COUNT(groups); group++) {
        hs_addr names = hs_py_get(python, code, groups[group]);
        uint64_t count = hs_py_sequence_length(python, names);
        if (index < count)
            return hs_py_sequence_item(python, names, index);
        index -= count;
    }
    return 0;
}

void hs_py_append_code_name(struct hs_python *python, hs_addr code, struct hs_text *text)
{
    static const char nesting[] = "<locals>.";
    HS_AUTO_TEXT struct hs_text qualified = {0};
    if (!hs_python_append_str(python, hs_py_get(python, code, python->at->code_name), HS_PY_LONGEST_NAME,
                              &qualified))
        hs_text_append(&qualified, "<unknown>");
    const char *name = hs_text_string(&qualified);
    for (const char *found; (found = strstr(name, nesting));)
        name = found + strlen(nesting);
    hs_text_append(text, name);
}

static struct hs_range bytes_of(struct hs_python *python, hs_addr bytes)
{
    if (!hs_py_is(python, bytes, HS_PY_BODY_BYTES))
        return (struct hs_range){0};
    hs_addr start = bytes + python->at->bytes_data.offset;
    return (struct hs_range){
        start, start + HS_MIN(hs_py_get(python, bytes, python->at->object_length), LONGEST_CODE)};
}

struct hs_range hs_py_instructions(struct hs_python *python, hs_addr code)
{
    const struct hs_py_fields *at = python->at;
    if (!at->code_instructions.is_present)
        return bytes_of(python, hs_py_get(python, code, at->code_bytes));
    hs_addr start = code + at->code_instructions.offset;
    uint64_t count = HS_MIN(hs_py_get(python, code, at->object_length), LONGEST_CODE);
    return (struct hs_range){start, start + count * INSTRUCTION_SIZE};
}

struct hs_range hs_py_instructions_copy(struct hs_python *python, hs_addr code, uint64_t index)
{
    const struct hs_py_fields *at = python->at;
    hs_addr copies = hs_py_get(python, code, at->code_copies);
    hs_addr start = index < hs_py_get(python, copies, at->copies_count)
                        ? hs_py_word(python, hs_py_item_address(copies + at->copies_items.offset, index))
                        : 0;
    return (struct hs_range){start, start + hs_range_size(hs_py_instructions(python, code))};
}

/* Takes the first byte of `rest`; 0 at its end. */
static uint8_t take_byte(struct hs_python *python, struct hs_range *rest)
{
    uint8_t byte = 0;
    if (rest->start < rest->end && hs_read(python->cursor.memory, rest->start, &byte, 1))
        rest->start++;
    else
        rest->start = rest->end;
    return byte;
}

/* co_lnotab: pairs of the bytes to skip, and the change of line after them. */
static int64_t line_from_starts(struct hs_python *python, struct hs_range table, int64_t line,
                                uint64_t offset)
{
    for (uint64_t start = 0; table.start < table.end;) {
        start += take_byte(python, &table);
        if (start > offset)
            break;
        line += (int8_t)take_byte(python, &table);
    }
    return line;
}

/* 3.10's co_linetable: pairs of a run's length, and the change of line before it. */
static int64_t line_from_runs(struct hs_python *python, struct hs_range table, int64_t line, uint64_t offset)
{
    for (uint64_t end = 0; table.start < table.end && end <= offset;) {
        end += take_byte(python, &table);
        int8_t change = (int8_t)take_byte(python, &table);
        line += change == INT8_MIN ? 0 : change;
    }
    return line;
}

static int64_t take_signed_varint(struct hs_python *python, struct hs_range *rest)
{
    enum {
        CHUNK_BITS = 6,
        HAS_MORE = 1 << CHUNK_BITS,
        MOST_BITS = 32
    };
    int64_t value = 0;
    uint8_t chunk = HAS_MORE;
    for (int shift = 0; (chunk & HAS_MORE) && shift < MOST_BITS; shift += CHUNK_BITS) {
        chunk = take_byte(python, rest);
        value |= (int64_t)(chunk & (HAS_MORE - 1)) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* The later co_linetable: only an entry's first byte has the top bit, with its form and its run's length. */
static int64_t line_from_locations(struct hs_python *python, struct hs_range table, int64_t line,
                                   uint64_t offset)
{
    enum {
        STARTS_ENTRY = 0x80,
        FORM_SHIFT = 3,
        FORM_MASK = 0xf,
        LENGTH_MASK = 7
    };
    enum {
        SAME_LINE = 10,
        TWO_LINES_ON = 12,
        NO_COLUMNS = 13,
        LONG_FORM = 14
    };
    for (uint64_t end = 0; table.start < table.end && end <= offset;) {
        uint8_t first = take_byte(python, &table);
        if (!(first & STARTS_ENTRY))
            continue;
        int form = first >> FORM_SHIFT & FORM_MASK;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += take_signed_varint(python, &table);
        else if (form >= SAME_LINE && form <= TWO_LINES_ON)
            line += form - SAME_LINE;
        end += (uint64_t)((first & LENGTH_MASK) + 1) * INSTRUCTION_SIZE;
    }
    return line;
}

int hs_py_line_at(struct hs_python *python, hs_addr code, uint64_t offset)
{
    const struct hs_py_fields *at = python->at;
    int64_t line = (int32_t)hs_py_number(python, code, at->code_first_line);
    struct hs_range table = bytes_of(python, hs_py_get(python, code, at->code_line_table));
    if (at->code_line_starts.is_present)
        line = line_from_starts(python, bytes_of(python, hs_py_get(python, code, at->code_line_starts)), line,
                                offset);
    else if (at->code_instructions.is_present)
        line = line_from_locations(python, table, line, offset);
    else
        line = line_from_runs(python, table, line, offset);
    return line > 0 && line <= INT32_MAX ? (int)line : 0;
}
