#include "python/walk.h"

#include <inttypes.h>

#include "base/prefetch.h"
#include "python/classes.h"
#include "python/dict.h"
#include "python/frame.h"
#include "python/values.h"
#include "target/modules.h"

/* A larger leaf is worth naming, and two owners must never both count it. */
#define LARGEST_FOLDED UINT64_C(512)
/* A smaller block or run of items costs less to take on trust than to check. */
#define LARGEST_UNCHECKED (16 * HS_KIB)
enum {
    PREFETCHED_BYTES = 3 * HS_CACHE_LINE, /* a function, or most of a code object */
    MOST_SCANNED_ITEMS = 1 << 16,
    STRING_TABLE_SAMPLE = 64,
};

void hs_py_warn_torn(struct hs_python *python, hs_node node)
{
    if (node != HS_NO_NODE)
        hs_warn(&python->target->warnings,
                "Part of the %s at 0x%" PRIx64 " was unreadable, or was being changed. What it holds may be "
                "missing from its holder's figures.",
                hs_graph_type(python->graph, node)->name, hs_graph_address(python->graph, node));
}

static bool is_mapped(struct hs_python *python, hs_addr address, uint64_t size)
{
    if (size > HS_ADDRESS_LIMIT || address > HS_ADDRESS_LIMIT)
        return false;
    return size <= LARGEST_UNCHECKED ||
           hs_target_is_mapped(python->target, (struct hs_range){address, address + size});
}

bool hs_py_admit_items(struct hs_python *python, hs_node owner, hs_addr address, uint64_t count,
                       uint64_t size)
{
    if (count > HS_MIN(python->items_left, HS_PY_LONGEST) || !is_mapped(python, address, count * size)) {
        hs_py_warn_torn(python, owner);
        return false;
    }
    python->items_left -= count;
    return true;
}

void hs_py_add_block(struct hs_python *python, hs_node owner, hs_addr address, uint64_t size)
{
    if (size <= python->at.constant.largest_small_block)
        size = hs_align_up(size, python->at.constant.block_alignment);
    if (is_mapped(python, address, size))
        hs_graph_add_block(python->graph, owner, address, size, HS_BLOCK_PYTHON);
    else
        hs_py_warn_torn(python, owner);
}

static uint64_t str_size(struct hs_python *python, hs_addr str, const struct hs_py_plan *plan)
{
    struct hs_py_characters characters = hs_py_characters(python, str);
    return characters.is_inline ? characters.data - str + (characters.length + 1) * characters.width
                                : plan->basic_size;
}

/* A subclass keeps its characters apart, and C code may have asked for a copy in UTF-8. */
static void add_str_buffers(struct hs_python *python, hs_node owner, hs_addr str)
{
    struct hs_py_characters characters = hs_py_characters(python, str);
    if (!characters.is_inline && characters.data)
        hs_py_add_block(python, owner, characters.data, (characters.length + 1) * characters.width);
    hs_addr utf8 = characters.is_ascii ? 0 : hs_py_get(python, str, python->at.str_utf8);
    if (utf8)
        hs_py_add_block(python, owner, utf8, hs_py_get(python, str, python->at.str_utf8_length) + 1);
}

static uint64_t item_count(struct hs_python *python, hs_addr object, const struct hs_py_plan *plan)
{
    switch (plan->body) {
    case HS_PY_BODY_INT:
        return (uint64_t)HS_MAX(llabs(hs_py_signed_digits(python, object)), 1);
    case HS_PY_BODY_GENERATOR:
    case HS_PY_BODY_FRAME:
        return hs_py_frame_capacity(python, object, plan);
    default:
        return hs_py_get(python, object, python->at.object_length);
    }
}

/* Without its header. */
static uint64_t object_size(struct hs_python *python, hs_addr object, const struct hs_py_plan *plan)
{
    if (plan->body == HS_PY_BODY_STR)
        return str_size(python, object, plan);
    if (plan->item_size)
        return plan->basic_size + HS_MIN(item_count(python, object, plan), HS_PY_LONGEST) * plan->item_size;
    struct hs_py_table table;
    if ((plan->flags & python->at.constant.has_inline_values) &&
        hs_py_attribute_table(python, plan, object + plan->basic_size, &table))
        return table.values_block.end - object;
    /* A time has no room for a zone unless it has one. */
    if (plan->body == HS_PY_BODY_TIME && plan->is_written_in_c && python->at.time_zone.is_present &&
        !hs_py_number(python, object, python->at.time_has_zone))
        return python->at.time_zone.offset;
    return plan->basic_size;
}

static void add_own_blocks(struct hs_python *python, hs_node owner, hs_addr object,
                           const struct hs_py_plan *plan, uint64_t size)
{
    hs_py_add_block(python, owner, object - plan->header_size, plan->header_size + size);
    /* Most strings are ASCII and inline, and are smaller than any that is not. */
    if (plan->body == HS_PY_BODY_STR &&
        (!plan->is_leaf || !hs_py_number(python, object, python->at.str_is_ascii)))
        add_str_buffers(python, owner, object);
}

