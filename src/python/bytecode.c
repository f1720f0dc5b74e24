#include "python/bytecode.h"

#include <inttypes.h>

#include "python/code.h"
#include "python/values.h"

/* Code is searched again for each holder, so it is bounded, far above the size of any ordinary function. */
#define MOST_SEARCHED_BYTES (256 * HS_KIB)

enum {
    OPCODES = UINT8_MAX + 1,
    BYTE_BITS = 8,
    PAIR_BITS = 4, /* of each variable's index, in an instruction that names two */
    MOST_ACTIONS = 2,
};

enum action {
    ACTION_NONE,
    ACTION_LOAD,
    ACTION_STORE,
    ACTION_ATTRIBUTE, /* loads a name from what was just loaded */
    ACTION_STORE_ITEM,
    ACTION_CONSTANT,
    ACTION_COMBINE, /* makes one value of two */
    ACTION_CALL,
    ACTION_BUILD,
    ACTION_EXTEND, /* gives the next instruction's argument its higher bits */
};

/* What an argument is an index into. */
enum operand {
    OPERAND_NAME,
    OPERAND_ATTRIBUTE,
    OPERAND_VARIABLE,
    OPERAND_CELL, /* as a variable from 3.11; before, it skips the plain locals */
};

struct opcode {
    enum action actions[MOST_ACTIONS];
    enum operand operand;
    uint8_t flag_bits; /* the argument's low bits that are no part of the index */
    uint8_t caches;    /* the code units that follow it, and are no instructions */
};

struct hs_py_opcodes {
    struct opcode by_number[OPCODES];
};

static const struct {
    const char *name;
    struct opcode opcode;
} meanings[] = {
    {"LOAD_FAST", {{ACTION_LOAD}, .operand = OPERAND_VARIABLE}},
    {"LOAD_FAST_CHECK", {{ACTION_LOAD}, .operand = OPERAND_VARIABLE}},
    {"LOAD_FAST_BORROW", {{ACTION_LOAD}, .operand = OPERAND_VARIABLE}},
    {"STORE_FAST", {{ACTION_STORE}, .operand = OPERAND_VARIABLE}},
    {"LOAD_FAST_LOAD_FAST", {{ACTION_LOAD, ACTION_LOAD}, .operand = OPERAND_VARIABLE}},
    {"LOAD_FAST_BORROW_LOAD_FAST_BORROW", {{ACTION_LOAD, ACTION_LOAD}, .operand = OPERAND_VARIABLE}},
    {"STORE_FAST_LOAD_FAST", {{ACTION_STORE, ACTION_LOAD}, .operand = OPERAND_VARIABLE}},
    {"STORE_FAST_STORE_FAST", {{ACTION_STORE, ACTION_STORE}, .operand = OPERAND_VARIABLE}},
    {"LOAD_DEREF", {{ACTION_LOAD}, .operand = OPERAND_CELL}},
    {"STORE_DEREF", {{ACTION_STORE}, .operand = OPERAND_CELL}},
    {"LOAD_NAME", {.actions = {ACTION_LOAD}}},
    {"LOAD_GLOBAL", {.actions = {ACTION_LOAD}}},
    {"STORE_NAME", {.actions = {ACTION_STORE}}},
    {"STORE_GLOBAL", {.actions = {ACTION_STORE}}},
    {"STORE_ATTR", {{ACTION_STORE}, .operand = OPERAND_ATTRIBUTE}},
    {"LOAD_ATTR", {{ACTION_ATTRIBUTE}, .operand = OPERAND_ATTRIBUTE}},
    {"LOAD_METHOD", {{ACTION_ATTRIBUTE}, .operand = OPERAND_ATTRIBUTE}},
    {"STORE_SUBSCR", {.actions = {ACTION_STORE_ITEM}}},
    {"LOAD_CONST", {.actions = {ACTION_CONSTANT}}},
    {"LOAD_SMALL_INT", {.actions = {ACTION_CONSTANT}}},
    {"LOAD_COMMON_CONSTANT", {.actions = {ACTION_CONSTANT}}},
    {"BINARY_OP", {.actions = {ACTION_COMBINE}}},
    {"BINARY_SUBSCR", {.actions = {ACTION_COMBINE}}},
    {"BINARY_ADD", {.actions = {ACTION_COMBINE}}},
    {"BINARY_MODULO", {.actions = {ACTION_COMBINE}}},
    {"INPLACE_ADD", {.actions = {ACTION_COMBINE}}},
    {"CALL", {.actions = {ACTION_CALL}}},
    {"CALL_FUNCTION", {.actions = {ACTION_CALL}}},
    {"CALL_METHOD", {.actions = {ACTION_CALL}}},
    {"BUILD_TUPLE", {.actions = {ACTION_BUILD}}},
    {"BUILD_LIST", {.actions = {ACTION_BUILD}}},
    {"BUILD_STRING", {.actions = {ACTION_BUILD}}},
    {"EXTENDED_ARG", {.actions = {ACTION_EXTEND}}},
};

