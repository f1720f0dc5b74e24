/* Recognises CPython in a target, and takes the first layout that agrees with it. */
#include <ctype.h>
#include <stdio.h>

#include "layout/find/package.h"
#include "layout/store.h"
#include "python/interpreter.h"
#include "python/known.h"
#include "python/walk.h"
#include "target/modules.h"

#define MOST_SEARCHED_DATA (64 * HS_MIB)
enum {
    OLDEST_MINOR = 9
};

/* A cursor that was given out, with what it owns. A clone uses only its cache. */
struct handle {
    struct hs_python python;
    struct hs_py_cache cache;
    struct hs_py_type_table types;
    struct hs_py_runtime runtime;
    struct hs_layout *layout;
    struct hs_py_walk walk;
};

/* Looks for a function, since a program that embeds Python has its own copies of the data symbols. */
static const struct hs_module *find_interpreter_module(struct hs_target *target)
{
    const struct hs_module *module = NULL;
    return hs_target_symbol(target, "Py_GetVersion", &module) && hs_target_symbol(target, "PyType_Type", NULL)
               ? module
               : NULL;
}

static bool read_version_number(struct hs_target *target, struct hs_py_runtime *runtime)
{
    enum {
        ALPHA = 0xa,
        BETA,
        CANDIDATE,
        LEVEL_SHIFT = 4
    };
    struct {
        uint8_t release, micro, minor, major;
    } number;
    hs_addr symbol = hs_target_symbol(target, "Py_Version", NULL);
    if (!symbol || !hs_read(&target->memory, symbol, &number, sizeof(number)))
        return false;
    static const char *const levels[] = {[ALPHA] = "a", [BETA] = "b", [CANDIDATE] = "rc"};
    size_t level = number.release >> LEVEL_SHIFT;
    if (level >= ALPHA && level <= CANDIDATE)
        return snprintf(runtime->version, sizeof(runtime->version), "%d.%d.%d%s%d", number.major,
                        number.minor, number.micro, levels[level], number.release % (1 << LEVEL_SHIFT)) > 0;
    return snprintf(runtime->version, sizeof(runtime->version), "%d.%d.%d", number.major, number.minor,
                    number.micro) > 0;
}

/* Whether `text` starts as sys.version does: "3.9.18 (". It is cut to the version if so. */
static bool cut_to_version(char *text)
{
    size_t length = strspn(text, "0123456789.abrc+");
    const char *second_dot = text[1] == '.' ? strchr(text + 2, '.') : NULL;
    if (!second_dot || second_dot > text + length || !isdigit((unsigned char)text[2]) ||
        !(hs_starts_with(text + length, " (") || hs_starts_with(text + length, " |")))
        return false;
    text[length] = '\0';
    return true;
}

/* Before 3.11, only the buffer in which Py_GetVersion() formats its result tells the version. */
static bool search_version_text(struct hs_target *target, struct hs_py_runtime *runtime,
                                const struct hs_module *module)
{
    HS_AUTO_VEC hs_ranges ranges = {0};
    hs_module_data_ranges(target, module, &ranges);
    hs_vec_each (range, &ranges) {
        uint64_t size = HS_MIN(range->end - range->start, MOST_SEARCHED_DATA);
        for (hs_addr address = hs_align_up(range->start, HS_PY_WORD); address < range->start + size;
             address += HS_PY_WORD) {
            const uint8_t *first = hs_memory_at(&target->memory, address);
            if (first && (*first == '2' || *first == '3') &&
                hs_read_string(&target->memory, address, runtime->version, sizeof(runtime->version)) &&
                cut_to_version(runtime->version))
                return true;
        }
    }
    return false;
}

static struct hs_error *identify(struct hs_target *target, struct hs_py_runtime *runtime,
                                 const struct hs_module *module)
{
    if (!read_version_number(target, runtime) && !search_version_text(target, runtime, module))
        return hs_error_remedy(
            hs_error_new(HS_ERROR_UNSUPPORTED, "the process has loaded Python, but has not started it"),
            "If it is starting, try again in a moment.");
    if (runtime->version[0] != '3' || strtol(runtime->version + strlen("3."), NULL, 0) < OLDEST_MINOR)
        return hs_error_remedy(hs_error_new(HS_ERROR_UNSUPPORTED,
                                            "the process runs Python %s, which is too old", runtime->version),
                               "Run the job on CPython 3.%d or later.", OLDEST_MINOR);
    runtime->address = hs_target_symbol(target, "_PyRuntime", NULL);
    runtime->type_type = hs_target_symbol(target, "PyType_Type", NULL);
    runtime->none = hs_target_symbol(target, "_Py_NoneStruct", NULL);
    if (!runtime->address)
        return hs_error_remedy(
            hs_error_new(HS_ERROR_UNSUPPORTED, "the process's Python does not export _PyRuntime"),
            "If the program embeds Python, link it with -rdynamic or against libpython.");
    runtime->allocators = hs_allocators_of(target);
    hs_py_find_known_types(target, runtime);
    return NULL;
}

