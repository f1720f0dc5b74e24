#include "python/dict.h"
#include "python/objects/visitors.h"
#include "python/records.h"
#include "python/values.h"
#include "python/walk.h"
#include "target/modules.h"

/* The table of interned strings does not count its references. It is the only owner of the immortal ones. */
static void visit_string_table(struct hs_python *python, hs_node node, const struct hs_py_table *table)
{
    for (uint64_t index = 0; index < table->count; index++) {
        hs_addr key = hs_py_table_entry(python, table, index).key;
        uint32_t references = 0;
        const struct hs_py_type *info = hs_py_inspect(python, key, &references);
        if (info && info->is_leaf && references == HS_UNCOUNTED && !hs_module_at(python->target, key)) {
            hs_py_add_object_blocks(python, node, key, info);
            python->graph->folded_objects++;
        }
    }
}

/* Gives how many of the entries are in use. `folding` may be NULL. */
static uint64_t link_entries(struct hs_python *python, hs_node node, const struct hs_py_table *table,
                             uint64_t first, uint64_t end, struct hs_py_folding *folding)
{
    uint64_t found = 0;
    for (uint64_t index = first, ahead = first + hs_py_first_prefetched(end - first); index < end; index++) {
        for (; ahead < HS_MIN(index + HS_PY_PREFETCH_DISTANCE, end); ahead++) {
            struct hs_py_entry later = hs_py_table_entry(python, table, ahead);
            hs_py_prefetch(python, later.key);
            hs_py_prefetch(python, later.value);
        }
        struct hs_py_entry entry = hs_py_table_entry(python, table, index);
        if (!entry.value || !entry.key)
            continue;
        if (!folding || !hs_py_fold(folding, python, entry.value))
            hs_python_link(python, node, entry.value, hs_edge(HS_EDGE_ITEM, entry.key));
        if (!table->values)
            hs_python_link(python, node, entry.key, hs_edge(HS_EDGE_MEMBER, 0));
        found++;
    }
    return found;
}

/* The part's address is that of the keys, which have the values too. */
static void link_part(void *context, const struct hs_part *part)
{
    struct hs_python own = hs_py_new_cursor(context);
    struct hs_py_table table;
    struct hs_py_folding folding;
    hs_py_folding_begin(&folding, &own, part);
    if (hs_py_table_read(&own, part->address, 0, &table))
        link_entries(&own, part->node, &table, part->first, part->first + part->count, &folding);
    hs_py_folding_end(&folding, &own);
}

static uint64_t link_table(struct hs_python *python, hs_node node, const struct hs_py_table *table)
{
    if (table->values || !hs_graph_split(python->graph, (struct hs_part){node, table->keys, 0, table->count,
                                                                         .visit = link_part}))
        return link_entries(python, node, table, 0, table->count, NULL);
    uint64_t found = 0;
    for (uint64_t index = 0; index < table->count; index++) {
        struct hs_py_entry entry = hs_py_table_entry(python, table, index);
        found += entry.key && entry.value;
    }
    return found;
}

void hs_py_visit_dict(struct hs_python *python, const struct hs_py_object *object)
{
    const struct hs_py_fields *at = python->at;
    uint64_t length = hs_py_get(python, object->address, at->dict_length);
    hs_addr keys = hs_py_get(python, object->address, at->dict_keys);
    struct hs_py_table table;
    if (!hs_py_table_read(python, keys, hs_py_get(python, object->address, at->dict_values), &table)) {
        if (length)
            hs_py_warn_torn(python, object->node);
        return;
    }
    /* A resize copies the entries first, and counts them last. */
    if (!table.values && table.count < length)
        table.count = HS_MIN(length, table.capacity);
    if (!hs_py_check_items(python, object->node, table.entries, table.count, table.entry_size))
        return;
    /* Empty dicts share static keys. */
    if (!table.values && hs_py_get(python, keys, at->keys_references) == 1 && table.capacity)
        hs_py_add_block(python, object->node, keys, table.keys_size);
    if (table.values && table.capacity && !table.values_are_inline)
        hs_py_add_block(python, object->node, table.values_block.start,
                        table.values_block.end - table.values_block.start);
    if (table.count >= HS_PY_SHORTEST_STRING_TABLE &&
        hs_map_find(&python->walk->string_tables, object->address))
        visit_string_table(python, object->node, &table);
    else if (length && link_table(python, object->node, &table) + 1 < length)
        hs_py_warn_torn(python, object->node);
}

