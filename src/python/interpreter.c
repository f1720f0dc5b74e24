#include "python/interpreter.h"

#include "python/dict.h"

#define FARTHEST_MOVE (16 * HS_KIB)
enum {
    MOST_INTERPRETERS = 1024
};

typedef bool invariant(struct hs_python *python, hs_addr owner, hs_addr field);

/* The field of `owner` nearest to `expected` that satisfies the invariant, or 0. */
static hs_addr find_field(struct hs_python *python, hs_addr owner, struct hs_accessor expected,
                          invariant *holds)
{
    hs_addr start = owner + expected.offset;
    for (uint64_t distance = 0; distance <= FARTHEST_MOVE; distance += HS_PY_WORD) {
        if (holds(python, owner, start + distance))
            return start + distance;
        if (distance && distance <= expected.offset && holds(python, owner, start - distance))
            return start - distance;
    }
    return 0;
}

/* The low bits of both links are flags. */
hs_addr hs_py_list_next(struct hs_python *python, hs_addr entry)
{
    return hs_align_down(hs_py_get(python, entry, python->at->gc_next), HS_PY_WORD);
}

bool hs_py_is_list_head(struct hs_python *python, hs_addr head)
{
    /* A collection borrows the backward links of entries, but not that of the head. */
    hs_addr last = hs_align_down(hs_py_get(python, head, python->at->gc_previous), HS_PY_WORD);
    return last && hs_py_list_next(python, last) == head;
}

static bool starts_generations(struct hs_python *python, hs_addr interpreter, hs_addr field)
{
    /* The pause may have caught one list half linked, so the expected offset needs one head fewer. */
    int heads = field == interpreter + python->at->interpreter_generations.offset;
    for (uint64_t generation = 0; generation < HS_PY_GENERATIONS; generation++)
        heads += hs_py_is_list_head(python, field + generation * python->at->size.generation);
    return heads >= HS_PY_GENERATIONS;
}

static bool points_at_thread(struct hs_python *python, hs_addr interpreter, hs_addr field)
{
    hs_addr thread = hs_py_word(python, field);
    return thread && thread != interpreter &&
           hs_py_get(python, thread, python->at->thread_interpreter) == interpreter;
}

static bool points_at_modules(struct hs_python *python, hs_addr interpreter, hs_addr field)
{
    (void)interpreter;
    hs_addr dict = hs_py_word(python, field);
    return hs_py_is(python, hs_py_dict_get(python, dict, "builtins"), HS_PY_BODY_MODULE);
}

/* The free-threaded build has no lists to know the collector's state by, but tells debuggers its offset. */
static uint64_t collector_shift(struct hs_python *python)
{
    const struct hs_layout *layout = python->runtime->layout;
    uint64_t told = hs_py_get(python, python->runtime->address,
                              hs_accessor_named(layout, "_Py_DebugOffsets", "interpreter_state.gc"));
    uint64_t shift = told - hs_accessor_named(layout, "PyInterpreterState", "gc").offset;
    return shift + FARTHEST_MOVE <= 2 * FARTHEST_MOVE && shift % HS_PY_WORD == 0 ? shift : 0;
}

static hs_addr find_generations(struct hs_python *python, hs_addr interpreter)
{
    hs_addr expected = interpreter + python->at->interpreter_generations.offset;
    if (python->at->is_free_threaded)
        return expected + collector_shift(python);
    /* A running target's lists change between two reads, and are never walked. */
    if (python->target->source == HS_SOURCE_LIVE)
        return expected;
    hs_addr found = find_field(python, interpreter, python->at->interpreter_generations, starts_generations);
    /* For a few instructions, a merge leaves two lists open. */
    for (uint64_t generation = 0; !found && generation < HS_PY_GENERATIONS; generation++)
        if (hs_py_is_list_head(python, expected + generation * python->at->size.generation))
            found = expected;
    return found;
}

static bool points_at_interpreter(struct hs_python *python, hs_addr runtime, hs_addr field)
{
    (void)runtime;
    const struct hs_py_fields *at = python->at;
    hs_addr interpreter = hs_py_word(python, field);
    if (!interpreter || interpreter % HS_PY_WORD || !hs_memory_at(python->cursor.memory, interpreter))
        return false;
    /* A running target's newest thread may end between two reads. */
    if (python->target->source == HS_SOURCE_LIVE &&
        points_at_modules(python, interpreter, interpreter + at->interpreter_modules.offset))
        return true;
    return find_field(python, interpreter, at->interpreter_threads, points_at_thread) &&
           (at->is_free_threaded ? find_field(python, interpreter, at->interpreter_modules, points_at_modules)
                                 : find_generations(python, interpreter));
}

static bool add_interpreter(struct hs_python *python, struct hs_py_runtime *runtime, hs_addr address)
{
    const struct hs_py_fields *at = python->at;
    hs_vec_each (known, &runtime->interpreters)
        if (known->address == address)
            return true;
    hs_addr modules = find_field(python, address, at->interpreter_modules, points_at_modules);
    hs_addr threads = find_field(python, address, at->interpreter_threads, points_at_thread);
    struct hs_py_interpreter interpreter = {
        .address = address,
        .modules = modules ? hs_py_word(python, modules) : 0,
        .generations = find_generations(python, address),
        .threads = threads ? hs_py_word(python, threads) : 0,
    };
    return interpreter.generations && hs_vec_push(&runtime->interpreters, interpreter);
}

struct hs_error *hs_py_find_interpreters(struct hs_python *python, struct hs_py_runtime *runtime)
{
    const struct hs_py_fields *at = python->at;
    hs_addr main_field =
        find_field(python, python->runtime->address, at->runtime_main, points_at_interpreter);
    if (!main_field || !add_interpreter(python, runtime, hs_py_word(python, main_field)))
        return hs_error_remedy(
            hs_error_new(HS_ERROR_UNSUPPORTED, "the process has no running Python interpreter"),
            "If it is starting or exiting, try again while it runs.");
    hs_addr next = hs_py_word(python, main_field - at->runtime_main.offset + at->runtime_head.offset);
    for (int count = 0; count < MOST_INTERPRETERS && next && add_interpreter(python, runtime, next); count++)
        next = hs_py_get(python, next, at->interpreter_next);
    return NULL;
}

hs_addr hs_python_global(struct hs_python *python, const char *module, const char *name)
{
    return hs_py_attribute(
        python, hs_py_dict_get(python, python->runtime->interpreters.items[0].modules, module), name);
}

bool hs_python_collector_enabled(const struct hs_python *python)
{
    const struct hs_py_fields *at = python->at;
    hs_addr moved = python->runtime->interpreters.items[0].generations - at->interpreter_generations.offset;
    uint32_t is_enabled = 0;
    return !hs_read_u32(python->cursor.memory, moved + at->interpreter_gc_enabled.offset, &is_enabled) ||
           is_enabled;
}