/* Each builtin type knows its instances' size. */
static struct hs_error *check_sizes(struct hs_python *python)
{
    static const struct {
        const char *symbol, *shape;
        const char *items; /* the member at which its fixed part ends, or NULL */
    } types[] = {
        {"PyBaseObject_Type", "PyObject", NULL},
        {"PyType_Type", "PyHeapTypeObject", NULL},
        {"PyList_Type", "PyListObject", NULL},
        {"PyTuple_Type", "PyTupleObject", "ob_item"},
        {"PyDict_Type", "PyDictObject", NULL},
        {"PyODict_Type", "PyODictObject", NULL},
        {"PySet_Type", "PySetObject", NULL},
        {"PyUnicode_Type", "PyUnicodeObject", NULL},
        {"PyModule_Type", "PyModuleObject", NULL},
        {"PyFunction_Type", "PyFunctionObject", NULL},
        {"PyCode_Type", "PyCodeObject", "co_code_adaptive"},
        {"PyByteArray_Type", "PyByteArrayObject", NULL},
    };
    for (size_t row = 0; row < HS_COUNT(types); row++) {
        const struct hs_shape *shape = hs_layout_shape(python->runtime->layout, types[row].shape);
        struct hs_field items;
        uint64_t expected = shape ? shape->size : 0;
        if (shape && types[row].items && hs_shape_field(shape, types[row].items, &items))
            expected = items.offset;
        uint64_t actual = hs_py_get(python, hs_target_symbol(python->target, types[row].symbol, NULL),
                                    python->at->type_basic_size);
        if (actual != expected)
            return hs_error_new(HS_ERROR_UNSUPPORTED,
                                "%s has %llu bytes in the process, and %llu in the layout", types[row].shape,
                                (unsigned long long)actual, (unsigned long long)expected);
    }
    return NULL;
}

static uint64_t debug_offset(struct hs_python *python, const char *name)
{
    return hs_py_get(python, python->runtime->address,
                     hs_accessor_named(python->runtime->layout, "_Py_DebugOffsets", name));
}

/* From 3.13 the runtime starts with a table of some offsets, for tools like this one. */
static struct hs_error *check_debug_offsets(struct hs_python *python)
{
    const struct hs_py_fields *at = python->at;
    const struct {
        const char *name;
        struct hs_accessor field;
    } offsets[] = {
        {"thread_state.current_frame", at->thread_frame},
        {"thread_state.native_thread_id", at->thread_kernel_id},
        {"interpreter_frame.previous", at->frame_previous},
        {"interpreter_frame.executable", at->frame_code},
        {"interpreter_frame.localsplus", at->frame_slots},
        {"interpreter_frame.owner", at->frame_owner},
        {"code_object.qualname", at->code_name},
        {"code_object.localsplusnames", at->code_locals},
    };
    /* The table has grown between patch releases. If its later rows have moved, it cannot be used. */
    if (debug_offset(python, "pyobject.size") != at->size.object ||
        debug_offset(python, "type_object.tp_flags") != at->type_flags.offset)
        return NULL;
    for (size_t row = 0; row < HS_COUNT(offsets); row++)
        if (debug_offset(python, offsets[row].name) != offsets[row].field.offset)
            return hs_error_new(HS_ERROR_UNSUPPORTED, "the process and the layout disagree on %s",
                                offsets[row].name);
    return NULL;
}

static struct hs_error *check_layout(void *context, const struct hs_layout *layout)
{
    struct handle *handle = context;
    struct hs_python *python = &handle->python;
    handle->runtime.layout = layout;
    HS_TRY(hs_py_fields_resolve(layout, &handle->runtime.fields));
    HS_TRY(check_sizes(python));
    return check_debug_offsets(python);
}