void hs_py_fold(struct hs_python *python, hs_node owner, hs_addr leaf, const struct hs_py_plan *plan)
{
    add_own_blocks(python, owner, leaf, plan, object_size(python, leaf, plan));
    python->graph->folded_objects++;
}

static hs_node add_node(struct hs_python *python, hs_addr object, struct hs_py_plan *plan,
                        uint32_t references)
{
    const struct hs_py_fields *at = &python->at;
    bool is_class = plan->body == HS_PY_BODY_CLASS;
    if (is_class && !(hs_py_get(python, object, at->type_flags) & at->constant.is_heap_type))
        references = HS_UNCOUNTED;
    bool may_be_static = references == HS_UNCOUNTED || !(plan->flags & at->constant.has_gc);
    if (!is_class && may_be_static && hs_module_at(python->target, object))
        return HS_NO_NODE;
    if (references != HS_UNCOUNTED && references > plan->unseen_references)
        references -= plan->unseen_references;
    if (!plan->graph_type)
        hs_py_add_graph_type(python, plan);
    hs_node node = hs_graph_add_node(python->graph, object, plan->graph_type, references);
    if (references == HS_UNCOUNTED)
        hs_graph_add_root(python->graph, node, HS_ROOT_INTERPRETER,
                          hs_py_immortal_name(python, object, plan));
    return node;
}

hs_node hs_py_node(struct hs_python *python, hs_addr object)
{
    uint32_t references = 0;
    struct hs_py_plan *plan = hs_py_inspect(python, object, &references);
    if (!plan)
        return HS_NO_NODE;
    hs_node node = hs_graph_find(python->graph, object);
    return node != HS_NO_NODE ? node : add_node(python, object, plan, references);
}

/* A leaf has no field that could confirm a guess, except that a str or a bytes ends in a zero. */
static bool is_worth_a_guess(struct hs_python *python, hs_addr leaf, const struct hs_py_plan *plan)
{
    if (plan->body != HS_PY_BODY_BYTES && plan->body != HS_PY_BODY_STR)
        return false;
    bool had_missed = python->has_missed;
    uint64_t size = object_size(python, leaf, plan);
    python->has_missed = had_missed;
    uint8_t last = 0;
    return size > LARGEST_FOLDED && is_mapped(python, leaf, size) &&
           hs_read(python->memory, leaf + size - 1, &last, sizeof(last)) && !last;
}

/* Whether the leaf needs no node. */
static bool absorb_leaf(struct hs_python *python, hs_node from, hs_addr leaf, const struct hs_py_plan *plan,
                        uint32_t references, hs_edge_label label)
{
    if (references == HS_UNCOUNTED)
        return true;
    if (label & HS_EDGE_GUESSED)
        return !is_worth_a_guess(python, leaf, plan);
    if (references != 1)
        return false;
    uint64_t size = object_size(python, leaf, plan);
    if (size > LARGEST_FOLDED)
        return false;
    /* If this is not its one reference, then its real owner folds it. */
    if (!(label & HS_EDGE_UNCOUNTED)) {
        add_own_blocks(python, from, leaf, plan, size);
        python->graph->folded_objects++;
    }
    return true;
}

/*
 * Before 3.12 only a C static refers to the dict that interns strings, so its count has room for any stale
 * pointer. It maps each string to itself without counting either reference.
 */
static bool is_unowned_string_table(struct hs_python *python, hs_addr object, const struct hs_py_plan *plan)
{
    struct hs_py_table table;
    if (plan->body != HS_PY_BODY_DICT || hs_map_find(&python->string_tables, object) ||
        !hs_py_dict_table(python, object, &table) || table.count < STRING_TABLE_SAMPLE)
        return false;
    for (uint64_t sample = 0; sample < STRING_TABLE_SAMPLE; sample++) {
        struct hs_py_entry entry =
            hs_py_table_entry(python, &table, sample * table.count / STRING_TABLE_SAMPLE);
        if (entry.key != entry.value)
            return false;
        if (hs_python_references(python, entry.key) == 1)
            return true;
    }
    return false;
}

static bool is_good_guess(struct hs_python *python, hs_addr object, const struct hs_py_plan *plan,
                          uint32_t references)
{
    bool had_missed = python->has_missed;
    bool is_good = hs_py_is_plausible(python, object, plan, references) &&
                   !is_unowned_string_table(python, object, plan);
    python->has_missed = had_missed;
    return is_good;
}

void hs_python_link(struct hs_python *python, hs_node from, hs_addr object, hs_edge_label label)
{
    if (!object || object == python->none || from == HS_NO_NODE)
        return;
    uint32_t references = 0;
    struct hs_py_plan *plan = hs_py_inspect(python, object, &references);
    if (!plan) {
        if (!(label & HS_EDGE_GUESSED))
            hs_py_warn_torn(python, from);
        return;
    }
    if (plan->is_leaf && absorb_leaf(python, from, object, plan, references, label))
        return;
    hs_node node = hs_graph_find(python->graph, object);
    if (node == HS_NO_NODE && (!(label & HS_EDGE_GUESSED) || is_good_guess(python, object, plan, references)))
        node = add_node(python, object, plan, references);
    if ((label & HS_EDGE_GUESSED) && hs_edge_spelling(label) == HS_EDGE_MEMBER &&
        (plan->role == HS_ROLE_CLASS || plan->role == HS_ROLE_MODULE))
        label |= HS_EDGE_AMBIENT;
    hs_graph_add_edge(python->graph, from, node, label);
}

