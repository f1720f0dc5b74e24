/* Starts the walk: the collector's lists, the modules, the threads, and the interpreter's own references. */
#include "python/dict.h"
#include "python/folding.h"
#include "python/interpreter.h"
#include "python/objects/visitors.h"
#include "python/threads.h"
#include "python/walk.h"
#include "target/scan.h"

#define DEEPEST_COLLECTION (64 * HS_KIB)
enum {
    MOST_DYING = 1 << 12,
    MOST_MODULES = 1 << 20,
    MOST_EXIT_CALLBACKS = 1 << 16,
    /* Objects that were made one after another mostly lie in a row, and follow each other on the list. */
    PREFETCHED_AHEAD = 1024,
};

/* False if there is no such object, or it has a node. */
static bool queue_tracked(struct hs_python *python, hs_addr object)
{
    uint32_t references = 0;
    const struct hs_py_type *info = hs_py_inspect(python, object, &references);
    if (info && python->walk->defers_records && hs_py_may_be_record(info, references))
        return hs_vec_push(&python->walk->unqueued, object);
    size_t known = python->graph->nodes.count;
    hs_py_node(python, object);
    return python->graph->nodes.count > known;
}

/* Queues each object on one of the collector's lists. False if the list is broken. */
static bool queue_list(struct hs_python *python, hs_addr head)
{
    int skipped = 0;
    /* Brent's test for a loop: the mark moves at each power of two. */
    hs_addr mark = 0;
    uint64_t count = 1;
    for (hs_addr entry = hs_py_list_next(python, head); entry != head;
         entry = hs_py_list_next(python, entry), count++) {
        __builtin_prefetch(hs_memory_loaded(python->cursor.memory, entry + PREFETCHED_AHEAD));
        /* An object that is being freed has no count. */
        if (!entry || entry == mark ||
            (!queue_tracked(python, entry + python->at->size.gc_head) && ++skipped > MOST_DYING))
            return false;
        mark = count & (count - 1) ? mark : entry;
    }
    return true;
}

static void queue_generations(struct hs_python *python, const struct hs_py_interpreter *interpreter)
{
    const struct hs_py_fields *at = python->at;
    bool is_whole = true;
    for (uint64_t generation = 0; generation < HS_PY_GENERATIONS; generation++)
        is_whole &= queue_list(python, interpreter->generations + generation * at->size.generation);
    /* What gc.freeze() keeps comes next, in some releases after one more field. */
    hs_addr frozen = interpreter->generations + HS_PY_GENERATIONS * at->size.generation;
    is_whole &= queue_list(python, hs_py_is_list_head(python, frozen) ? frozen : frozen + HS_PY_WORD);
    if (!is_whole)
        hs_warn(&python->target->warnings,
                "One of the collector's lists was being changed. Cycle garbage, and objects that only native "
                "code holds, may be missing from the figures.");
}

/* A collection that is under way has moved objects to lists whose heads are on its thread's stack. */
static void queue_collection(struct hs_python *python, const struct hs_thread *thread)
{
    const struct hs_mapping *stack = hs_target_mapping_at(python->target, thread->stack_pointer);
    hs_addr start = hs_align_up(thread->stack_pointer, HS_PY_WORD);
    for (hs_addr head = start; stack && head < HS_MIN(stack->range.end, start + DEEPEST_COLLECTION);
         head += HS_PY_WORD) {
        if (!hs_py_is_list_head(python, head))
            continue;
        hs_addr first = hs_py_list_next(python, head) + python->at->size.gc_head;
        const struct hs_py_type *info = hs_py_type_of(python, first);
        if (info && (info->flags & python->at->constant.has_gc) &&
            hs_graph_find(python->graph, first) == HS_NO_NODE)
            queue_list(python, head);
    }
}

/* Each interpreter has its own modules. They are told apart as calls are: __main__#2, os#2.path. */
static void number_package(struct hs_text *name, size_t number)
{
    HS_AUTO_FREE char *plain = hs_strdup(hs_text_string(name));
    if (!plain)
        return;
    size_t length = strcspn(plain, ".");
    hs_text_truncate(name, length);
    hs_text_printf(name, "#%zu%s", number, plain + length);
}

static void add_module(struct hs_python *python, struct hs_py_entry entry, size_t interpreter)
{
    const struct hs_py_type *info = hs_py_type_of(python, entry.value);
    HS_AUTO_TEXT struct hs_text name = {0};
    if (!info || info->is_leaf || !hs_python_append_str(python, entry.key, HS_PY_LONGEST_NAME, &name))
        return;
    if (interpreter)
        number_package(&name, interpreter + 1);
    /* A module can be there under several names, as __main__ is under __mp_main__. The first is its own. */
    hs_addr dict = hs_py_attributes(python, entry.value, info).dict;
    if (dict >= HS_ADDRESS_LIMIT || (dict && hs_map_find(&python->walk->module_dicts, dict)))
        return;
    if (dict)
        hs_map_set(&python->walk->module_dicts, dict, entry.value);
    hs_graph_add_root(python->graph, hs_py_node(python, entry.value), HS_ROOT_MODULE, hs_text_string(&name));
}

static void add_modules(struct hs_python *python, hs_addr modules, size_t interpreter)
{
    struct hs_py_table table;
    if (!hs_py_dict_table(python, modules, &table)) {
        hs_warn(&python->target->warnings,
                "sys.modules was not found, so holders are not named by their module.");
        return;
    }
    /* A resize copies the entries first, and counts them last. */
    uint64_t count =
        HS_MAX(table.count, HS_MIN(hs_py_get(python, modules, python->at->dict_length), table.capacity));
    for (uint64_t index = 0; index < HS_MIN(count, MOST_MODULES); index++)
        add_module(python, hs_py_table_entry(python, &table, index), interpreter);
}

