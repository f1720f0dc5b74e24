#include "python/code.h"
#include "python/frame.h"
#include "python/objects/visitors.h"
#include "python/threads.h"
#include "python/walk.h"

static void link_slot(struct hs_python *python, hs_node node, uint64_t slot, hs_edge_label label)
{
    bool is_borrowed = false;
    hs_addr object = hs_py_slot_object(python, slot, &is_borrowed);
    /* A borrowed reference in a slot that may be stale points at an object that may have been freed. */
    if (!is_borrowed || !(label & HS_EDGE_GUESSED))
        hs_python_link(python, node, object, is_borrowed ? label | HS_EDGE_UNCOUNTED : label);
}

/* The variables and stack entries in use. Negative while the stack's top is only in a register. */
static int64_t used_slots(struct hs_python *python, hs_addr frame, uint64_t variables)
{
    const struct hs_py_fields *at = python->at;
    if (at->frame_used_slots.is_present)
        return hs_py_number(python, frame, at->frame_used_slots);
    if (at->frame_stack_depth.is_present) {
        int64_t depth = (int32_t)hs_py_number(python, frame, at->frame_stack_depth);
        return depth < 0 ? -1 : (int64_t)variables + depth;
    }
    hs_addr top = hs_py_get(python, frame, at->frame_stack_top);
    return top ? (int64_t)(top - frame - at->frame_slots.offset) / HS_PY_WORD : -1;
}

static void link_slots(struct hs_python *python, hs_node node, hs_addr frame, hs_addr code)
{
    const struct hs_py_fields *at = python->at;
    hs_addr slots = frame + at->frame_slots.offset;
    uint64_t variables = hs_py_variable_count(python, code);
    uint64_t capacity = variables + (uint32_t)hs_py_number(python, code, at->code_stack_size);
    int64_t used = used_slots(python, frame, variables);
    bool is_running = hs_map_find(&python->walk->running_frames, frame);
    uint64_t count = HS_MIN((uint64_t)used, capacity);
    /* A running frame's record of its top may be out of date, even where it has one. */
    if (is_running)
        count = capacity;
    else if (used < 0)
        count = variables;
    if (!hs_py_check_items(python, node, slots, count, HS_PY_WORD))
        return;
    for (uint64_t index = 0; index < count; index++) {
        hs_edge_label label = is_running ? HS_EDGE_GUESSED : 0;
        if (index < variables)
            label = hs_edge(HS_EDGE_ATTRIBUTE, hs_py_variable_name(python, code, index));
        link_slot(python, node, hs_py_word(python, hs_py_item_address(slots, index)), label);
    }
}

/* Top-level code, class bodies and exec() keep their variables in a dict. In a function, it is locals()'s
 * copy. */
static void link_namespace(struct hs_python *python, hs_node node, hs_addr frame, hs_addr code)
{
    hs_addr dict = hs_py_get(python, frame, python->at->frame_namespace);
    hs_edge_label label = hs_edge(HS_EDGE_ATTRIBUTES, 0);
    if (dict >= HS_ADDRESS_LIMIT || hs_map_find(&python->walk->module_dicts, dict))
        label = HS_EDGE_INTERNAL;
    else if (hs_py_variable_count(python, code) &&
             dict != hs_py_get(python, frame, python->at->frame_globals))
        label = hs_edge_field("f_locals");
    hs_python_link(python, node, dict, label);
}

static void link_frame(struct hs_python *python, hs_node node, hs_addr frame)
{
    const struct hs_py_fields *at = python->at;
    hs_addr code = frame ? hs_py_frame_code(python, frame) : 0;
    if (!code)
        return;
    link_slots(python, node, frame, code);
    link_namespace(python, node, frame, code);
    link_slot(python, node, hs_py_get(python, frame, at->frame_code), HS_EDGE_INTERNAL);
    link_slot(python, node, hs_py_get(python, frame, at->frame_function), HS_EDGE_INTERNAL);
    hs_addr frame_object = hs_py_get(python, frame, at->frame_object);
    if (frame_object != hs_graph_address(python->graph, node))
        hs_python_link(python, node, frame_object, HS_EDGE_INTERNAL);
    hs_edge_label globals = hs_edge_field("f_globals") | HS_EDGE_INTERNAL;
    if (hs_py_frames_are_objects(python)) {
        hs_python_link(python, node, hs_py_get(python, frame, at->frame_globals), globals);
        hs_python_link(python, node, hs_py_get(python, frame, at->frame_builtins), HS_EDGE_INTERNAL);
    } else if (hs_map_find(&python->walk->running_frames, frame)) {
        hs_python_link(python, node, hs_py_get(python, frame, at->frame_globals),
                       globals | HS_EDGE_UNCOUNTED);
    }
}

void hs_py_visit_frame_object(struct hs_python *python, const struct hs_py_object *object)
{
    if (hs_graph_defer(python->graph))
        return;
    hs_addr frame = hs_py_frame_of(python, object->address, object->info);
    bool is_own = hs_py_frames_are_objects(python)
                      ? !hs_py_frame_generator(python, frame)
                      : frame == object->address + python->at->frame_object_storage.offset;
    if (is_own)
        link_frame(python, object->node, frame);
    else if (!hs_py_frames_are_objects(python) && frame &&
             (uint64_t)hs_py_number(python, frame, python->at->frame_owner) ==
                 python->at->constant.owned_by_thread &&
             hs_py_get(python, frame, python->at->frame_object) == object->address)
        hs_py_add_switched_out_frames(python, frame);
}

void hs_py_visit_generator(struct hs_python *python, const struct hs_py_object *object)
{
    const struct hs_py_fields *at = python->at;
    if (hs_graph_defer(python->graph))
        return;
    hs_addr frame = hs_py_frame_of(python, object->address, object->info);
    if (hs_py_frames_are_objects(python))
        hs_python_link(python, object->node, frame, HS_EDGE_INTERNAL);
    else if (!frame && !at->generator_code.is_present)
        link_slot(python, object->node,
                  hs_py_get(python, object->address + at->generator_frame.offset, at->frame_code),
                  HS_EDGE_INTERNAL | HS_EDGE_GUESSED);
    link_frame(python, object->node, frame);
}

void hs_py_visit_running_frame(void *context, hs_node node)
{
    struct hs_python own = hs_py_new_cursor(context);
    struct hs_python *python = &own;
    if (hs_graph_defer(python->graph))
        return;
    link_frame(python, node, hs_graph_address(python->graph, node));
    if (own.cursor.has_fault)
        hs_py_warn_torn(python, node);
}