void hs_py_link_items(struct hs_python *python, hs_node from, hs_addr address, uint64_t count,
                      uint64_t first_index)
{
    if (!hs_py_admit_items(python, from, address, count, HS_PY_WORD))
        return;
    for (uint64_t index = 0, ahead = hs_py_first_prefetched(count); index < count; index++) {
        for (; ahead < HS_MIN(index + HS_PY_PREFETCH_DISTANCE, count); ahead++)
            hs_py_prefetch(python, hs_py_word(python, hs_py_item_address(address, ahead)));
        hs_python_link(python, from, hs_py_word(python, hs_py_item_address(address, index)),
                       hs_edge(HS_EDGE_INDEX, first_index + index));
    }
}

void hs_py_scan(struct hs_python *python, hs_node from, struct hs_range range)
{
    hs_addr word = 0;
    for (hs_addr address = range.start; address < range.end && range.end - address >= HS_PY_WORD &&
                                        hs_read_u64(python->memory, address, &word);
         address += HS_PY_WORD)
        hs_python_link(python, from, word, hs_edge(HS_EDGE_MEMBER, 0) | HS_EDGE_GUESSED);
}

static void link_attributes(struct hs_python *python, const struct hs_py_object *object)
{
    struct hs_py_attributes attributes = hs_py_attributes(python, object->address, object->plan);
    hs_python_link(python, object->node, attributes.dict, hs_edge(HS_EDGE_ATTRIBUTES, 0));
    struct hs_py_table table;
    if (!attributes.values)
        return;
    if (!hs_py_attribute_table(python, object->plan, attributes.values, &table) || table.count > UINT8_MAX) {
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
    const struct hs_py_plan *plan = object->plan;
    for (size_t ahead = hs_py_first_prefetched(plan->members.count); ahead < plan->members.count; ahead++)
        hs_py_prefetch(python, hs_py_word(python, object->address + plan->members.items[ahead].offset));
    hs_vec_each (member, &plan->members) {
        hs_addr target = hs_py_word(python, object->address + member->offset);
        hs_edge_label label = member->label;
        if (member->may_borrow_class && target && hs_py_is(python, target, HS_PY_BODY_CLASS))
            label |= HS_EDGE_GUESSED;
        /* A pointer to itself is a part of some list, or a cache: it never keeps the object alive. */
        if (target != object->address || !(label & HS_EDGE_GUESSED))
            hs_python_link(python, object->node, target, label);
    }
    if (plan->scans_items) {
        hs_addr items = object->address + plan->basic_size;
        uint64_t count = HS_MIN(item_count(python, object->address, plan), MOST_SCANNED_ITEMS);
        hs_py_scan(python, object->node, (struct hs_range){items, hs_py_item_address(items, count)});
    }
}

static void expand_object(void *context, hs_node node)
{
    struct hs_python *python = context;
    const struct hs_graph *graph = python->graph;
    const struct hs_py_fields *at = &python->at;
    if (node + HS_PY_PREFETCH_DISTANCE < graph->nodes.count) {
        hs_addr ahead = hs_graph_address(graph, node + HS_PY_PREFETCH_DISTANCE);
        hs_prefetch(hs_memory_loaded(python->memory, ahead), PREFETCHED_BYTES);
    }
    const struct hs_py_plan *plan = hs_graph_type(graph, node)->plan;
    struct hs_py_object object = {.node = node, .address = hs_graph_address(graph, node), .plan = plan};
    python->has_missed = false;
    if (plan->body == HS_PY_BODY_CLASS &&
        !(hs_py_get(python, object.address, at->type_flags) & at->constant.is_heap_type)) {
        hs_py_expand_static_class(python, &object);
        return;
    }
    add_own_blocks(python, node, object.address, plan, object_size(python, object.address, plan));
    if (plan->dict_offset || (plan->flags & at->constant.has_managed_dict))
        link_attributes(python, &object);
    link_members(python, &object);
    if (plan->expand)
        plan->expand(python, &object);
    if (plan->flags & at->constant.is_heap_type)
        hs_python_link(python, node, plan->type, HS_EDGE_AMBIENT);
    if (python->has_missed)
        hs_py_warn_torn(python, node);
    if (plan->extension.expand)
        plan->extension.expand(plan->extension.context, node, object.address);
}

void hs_py_walk_begin(struct hs_python *python, struct hs_graph *graph)
{
    /* Those made so far know nothing of the extensions. */
    hs_py_forget_plans(python);
    python->graph = graph;
    python->items_left = hs_target_most_items(python->target);
    hs_graph_set_expander(graph, HS_KIND_OBJECT, expand_object, python);
}
