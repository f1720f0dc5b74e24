/* Visits what any object may have: attributes, members and a class. Its type's visitor adds the rest. */
#include "base/prefetch.h"
#include "python/dict.h"
#include "python/objects/visitors.h"
#include "python/walk.h"

enum {
    PREFETCHED_BYTES = 3 * HS_CACHE_LINE, /* a function, or most of a code object */
    MOST_SCANNED_ITEMS = 1 << 16,
};

/* A compiled-in type has no allocation, and fewer fields than a class. */
static void visit_static_class(struct hs_python *python, const struct hs_py_object *object)
{
    const struct hs_shape *shape = hs_layout_shape(python->runtime->layout, "PyTypeObject");
    hs_python_link(python, object->node, hs_py_get(python, object->address, python->at->type_dict),
                   hs_edge(HS_EDGE_ATTRIBUTES, 0));
    hs_vec_each (member, &object->info->members)
        if (member->offset < shape->size)
            hs_python_link(python, object->node, hs_py_word(python, object->address + member->offset),
                           member->label | HS_EDGE_GUESSED);
}

static void link_attributes(struct hs_python *python, const struct hs_py_object *object)
{
    struct hs_py_attributes attributes = hs_py_attributes(python, object->address, object->info);
    hs_python_link(python, object->node, attributes.dict, hs_edge(HS_EDGE_ATTRIBUTES, 0));
    struct hs_py_table table;
    if (!attributes.values)
        return;
    if (!hs_py_attribute_table(python, object->info, attributes.values, &table) || table.count > UINT8_MAX) {
        hs_py_warn_torn(python, object->node);
        return;
    }
    if (!table.values_are_inline)
        hs_py_add_block(python, object->node, table.values_block.start,
                        table.values_block.end - table.values_block.start);
    for (uint64_t index = 0; index < table.count; index++) {
        struct hs_py_entry entry = hs_py_table_entry(python, &table, index);
        hs_python_link(python, object->node, entry.value, hs_edge(HS_EDGE_ATTRIBUTE, entry.key));
    }
}

static void link_members(struct hs_python *python, const struct hs_py_object *object)
{
    const struct hs_py_type *info = object->info;
    for (size_t ahead = hs_py_first_prefetched(info->members.count); ahead < info->members.count; ahead++)
        hs_py_prefetch(python, hs_py_word(python, object->address + info->members.items[ahead].offset));
    hs_vec_each (member, &info->members) {
        hs_addr target = hs_py_word(python, object->address + member->offset);
        hs_edge_label label = member->label;
        if (member->may_borrow_class && target && hs_py_is(python, target, HS_PY_BODY_CLASS))
            label |= HS_EDGE_GUESSED;
        /* A guessed pointer to the object itself is a list's link or a cache, and owns nothing. */
        if (target != object->address || !(label & HS_EDGE_GUESSED))
            hs_python_link(python, object->node, target, label);
    }
    if (info->opaque.end)
        hs_graph_add_opaque(
            python->graph, object->node,
            (struct hs_range){object->address + info->opaque.start, object->address + info->opaque.end});
    if (info->scans_items) {
        hs_addr items = object->address + info->basic_size;
        uint64_t count = HS_MIN(hs_py_item_count(python, object->address, info), MOST_SCANNED_ITEMS);
        hs_py_scan(python, object->node, (struct hs_range){items, hs_py_item_address(items, count)});
    }
}

void hs_py_visit_object(void *context, hs_node node)
{
    struct hs_python own = hs_py_new_cursor(context);
    struct hs_python *python = &own;
    const struct hs_graph *graph = python->graph;
    const struct hs_py_fields *at = python->at;
    if (node + HS_PY_PREFETCH_DISTANCE < graph->nodes.count) {
        hs_addr ahead = hs_graph_address(graph, node + HS_PY_PREFETCH_DISTANCE);
        hs_prefetch(hs_memory_loaded(python->cursor.memory, ahead), PREFETCHED_BYTES);
    }
    const struct hs_py_type *info = hs_graph_type(graph, node)->info;
    struct hs_py_object object = {.node = node, .address = hs_graph_address(graph, node), .info = info};
    if (info->body == HS_PY_BODY_CLASS &&
        !(hs_py_get(python, object.address, at->type_flags) & at->constant.is_heap_type)) {
        visit_static_class(python, &object);
        return;
    }
    hs_py_add_object_blocks(python, node, object.address, info);
    if (info->dict_offset || (info->flags & at->constant.has_managed_dict))
        link_attributes(python, &object);
    link_members(python, &object);
    if (info->visit)
        info->visit(python, &object);
    if (info->flags & at->constant.is_heap_type)
        hs_python_link(python, node, info->address, HS_EDGE_INTERNAL);
    if (own.cursor.has_fault)
        hs_py_warn_torn(python, node);
    if (info->extension.visit)
        info->extension.visit(info->extension.context, context, node, object.address);
}