static bool is_string_table(struct hs_python *python, hs_addr dict)
{
    struct hs_py_table table;
    if (!hs_py_dict_table(python, dict, &table) || table.count < HS_PY_SHORTEST_STRING_TABLE)
        return false;
    for (uint64_t index = 0; index < HS_PY_SHORTEST_STRING_TABLE; index++) {
        struct hs_py_entry entry = hs_py_table_entry(python, &table, index);
        if (entry.key != entry.value)
            return false;
    }
    return true;
}

/* Caches that borrow what they point at, and free lists whose unused places still point at live objects. */
static void skip_caches(struct hs_python *python, hs_addr interpreter, hs_ranges *skipped)
{
    static const char *const caches[] = {"types.type_cache|type_cache",
                                         "func_state",
                                         "object_state.freelists",
                                         "list",
                                         "dict_state",
                                         "tuple",
                                         "async_gen",
                                         "obmalloc"};
    for (size_t row = 0; row < HS_COUNT(caches); row++) {
        struct hs_accessor field =
            hs_accessor_named(python->runtime->layout, "PyInterpreterState", caches[row]);
        hs_vec_push(skipped,
                    (struct hs_range){interpreter + field.offset, interpreter + field.offset + field.size});
    }
}

/* Early releases keep an array of structs and its length. Later ones keep a list. */
static void add_exit_callbacks(struct hs_python *python, hs_addr interpreter)
{
    static const char *const parts[] = {"func", "args", "kwargs"};
    const struct hs_py_fields *at = python->at;
    hs_addr callbacks = hs_py_get(python, interpreter, at->interpreter_exit_callbacks);
    uint64_t count = (uint64_t)hs_py_number(python, interpreter, at->interpreter_exit_count);
    if (!callbacks)
        return;
    hs_node node = hs_graph_add_node(python->graph, 0, 0, HS_UNCOUNTED);
    hs_graph_add_root(python->graph, node, HS_ROOT_INTERPRETER, "<atexit callbacks>");
    if (!at->interpreter_exit_count.is_present)
        hs_python_link(python, node, callbacks, HS_EDGE_GUESSED);
    for (uint64_t index = 0; index < HS_MIN(count, MOST_EXIT_CALLBACKS); index++) {
        hs_addr callback = hs_py_word(python, hs_py_item_address(callbacks, index));
        for (size_t part = 0; callback && part < HS_COUNT(parts); part++)
            hs_python_link(python, node, hs_py_word(python, hs_py_item_address(callback, part)),
                           hs_edge_field(parts[part]) | HS_EDGE_GUESSED);
    }
}

/* `skipped` has the parts of its state that are linked elsewhere, or that only borrow. */
static void add_state(struct hs_python *python, hs_addr interpreter, const hs_ranges *skipped)
{
    const struct hs_py_fields *at = python->at;
    hs_node node = hs_graph_add_node(python->graph, 0, 0, HS_UNCOUNTED);
    hs_graph_add_root(python->graph, node, HS_ROOT_INTERPRETER, "<interpreter>");
    struct hs_range state = {interpreter, interpreter + at->size.interpreter};
    for (struct hs_scan scan = hs_scan_pointers(python->cursor.memory, state); hs_scan_next(&scan);) {
        hs_addr object = scan.word;
        bool is_skipped = !hs_python_is_object(python, object) ||
                          scan.address == interpreter + at->interpreter_exit_callbacks.offset;
        for (size_t index = 0; !is_skipped && index < skipped->count; index++)
            is_skipped = hs_range_contains(skipped->items[index], scan.address);
        if (is_skipped)
            continue;
        if (is_string_table(python, object))
            hs_map_set(&python->walk->string_tables, object, 0);
        hs_python_link(python, node, object, hs_edge(HS_EDGE_MEMBER, 0) | HS_EDGE_GUESSED);
    }
}

void hs_python_join_walk(struct hs_python *clone, struct hs_graph *desk)
{
    clone->graph = desk;
    desk->walkers[HS_KIND_OBJECT] = (struct hs_walker){.visit = hs_py_visit_object, .context = clone};
    desk->walkers[HS_KIND_FRAME] = (struct hs_walker){.visit = hs_py_visit_running_frame, .context = clone};
}

struct hs_error *hs_python_begin(struct hs_python *python, struct hs_graph *graph)
{
    /* The types read so far were read without the extensions. */
    hs_py_forget_types(python);
    hs_python_join_walk(python, graph);
    graph->items_left = hs_target_most_items(python->target);
    if (!python->at->is_free_threaded) {
        hs_vec_each (interpreter, &python->runtime->interpreters)
            queue_generations(python, interpreter);
        hs_vec_each (thread, &python->target->threads)
            queue_collection(python, thread);
    }
    hs_vec_each (interpreter, &python->runtime->interpreters) {
        HS_AUTO_VEC hs_ranges skipped = {0};
        skip_caches(python, interpreter->address, &skipped);
        add_modules(python, interpreter->modules,
                    (size_t)(interpreter - python->runtime->interpreters.items));
        hs_py_add_threads(python, interpreter, &skipped);
        add_state(python, interpreter->address, &skipped);
        add_exit_callbacks(python, interpreter->address);
    }
    return NULL;
}