static const char *const growing_methods[] = {"append", "appendleft", "extend", "extendleft", "insert", "add",
                                              "update", "setdefault", "put",    "put_nowait", "push"};

/* A constant such as "LOAD_FAST". -1 if this release has no such instruction, or only its compiler has. */
static int64_t real_opcode(const struct hs_python *python, const char *name)
{
    int64_t value = 0;
    return hs_layout_constant(python->runtime->layout, name, &value) && value >= 0 && value < OPCODES ? value
                                                                                                      : -1;
}

static int64_t table_entry(const struct hs_python *python, const char *table, int64_t index,
                           int64_t otherwise)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    hs_text_printf(&name, "%s[%" PRId64 "]", table, index);
    int64_t value = 0;
    return hs_layout_constant(python->runtime->layout, hs_text_string(&name), &value) ? value : otherwise;
}

static struct opcode describe(const struct hs_python *python, int64_t number)
{
    /* As code warms up, its instructions are replaced by specialised ones. */
    int64_t plain = table_entry(python, "_PyOpcode_Deopt", number, number);
    struct opcode opcode = {0};
    for (size_t row = 0; row < HS_COUNT(meanings); row++)
        if (real_opcode(python, meanings[row].name) == plain)
            opcode = meanings[row].opcode;
    opcode.caches = (uint8_t)table_entry(python, "_PyOpcode_Caches", plain, 0);
    /* These two have a flag bit in the releases where they also do another instruction's work. */
    if (plain == real_opcode(python, "LOAD_GLOBAL"))
        opcode.flag_bits = real_opcode(python, "PUSH_NULL") >= 0;
    if (plain == real_opcode(python, "LOAD_ATTR"))
        opcode.flag_bits = real_opcode(python, "LOAD_METHOD") < 0;
    return opcode;
}

static const struct hs_py_opcodes *read_opcodes(struct hs_python *python)
{
    if (python->cache->opcodes)
        return python->cache->opcodes;
    python->cache->opcodes = hs_arena_alloc(&python->cache->arena, 1, sizeof(*python->cache->opcodes));
    for (int64_t number = 0; python->cache->opcodes && number < OPCODES; number++)
        python->cache->opcodes->by_number[number] = describe(python, number);
    return python->cache->opcodes;
}

/* Offsets are of instructions, plus one so that 0 is none. */
struct search {
    struct hs_python *python;
    hs_addr code;
    const char *name;
    bool is_attribute;
    uint64_t loaded; /* the load of `name` in the statement so far */
    int64_t depth;   /* of the stack, down to that value or what was taken from it */
    uint64_t grown, stored, mentioned;
};

static hs_addr operand_name(const struct search *search, const struct opcode *opcode, uint64_t index)
{
    struct hs_python *python = search->python;
    const struct hs_py_fields *at = python->at;
    if (opcode->operand == OPERAND_NAME || opcode->operand == OPERAND_ATTRIBUTE)
        return hs_py_sequence_item(python, hs_py_get(python, search->code, at->code_names),
                                   index >> opcode->flag_bits);
    if (opcode->operand == OPERAND_CELL && at->code_cells.is_present)
        index += hs_py_sequence_length(python, hs_py_get(python, search->code, at->code_locals));
    return hs_py_variable_name(python, search->code, index);
}

