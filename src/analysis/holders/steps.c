#include "analysis/holders/steps.h"

#include <ctype.h>

enum {
    LONGEST_NAME = 80
};

bool hs_step_name(const struct hs_heap *heap, uint32_t edge, struct hs_text *name)
{
    hs_edge_label label = heap->graph.edge_labels.items[edge];
    switch (hs_edge_spelling(label)) {
    case HS_EDGE_FIELD:
        hs_text_append(name, hs_edge_field_name(label));
        return true;
    case HS_EDGE_ATTRIBUTE:
    case HS_EDGE_CLOSURE:
    case HS_EDGE_ITEM:
        return hs_python_append_str(heap->python, hs_edge_value(label), LONGEST_NAME, name);
    default:
        return false;
    }
}

bool hs_step_is_named(const struct hs_heap *heap, uint32_t edge, const char *name)
{
    HS_AUTO_TEXT struct hs_text found = {0};
    return hs_step_name(heap, edge, &found) && strcmp(hs_text_string(&found), name) == 0;
}

static enum hs_slot slot_after(const struct hs_heap *heap, struct hs_position from, uint32_t edge)
{
    hs_edge_label label = heap->graph.edge_labels.items[edge];
    if (hs_edge_spelling(label) == HS_EDGE_ATTRIBUTES)
        return HS_SLOT_ATTRIBUTES;
    if (hs_heap_role(heap, heap->graph.edge_targets.items[edge]) != HS_ROLE_MAPPING)
        return HS_SLOT_VALUE;
    if (label & HS_EDGE_INTERNAL)
        return HS_SLOT_GLOBALS;
    if (!hs_heap_has_flag(heap, from.owner, HS_TYPE_MODEL) || from.slot > HS_SLOT_ATTRIBUTES)
        return HS_SLOT_VALUE;
    if (hs_step_is_named(heap, edge, "_modules"))
        return HS_SLOT_SUBMODULES;
    if (hs_step_is_named(heap, edge, "_parameters") || hs_step_is_named(heap, edge, "_buffers"))
        return HS_SLOT_MODEL_TENSORS;
    return HS_SLOT_VALUE;
}

bool hs_is_context_table(const struct hs_heap *heap, hs_node node)
{
    const struct hs_type *type = hs_graph_type(&heap->graph, node);
    return type->flags & HS_TYPE_BUILTIN && hs_starts_with(type->name, "hamt");
}

static bool is_field(const struct hs_heap *heap, uint32_t edge, const char *name)
{
    hs_edge_label label = heap->graph.edge_labels.items[edge];
    return hs_edge_spelling(label) == HS_EDGE_FIELD && strcmp(hs_edge_field_name(label), name) == 0;
}

/* The function that a partial calls, or HS_NO_NODE. */
static hs_node function_of_partial(const struct hs_heap *heap, hs_node partial)
{
    hs_graph_each_edge (edge, &heap->graph, partial)
        if (is_field(heap, edge, "func"))
            return heap->graph.edge_targets.items[edge];
    return HS_NO_NODE;
}

static bool leads_to_arguments(const struct hs_heap *heap, hs_node from, uint32_t edge)
{
    return hs_heap_role(heap, from) == HS_ROLE_FUNCTION &&
           hs_heap_role(heap, heap->graph.edge_targets.items[edge]) == HS_ROLE_SEQUENCE &&
           (is_field(heap, edge, "__defaults__") || is_field(heap, edge, "args"));
}

bool hs_position_is_arguments(const struct hs_heap *heap, struct hs_position position)
{
    return position.node != position.owner && hs_heap_role(heap, position.node) == HS_ROLE_SEQUENCE &&
           position.slot == HS_SLOT_VALUE;
}

/* The name of the parameter that takes an argument, as a str, or 0. */
static hs_addr parameter_at(const struct hs_heap *heap, struct hs_position arguments, int64_t index)
{
    hs_node called = function_of_partial(heap, arguments.owner);
    if (called != HS_NO_NODE)
        return hs_python_parameter(heap->python, called, index);
    return hs_python_parameter(heap->python, arguments.owner, index - hs_heap_length(heap, arguments.node));
}