void hs_py_visit_ordered_dict(struct hs_python *python, const struct hs_py_object *object)
{
    const struct hs_py_fields *at = python->at;
    hs_py_visit_dict(python, object);
    hs_addr table = hs_py_get(python, object->address, at->ordered_table);
    if (table)
        hs_py_add_block(python, object->node, table,
                        hs_py_get(python, object->address, at->ordered_table_length) * HS_PY_WORD);
    uint64_t length = hs_py_get(python, object->address, at->dict_length);
    if (!hs_py_check_items(python, object->node, table, length, HS_PY_WORD))
        return;
    hs_addr node = hs_py_get(python, object->address, at->ordered_first);
    for (; node && length; length--, node = hs_py_get(python, node, at->ordered_node_next)) {
        hs_py_add_block(python, object->node, node, at->size.ordered_node);
        hs_python_link(python, object->node, hs_py_get(python, node, at->ordered_node_key),
                       hs_edge(HS_EDGE_MEMBER, 0));
    }
}

/* A node of a context's trie holds pairs: a variable and its value, or NULL and a child node. */
void hs_py_visit_trie_node(struct hs_python *python, const struct hs_py_object *object)
{
    hs_addr items = object->address + python->at->trie_items.offset;
    uint64_t length = hs_py_get(python, object->address, python->at->object_length);
    if (!hs_py_check_items(python, object->node, items, length, HS_PY_WORD))
        return;
    for (uint64_t index = 0; index + 1 < length; index += 2) {
        hs_addr key = hs_py_word(python, hs_py_item_address(items, index));
        hs_python_link(python, object->node, key, hs_edge(HS_EDGE_MEMBER, 0));
        hs_python_link(python, object->node, hs_py_word(python, hs_py_item_address(items, index + 1)),
                       key ? hs_edge(HS_EDGE_ITEM, key) : 0);
    }
}

/* Links the values of `dict` if it maps threads to their attributes. Its keys are then not strings. */
static bool link_thread_dicts(struct hs_python *python, hs_node local, hs_addr dict)
{
    struct hs_py_table table;
    if (!hs_py_dict_table(python, dict, &table) ||
        !hs_py_check_items(python, local, table.entries, table.count, table.entry_size))
        return false;
    for (uint64_t index = 0; index < table.count; index++) {
        struct hs_py_entry entry = hs_py_table_entry(python, &table, index);
        if (entry.value &&
            (hs_python_is_str(python, entry.key) || !hs_py_is(python, entry.value, HS_PY_BODY_DICT)))
            return false;
        hs_python_link(python, local, entry.value, hs_edge(HS_EDGE_ATTRIBUTES, 0) | HS_EDGE_UNCOUNTED);
    }
    return true;
}

/* Its fields have moved between patch releases, so the dict of threads is recognised by its contents. */
void hs_py_visit_thread_local(struct hs_python *python, const struct hs_py_object *object)
{
    const struct hs_py_fields *at = python->at;
    uint64_t weak_list = hs_py_get(python, object->info->address, at->type_weak_list_offset);
    const struct hs_py_type *base = object->info;
    for (int depth = 0; base && !base->is_written_in_c && depth < UINT8_MAX; depth++)
        base = hs_py_type_at(python, hs_py_get(python, base->address, at->type_base));
    for (uint64_t offset = at->size.object; base && offset < HS_MIN(base->basic_size, UINT8_MAX);
         offset += HS_PY_WORD) {
        hs_addr member = offset == weak_list ? 0 : hs_py_word(python, object->address + offset);
        hs_edge_label label =
            link_thread_dicts(python, object->node, member) ? HS_EDGE_INTERNAL : hs_edge(HS_EDGE_MEMBER, 0);
        hs_python_link(python, object->node, member, label | HS_EDGE_GUESSED);
    }
}