static bool is_growing(struct hs_python *python, hs_addr method)
{
    for (size_t row = 0; row < HS_COUNT(growing_methods); row++)
        if (hs_py_str_equals(python, method, growing_methods[row]))
            return true;
    return false;
}

/* Whether `name` was loaded on this line, as in `name[key].append(x)` and `name[key] = x`. */
static bool follows_load(const struct search *search, uint64_t offset)
{
    return search->loaded && hs_py_line_at(search->python, search->code, search->loaded - 1) ==
                                 hs_py_line_at(search->python, search->code, offset);
}

/* The change in the stack's depth. A callable counts as one value, whatever is pushed beside it. */
static int64_t stack_effect(enum action action, int64_t argument)
{
    switch (action) {
    case ACTION_LOAD:
    case ACTION_CONSTANT:
        return 1;
    case ACTION_COMBINE:
        return -1;
    case ACTION_CALL:
        return -argument;
    case ACTION_BUILD:
        return 1 - argument;
    default:
        return 0;
    }
}

static void observe(struct search *search, const struct opcode *opcode, enum action action, uint64_t argument,
                    uint64_t offset)
{
    bool has_name = action == ACTION_LOAD || action == ACTION_STORE || action == ACTION_ATTRIBUTE;
    hs_addr name = has_name ? operand_name(search, opcode, argument) : 0;
    search->depth += stack_effect(action, (uint32_t)argument);
    if (search->depth < 1)
        search->loaded = 0;
    if (action == ACTION_STORE_ITEM || (action == ACTION_ATTRIBUTE && is_growing(search->python, name))) {
        /* The key lies above the container; in `name[key] += x` it has been combined with it. */
        if (search->depth <= (action == ACTION_STORE_ITEM ? 2 : 1) && follows_load(search, offset))
            search->grown = search->loaded;
    } else if ((!search->is_attribute || opcode->operand == OPERAND_ATTRIBUTE) &&
               hs_py_str_equals(search->python, name, search->name)) {
        search->mentioned = offset + 1;
        *(action == ACTION_STORE ? &search->stored : &search->loaded) = offset + 1;
        search->depth = action != ACTION_STORE;
    }
}

int hs_py_line_changing(struct hs_python *python, hs_addr code, const char *name, bool *changes)
{
    const struct hs_py_opcodes *opcodes = read_opcodes(python);
    bool is_attribute = *name == '.';
    struct search search = {
        .python = python, .code = code, .name = name + is_attribute, .is_attribute = is_attribute};
    struct hs_range range = hs_py_instructions(python, code);
    range.end = HS_MIN(range.end, range.start + MOST_SEARCHED_BYTES);
    uint8_t unit[2];
    uint64_t argument = 0;
    for (hs_addr next = range.start;
         opcodes && next < range.end && hs_read(python->cursor.memory, next, unit, sizeof(unit));) {
        const struct opcode *opcode = &opcodes->by_number[unit[0]];
        uint64_t offset = next - range.start;
        next += sizeof(unit) * (1U + opcode->caches);
        argument = argument << BYTE_BITS | unit[1];
        if (opcode->actions[0] == ACTION_EXTEND)
            continue;
        if (opcode->actions[1]) {
            observe(&search, opcode, opcode->actions[0], argument >> PAIR_BITS, offset);
            observe(&search, opcode, opcode->actions[1], argument % (1U << PAIR_BITS), offset);
        } else if (opcode->actions[0]) {
            observe(&search, opcode, opcode->actions[0], argument, offset);
        }
        argument = 0;
    }
    /* `losses = []` at the end of an epoch is not the line that fills it. */
    uint64_t found = search.grown ? search.grown : search.stored;
    *changes = found;
    found = found ? found : search.mentioned;
    return found ? hs_py_line_at(python, code, found - 1) : 0;
}