struct hs_position hs_step_take(const struct hs_heap *heap, struct hs_position from, uint32_t edge)
{
    hs_node node = heap->graph.edge_targets.items[edge];
    enum hs_slot slot = slot_after(heap, from, edge);
    bool is_part = slot != HS_SLOT_VALUE || hs_heap_role(heap, node) == HS_ROLE_CELL ||
                   leads_to_arguments(heap, from.node, edge);
    return (struct hs_position){.node = node, .owner = is_part ? from.owner : node, .slot = slot};
}

static bool is_identifier(const char *name)
{
    for (const char *next = name; *next; next++)
        if (!isalnum((unsigned char)*next) && *next != '_' && isascii(*next))
            return false;
    return *name && !isdigit((unsigned char)*name);
}

static bool is_number(const char *name)
{
    return *name && !name[strspn(name, "0123456789")];
}

static enum hs_path_kind read_item(const struct hs_heap *heap, struct hs_position from, uint32_t edge,
                                   struct hs_text *name)
{
    size_t start = name->count;
    if (from.slot != HS_SLOT_VALUE && from.slot != HS_SLOT_GLOBALS && hs_step_name(heap, edge, name)) {
        if (is_identifier(hs_text_string(name) + start))
            return HS_PATH_ATTRIBUTE;
        if (from.slot != HS_SLOT_ATTRIBUTES && is_number(hs_text_string(name) + start))
            return HS_PATH_INDEX;
        hs_text_truncate(name, start);
    }
    hs_python_append_key(heap->python, hs_edge_value(heap->graph.edge_labels.items[edge]), name);
    if (from.slot == HS_SLOT_ATTRIBUTES)
        return HS_PATH_DICT_KEY;
    return is_number(hs_text_string(name) + start) ? HS_PATH_INDEX : HS_PATH_KEY;
}

/* Whether a path shows an edge that has no name. It shows a value on a frame's stack, but not a cell's
 * contents. */
static bool is_shown_without_name(const struct hs_heap *heap, struct hs_position from, hs_node to)
{
    enum hs_role role = hs_heap_role(heap, from.node);
    return role != HS_ROLE_CELL && role != HS_ROLE_TENSOR && hs_heap_kind(heap, to) == HS_KIND_OBJECT &&
           hs_heap_kind(heap, from.node) <= HS_KIND_FRAME && hs_heap_role(heap, to) != HS_ROLE_FRAME;
}

enum hs_path_kind hs_step_read(const struct hs_heap *heap, struct hs_position from, uint32_t edge,
                               struct hs_text *name)
{
    struct hs_position to = hs_step_take(heap, from, edge);
    hs_edge_label label = heap->graph.edge_labels.items[edge];
    enum hs_spelling spelling = hs_edge_spelling(label);
    if ((to.slot != HS_SLOT_VALUE && to.slot != HS_SLOT_GLOBALS) || hs_is_context_table(heap, to.node) ||
        (spelling == HS_EDGE_HIDDEN && !is_shown_without_name(heap, from, to.node)))
        return HS_PATH_SILENT;
    if (spelling == HS_EDGE_ITEM)
        return read_item(heap, from, edge, name);
    if (spelling == HS_EDGE_MEMBER || spelling == HS_EDGE_HIDDEN) {
        hs_text_append(name, hs_heap_type_name(heap, to.node));
        return HS_PATH_UNNAMED;
    }
    if (spelling != HS_EDGE_INDEX) {
        if (!hs_step_name(heap, edge, name))
            hs_text_append(name, "?");
        return spelling == HS_EDGE_CLOSURE ? HS_PATH_CLOSURE : HS_PATH_ATTRIBUTE;
    }
    hs_addr parameter =
        hs_position_is_arguments(heap, from) ? parameter_at(heap, from, (int64_t)hs_edge_value(label)) : 0;
    if (parameter)
        hs_python_append_key(heap->python, parameter, name);
    else
        hs_text_printf(name, "%llu", (unsigned long long)hs_edge_value(label));
    return parameter ? HS_PATH_KEY : HS_PATH_INDEX;
}

struct hs_path_step hs_step_make(const struct hs_heap *heap, struct hs_position from, uint32_t edge,
                                 struct hs_arena *arena)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    enum hs_path_kind kind = hs_step_read(heap, from, edge, &name);
    return hs_path_step_make(arena, kind, hs_text_string(&name));
}

void hs_step_spell(const struct hs_heap *heap, struct hs_position from, uint32_t edge, struct hs_text *path)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    enum hs_path_kind kind = hs_step_read(heap, from, edge, &name);
    hs_path_step_print(kind, hs_text_string(&name), path);
}
