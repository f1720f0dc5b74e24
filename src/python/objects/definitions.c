#include "python/code.h"
#include "python/dict.h"
#include "python/objects/visitors.h"
#include "python/values.h"
#include "python/walk.h"

#define LARGEST_MODULE_STATE (64 * HS_KIB)
#define LARGEST_SCANNED_VALUE HS_KIB

void hs_py_visit_module(struct hs_python *python, const struct hs_py_object *object)
{
    const struct hs_py_fields *at = python->at;
    hs_addr state = hs_py_get(python, object->address, at->module_state);
    hs_addr definition = hs_py_get(python, object->address, at->module_definition);
    uint64_t size = hs_py_get(python, object->address, at->module_state_size);
    if (state && definition &&
        !hs_read_u64(python->cursor.memory, definition + at->definition_state_size.offset, &size))
        return;
    if (!state || size > LARGEST_MODULE_STATE)
        return;
    hs_py_add_block(python, object->node, state, size);
    hs_graph_add_opaque(python->graph, object->node, (struct hs_range){state, state + size});
    hs_py_scan(python, object->node, (struct hs_range){state, state + size});
}

/* A class owns the keys that its instances share. */
void hs_py_visit_class(struct hs_python *python, const struct hs_py_object *object)
{
    hs_addr keys = hs_py_get(python, object->address, python->at->class_keys);
    struct hs_py_table table;
    if (!keys || !hs_py_table_read(python, keys, 0, &table) ||
        !hs_py_check_items(python, object->node, table.entries, table.count, table.entry_size))
        return;
    hs_py_add_block(python, object->node, keys, table.keys_size);
    for (uint64_t index = 0; index < table.count; index++)
        hs_python_link(python, object->node, hs_py_table_entry(python, &table, index).key, HS_EDGE_INTERNAL);
}

/* Each thread of the free-threaded build specialises a copy of its own. The first is the code's. */
void hs_py_visit_code(struct hs_python *python, const struct hs_py_object *object)
{
    const struct hs_py_fields *at = python->at;
    hs_addr copies = hs_py_get(python, object->address, at->code_copies);
    uint64_t count = copies ? hs_py_get(python, copies, at->copies_count) : 0;
    if (!copies || !hs_py_check_items(python, object->node, copies, count, HS_PY_WORD))
        return;
    hs_py_add_block(python, object->node, copies, at->copies_items.offset + count * HS_PY_WORD);
    for (uint64_t index = 1; index < count; index++) {
        struct hs_range copy = hs_py_instructions_copy(python, object->address, index);
        if (copy.start)
            hs_py_add_block(python, object->node, copy.start, hs_range_size(copy));
    }
}

void hs_py_visit_function(struct hs_python *python, const struct hs_py_object *object)
{
    hs_addr closure = hs_py_get(python, object->address, python->at->function_closure);
    if (!closure || hs_graph_defer(python->graph))
        return;
    hs_py_note_closure(python, object->address);
    const uint64_t *owner = closure < HS_ADDRESS_LIMIT ? hs_map_find(&python->walk->closures, closure) : NULL;
    hs_python_link(python, object->node, closure, hs_edge_field("__closure__"));
    uint64_t length = hs_py_sequence_length(python, closure);
    if (!owner || *owner != object->address ||
        !hs_py_check_items(python, object->node, closure, length, HS_PY_WORD))
        return;
    /* Free variables come last. */
    hs_addr code = hs_py_get(python, object->address, python->at->function_code);
    uint64_t first = hs_py_variable_count(python, code) - length;
    for (uint64_t index = 0; index < length; index++)
        hs_python_link(python, object->node, hs_py_sequence_item(python, closure, index),
                       hs_edge(HS_EDGE_CLOSURE, hs_py_variable_name(python, code, first + index)));
}

/* The first word after the header points at the C++ value. It is scanned if malloc says that it is small. */
void hs_py_visit_pybind11(struct hs_python *python, const struct hs_py_object *object)
{
    hs_addr value = hs_py_word(python, object->address + python->at->size.object);
    uint64_t size = hs_allocation_size(python->runtime->allocators, python->cursor.memory, value);
    if (size < LARGEST_SCANNED_VALUE)
        hs_py_scan(python, object->node, (struct hs_range){value, value + size});
}
