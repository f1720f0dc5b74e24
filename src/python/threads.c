#include "python/threads.h"

#include "python/code.h"
#include "python/dict.h"
#include "python/frame.h"
#include "python/values.h"
#include "python/walk.h"

enum {
    MOST_THREADS = 1 << 16,
    MOST_HANDLED = 1 << 12,
    MOST_DEPTH = 1 << 22,
};

typedef HS_VEC(hs_addr) addresses;

static const struct {
    const char *member, *spelling;
} references[] = {
    {"dict", "dict"},
    {"context", "context"},
    {"current_exception|curexc_value", "<raised>"},
    {"curexc_traceback", "<raised>.__traceback__"},
    {"exc_state.exc_value", "<exception>"},
    {"exc_state.exc_traceback", "<traceback>"},
    {"async_exc", "async_exc"},
    {"c_profileobj", "profile"},
    {"c_traceobj", "trace"},
    {"async_gen_firstiter", "async_gen_firstiter"},
    {"async_gen_finalizer", "async_gen_finalizer"},
    {"threading_local_key", "threading_local_key"},
    {"threading_local_sentinel", "threading_local_sentinel"},
};

static hs_node frame_node(struct hs_python *python, hs_addr frame)
{
    hs_addr generator = hs_py_frame_generator(python, frame);
    if (generator || hs_py_frames_are_objects(python))
        return hs_py_node(python, generator ? generator : frame);
    return hs_graph_add_node(python->graph, frame, python->walk->frame_type, HS_UNCOUNTED);
}

static hs_addr top_frame(struct hs_python *python, hs_addr thread)
{
    const struct hs_py_fields *at = python->at;
    return at->thread_frame.is_present
               ? hs_py_get(python, thread, at->thread_frame)
               : hs_py_get(python, hs_py_get(python, thread, at->thread_c_frame), at->c_frame_current);
}

/* A greenlet's outermost frame may lead to a C stack that has been put away, so its end is where the code
 * ends. */
static hs_nodes add_frames(struct hs_python *python, hs_addr frame, bool is_greenlets)
{
    const struct hs_py_fields *at = python->at;
    HS_AUTO_VEC addresses stack = {0};
    while (frame && frame < HS_ADDRESS_LIMIT && stack.count < MOST_DEPTH &&
           (!is_greenlets || hs_py_frame_code(python, frame)) &&
           !hs_map_find(&python->walk->running_frames, frame) &&
           hs_map_set(&python->walk->running_frames, frame, 0) && hs_vec_push(&stack, frame))
        frame = hs_py_get(python, frame, at->frame_previous);
    if (!is_greenlets && (frame || python->cursor.has_fault))
        hs_warn(&python->target->warnings,
                "A thread's stack could not be followed to its end. What its outer "
                "calls hold may be shown as held by native code.");
    hs_nodes nodes = {0};
    HS_AUTO_TEXT struct hs_text name = {0};
    while (stack.count) {
        frame = hs_vec_pop(&stack);
        hs_addr code = hs_py_frame_code(python, frame);
        hs_node node = code ? frame_node(python, frame) : HS_NO_NODE;
        if (node == HS_NO_NODE)
            continue;
        hs_text_truncate(&name, 0);
        hs_py_append_code_name(python, code, &name);
        hs_text_append(&name, "()");
        hs_graph_add_root(python->graph, node, HS_ROOT_FRAME, hs_text_string(&name));
        hs_vec_push(&nodes, node);
    }
    return nodes;
}

void hs_py_add_switched_out_frames(struct hs_python *python, hs_addr frame)
{
    struct hs_python own = hs_py_new_cursor(python);
    HS_AUTO_VEC __attribute__((unused)) hs_nodes nodes = add_frames(&own, frame, true);
}

static const char *exception_name(struct hs_python *python, hs_addr thread)
{
    const struct hs_py_fields *at = python->at;
    const struct hs_py_type *info = hs_py_type_of(python, hs_py_get(python, thread, at->thread_raised));
    hs_addr handled = hs_py_get(python, thread, at->thread_handled);
    for (int count = 0; !(info && info->role == HS_ROLE_EXCEPTION); count++) {
        if (!handled || count == MOST_HANDLED)
            return NULL;
        info = hs_py_type_of(python, hs_py_get(python, handled, at->handled_value));
        handled = hs_py_get(python, handled, at->handled_previous);
    }
    return info->name;
}