static struct hs_error *no_interpreter(const struct hs_target *target)
{
    if (target->missing_bytes > 0)
        return hs_error_new(HS_ERROR_UNSUPPORTED, "no Python interpreter is in what is left");
    const char *command = target->process.command ? target->process.command : "unnamed";
    HS_AUTO_TEXT struct hs_text shown = {0};
    hs_text_append_inert(&shown, command, strlen(command), HS_PY_LONGEST_NAME);
    struct hs_error *error =
        hs_error_new(HS_ERROR_UNSUPPORTED, "the process (%s) is not running CPython", hs_text_string(&shown));
    if (target->source == HS_SOURCE_CORE)
        return hs_error_remedy(error,
                               "Give the core of the Python process itself, not that of its launcher.");
    return hs_error_remedy(error, "`heapscope ps` lists the Python processes that can be inspected.");
}

static struct hs_error *open_python(struct handle *handle, struct hs_target *target,
                                    const struct hs_progress *progress)
{
    const struct hs_module *module = find_interpreter_module(target);
    if (!module)
        return no_interpreter(target);
    HS_TRY(identify(target, &handle->runtime, module));
    /* Only that build splits a count between the object's own thread and the others. */
    bool is_free_threaded = hs_module_symbol(target, module, "_Py_MergeZeroLocalRefcount");
    struct hs_layout_request request = {.package = "cpython",
                                        .version = handle->runtime.version,
                                        .abi = is_free_threaded ? HS_ABI_FREE_THREADED : "",
                                        .module = module,
                                        .check = check_layout,
                                        .context = handle};
    HS_TRY(hs_layout_find(target, &request, progress, &handle->layout));
    HS_TRY(check_layout(handle, handle->layout));
    return hs_py_find_interpreters(&handle->python, &handle->runtime);
}

struct hs_error *hs_python_open(struct hs_target *target, const struct hs_progress *progress,
                                struct hs_python **python)
{
    *python = NULL;
    struct handle *handle = hs_alloc(1, sizeof(*handle));
    if (!handle)
        return hs_error_no_memory();
    handle->python = (struct hs_python){.cursor.memory = &target->memory,
                                        .target = target,
                                        .runtime = &handle->runtime,
                                        .at = &handle->runtime.fields,
                                        .types = &handle->types,
                                        .cache = &handle->cache,
                                        .walk = &handle->walk};
    handle->types.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    struct hs_error *error = open_python(handle, target, progress);
    if (error)
        hs_python_destroy(&handle->python);
    else
        *python = &handle->python;
    return error;
}

struct hs_python *hs_python_clone(const struct hs_python *python)
{
    struct handle *handle = hs_alloc(1, sizeof(*handle));
    if (!handle)
        return NULL;
    handle->python = hs_py_new_cursor(python);
    handle->python.cache = &handle->cache;
    return &handle->python;
}

void hs_python_destroy(struct hs_python *python)
{
    struct handle *handle = (struct handle *)python;
    if (!handle)
        return;
    hs_vec_each (thread, &handle->walk.threads)
        hs_vec_deinit(&thread->frames);
    hs_vec_deinit(&handle->walk.threads);
    hs_vec_deinit(&handle->walk.unqueued);
    hs_map_deinit(&handle->walk.module_dicts);
    hs_map_deinit(&handle->walk.running_frames);
    hs_map_deinit(&handle->walk.closures);
    hs_map_deinit(&handle->walk.string_tables);
    if (python->types == &handle->types)
        hs_py_forget_types(python);
    hs_vec_deinit(&handle->types.extensions);
    hs_arena_deinit(&handle->types.arena);
    hs_map_deinit(&handle->cache.paths);
    hs_arena_deinit(&handle->cache.arena);
    hs_vec_deinit(&handle->runtime.interpreters);
    hs_map_deinit(&handle->runtime.known_by_address);
    hs_layout_destroy(handle->layout);
    hs_free(handle);
}

const char *hs_python_version(const struct hs_python *python)
{
    return python->runtime->version;
}

uint32_t hs_python_header_size(const struct hs_python *python)
{
    return (uint32_t)python->at->size.object;
}

const struct hs_layout *hs_python_layout(const struct hs_python *python)
{
    return python->runtime->layout;
}

void hs_python_extend(struct hs_python *python, struct hs_python_extension extension)
{
    hs_vec_push(&python->types->extensions, extension);
}
