#include "python/items.h"
#include "python/objects/visitors.h"
#include "python/values.h"
#include "python/walk.h"

/* Only such a tuple can be a closure. This test is cheaper than a search of the map of closures. */
static bool starts_with_cell(struct hs_python *python, hs_addr items, uint64_t length)
{
    const struct hs_py_type *first = length ? hs_py_type_of(python, hs_py_word(python, items)) : NULL;
    return first && first->role == HS_ROLE_CELL;
}

static bool is_linked_by_function(struct hs_python *python, hs_addr closure)
{
    if (hs_graph_defer(python->graph))
        return true;
    const uint64_t *function = hs_map_insert(&python->walk->closures, closure);
    return function && *function;
}

void hs_py_visit_tuple(struct hs_python *python, const struct hs_py_object *object)
{
    const struct hs_py_type *info = object->info;
    hs_addr items = object->address + python->at->tuple_items.offset;
    uint64_t length = hs_py_get(python, object->address, python->at->object_length);
    if (starts_with_cell(python, items, length) && is_linked_by_function(python, object->address))
        return;
    /* A struct sequence has named fields beyond its length. */
    uint64_t named =
        info->is_written_in_c ? info->item_labels.count : HS_MIN(info->item_labels.count, length);
    for (uint64_t index = 0; index < named; index++) {
        hs_edge_label label = info->item_labels.items[index];
        hs_python_link(python, object->node, hs_py_word(python, hs_py_item_address(items, index)),
                       label ? label : hs_edge(HS_EDGE_INDEX, index));
    }
    if (length > named)
        hs_py_link_items(python, object->node, hs_py_item_address(items, named), length - named, named);
}

void hs_py_visit_list(struct hs_python *python, const struct hs_py_object *object)
{
    const struct hs_py_fields *at = python->at;
    hs_addr items = hs_py_get(python, object->address, at->list_items);
    uint64_t length = hs_py_get(python, object->address, at->object_length);
    uint64_t capacity = hs_py_get(python, object->address, at->list_capacity);
    /* While it is being sorted, its capacity is -1 and only the sort knows its items. */
    if (capacity > HS_PY_LONGEST || length > capacity) {
        hs_py_warn_torn(python, object->node);
    } else if (items) {
        uint64_t prefix = at->constant.list_items_offset;
        hs_py_add_block(python, object->node, items - prefix, prefix + capacity * HS_PY_WORD);
        hs_py_link_items(python, object->node, items, length, 0);
    }
}

void hs_py_visit_set(struct hs_python *python, const struct hs_py_object *object)
{
    const struct hs_py_fields *at = python->at;
    hs_addr table = hs_py_get(python, object->address, at->set_table);
    uint64_t slots = hs_py_get(python, object->address, at->set_mask) + 1;
    if (!hs_py_check_items(python, object->node, table, slots, at->size.set_entry))
        return;
    if (table != object->address + at->set_small_table.offset)
        hs_py_add_block(python, object->node, table, slots * at->size.set_entry);
    uint64_t found = 0;
    for (hs_addr entry = table; slots--; entry += at->size.set_entry) {
        hs_addr key = hs_py_get(python, entry, at->set_entry_key);
        /* No hash is -1: that marks a deleted entry. */
        if (key && hs_py_get(python, entry, at->set_entry_hash) != UINT64_MAX) {
            hs_python_link(python, object->node, key, hs_edge(HS_EDGE_MEMBER, 0));
            found++;
        }
    }
    if (found + 1 < hs_py_get(python, object->address, at->set_length))
        hs_py_warn_torn(python, object->node);
}

void hs_py_visit_deque(struct hs_python *python, const struct hs_py_object *object)
{
    const struct hs_py_fields *at = python->at;
    uint64_t block_length = at->deque_block_items.size / HS_PY_WORD;
    uint64_t length = hs_py_get(python, object->address, at->object_length);
    uint64_t first = hs_py_get(python, object->address, at->deque_left_index);
    hs_addr block = hs_py_get(python, object->address, at->deque_left_block);
    uint64_t done = 0;
    /* Brent's test for a loop: the mark moves at each power of two. */
    hs_addr mark = 0;
    for (uint64_t blocks = 1; block && block != mark && first <= block_length; blocks++) {
        uint64_t count = HS_MIN(length - done, block_length - first);
        hs_py_add_block(python, object->node, block, at->size.deque_block);
        hs_py_link_items(python, object->node,
                         hs_py_item_address(block + at->deque_block_items.offset, first), count, done);
        done += count;
        if (done == length)
            return;
        mark = blocks & (blocks - 1) ? mark : block;
        block = hs_py_get(python, block, at->deque_block_next);
        first = 0;
    }
    hs_py_warn_torn(python, object->node);
}

void hs_py_visit_queue(struct hs_python *python, const struct hs_py_object *object)
{
    const struct hs_py_fields *at = python->at;
    hs_python_link(python, object->node, hs_py_get(python, object->address, at->queue_list), 0);
    hs_addr ring = hs_py_get(python, object->address, at->queue_items);
    if (!ring)
        return;
    uint64_t capacity = hs_py_get(python, object->address, at->queue_capacity);
    uint64_t first = hs_py_get(python, object->address, at->queue_first);
    uint64_t length = hs_py_get(python, object->address, at->queue_length);
    if (capacity > HS_PY_LONGEST || first > capacity || length > capacity) {
        hs_py_warn_torn(python, object->node);
        return;
    }
    uint64_t before_wrap = HS_MIN(length, capacity - first);
    hs_py_add_block(python, object->node, ring, capacity * HS_PY_WORD);
    hs_py_link_items(python, object->node, hs_py_item_address(ring, first), before_wrap, 0);
    hs_py_link_items(python, object->node, ring, length - before_wrap, before_wrap);
}

void hs_py_visit_bytearray(struct hs_python *python, const struct hs_py_object *object)
{
    const struct hs_py_fields *at = python->at;
    hs_addr data = hs_py_get(python, object->address, at->bytearray_data);
    if (at->bytearray_owner.is_present)
        hs_python_link(python, object->node, hs_py_get(python, object->address, at->bytearray_owner), 0);
    else if (data)
        hs_py_add_block(python, object->node, data,
                        hs_py_get(python, object->address, at->bytearray_capacity));
}

void hs_py_visit_array(struct hs_python *python, const struct hs_py_object *object)
{
    const struct hs_py_fields *at = python->at;
    hs_addr data = hs_py_get(python, object->address, at->array_data);
    hs_addr format = hs_py_get(python, object->address, at->array_format);
    if (data)
        hs_py_add_block(python, object->node, data,
                        hs_py_get(python, object->address, at->array_capacity) *
                            (uint64_t)hs_py_number(python, format, at->array_item_size));
}