/* From each thread's identity to its threading.Thread. */
static void index_thread_objects(struct hs_python *python, hs_addr modules, struct hs_map *objects)
{
    hs_addr active = hs_py_attribute(python, hs_py_dict_get(python, modules, "threading"), "_active");
    struct hs_py_table table;
    if (!hs_py_dict_table(python, active, &table))
        return;
    for (uint64_t index = 0; index < HS_MIN(table.count, MOST_THREADS); index++) {
        struct hs_py_entry entry = hs_py_table_entry(python, &table, index);
        int64_t ident = 0;
        if (hs_py_int_value(python, entry.key, &ident) && ident > 0)
            hs_map_set(objects, (uint64_t)ident, entry.value);
    }
}

static struct hs_python_thread identify(struct hs_python *python, hs_addr state, const struct hs_map *objects)
{
    struct hs_python_thread thread = {.id = hs_py_number(python, state, python->at->thread_kernel_id),
                                      .exception = exception_name(python, state)};
    const uint64_t *object =
        hs_map_find(objects, hs_py_get(python, state, python->at->thread_ident) & INT64_MAX);
    HS_AUTO_TEXT struct hs_text name = {0};
    thread.object = object ? *object : 0;
    if (object &&
        hs_python_append_str(python, hs_py_attribute(python, *object, "_name"), HS_PY_LONGEST_NAME, &name))
        thread.name = hs_arena_string(&python->cache->arena, hs_text_string(&name));
    if (object && !thread.id)
        hs_py_int_value(python, hs_py_attribute(python, *object, "_native_id"), &thread.id);
    if (thread.id <= 0)
        thread.id = HS_UNKNOWN;
    return thread;
}

static void add_state(struct hs_python *python, hs_addr state, const struct hs_python_thread *thread)
{
    hs_node node = hs_graph_add_node(python->graph, 0, 0, HS_UNCOUNTED);
    HS_AUTO_TEXT struct hs_text name = {0};
    if (thread->name)
        hs_text_printf(&name, "<thread %s>", thread->name);
    else
        hs_text_printf(&name, "<thread %zu>", python->walk->threads.count + 1);
    hs_graph_add_root(python->graph, node, HS_ROOT_INTERPRETER, hs_text_string(&name));
    for (size_t row = 0; row < HS_COUNT(references); row++) {
        struct hs_accessor field =
            hs_accessor_named(python->runtime->layout, "PyThreadState", references[row].member);
        hs_python_link(python, node, hs_py_get(python, state, field),
                       hs_edge_field(references[row].spelling) | HS_EDGE_GUESSED);
    }
}

static bool is_new_thread(struct hs_python *python, hs_addr interpreter, hs_addr state, struct hs_map *seen)
{
    return state && state < HS_ADDRESS_LIMIT && seen->count < MOST_THREADS && !hs_map_find(seen, state) &&
           hs_py_get(python, state, python->at->thread_interpreter) == interpreter &&
           hs_map_set(seen, state, 0);
}

void hs_py_add_threads(struct hs_python *python, const struct hs_py_interpreter *interpreter,
                       hs_ranges *states)
{
    const struct hs_py_fields *at = python->at;
    HS_CLEANUP(hs_map_deinit) struct hs_map seen = {0};
    HS_CLEANUP(hs_map_deinit) struct hs_map objects = {0};
    HS_AUTO_VEC addresses list = {0};
    /* The list runs from the newest to the oldest, and the search may have entered it anywhere. */
    for (hs_addr state = interpreter->threads; is_new_thread(python, interpreter->address, state, &seen);
         state = hs_py_get(python, state, at->thread_next))
        hs_vec_push(&list, state);
    for (size_t index = 0; index < list.count / 2; index++) {
        hs_addr newer = list.items[index];
        list.items[index] = list.items[list.count - 1 - index];
        list.items[list.count - 1 - index] = newer;
    }
    for (hs_addr state = hs_py_get(python, interpreter->threads, at->thread_previous);
         is_new_thread(python, interpreter->address, state, &seen);
         state = hs_py_get(python, state, at->thread_previous))
        hs_vec_push(&list, state);

    index_thread_objects(python, interpreter->modules, &objects);
    python->walk->frame_type = hs_graph_add_type(python->graph, (struct hs_type){.name = "frame",
                                                                                 .kind = HS_KIND_FRAME,
                                                                                 .role = HS_ROLE_FRAME,
                                                                                 .flags = HS_TYPE_BUILTIN});
    hs_vec_each (state, &list) {
        struct hs_python_thread thread = identify(python, *state, &objects);
        struct hs_python own = hs_py_new_cursor(python);
        thread.frames = add_frames(&own, top_frame(&own, *state), false);
        add_state(python, *state, &thread);
        hs_vec_push(states, (struct hs_range){*state, *state + at->size.thread});
        if (!hs_vec_push(&python->walk->threads, thread))
            hs_vec_deinit(&thread.frames);
    }
}

const struct hs_python_thread *hs_python_threads(const struct hs_python *python, size_t *count)
{
    *count = python->walk->threads.count;
    return python->walk->threads.items;
}
