#include "python/walk.h"

#include <inttypes.h>

#include "allocator/starts.h"
#include "python/classes.h"
#include "python/dict.h"
#include "python/folding.h"
#include "python/frame.h"
#include "python/values.h"
#include "target/modules.h"
#include "target/scan.h"

/* A leaf with one owner is counted as part of that owner up to this size. A larger one gets a node. */
#define LARGEST_FOLDED UINT64_C(512)
/* Checking a range against the mappings is slow, so it is done only above this size. */
#define LARGEST_UNCHECKED (16 * HS_KIB)
enum {
    STRING_TABLE_SAMPLE = 64,
};

void hs_py_warn_torn(struct hs_python *python, hs_node node)
{
    if (python->folding)
        python->folding->has_failed = true;
    else if (node != HS_NO_NODE && !hs_graph_defer(python->graph))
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

bool hs_py_check_items(struct hs_python *python, hs_node owner, hs_addr address, uint64_t count,
                       uint64_t size)
{
    uint64_t most = python->folding ? python->folding->items_left : HS_PY_LONGEST;
    if (python->folding)
        python->folding->items_left -= HS_MIN(count, most);
    if (count <= most && is_mapped(python, address, count * size) &&
        hs_graph_admit_items(python->graph, count))
        return true;
    hs_py_warn_torn(python, owner);
    return false;
}

struct hs_graph *hs_python_graph(const struct hs_python *python)
{
    return python->graph;
}

static inline bool is_container(const struct hs_graph *graph, hs_node node)
{
    enum hs_role role = hs_graph_role(graph, node);
    return role == HS_ROLE_SEQUENCE || role == HS_ROLE_MAPPING;
}

static inline void add_block(struct hs_python *python, hs_node owner, hs_addr address, uint64_t size)
{
    const struct hs_py_fields *at = python->at;
    bool is_small = size - 1 < at->constant.largest_small_block;
    /* mimalloc, which the free-threaded build uses, has a size class of one word. */
    if (is_small)
        size = hs_align_up(size, at->is_free_threaded && size <= HS_PY_WORD ? HS_PY_WORD
                                                                            : at->constant.block_alignment);
    if (is_small && python->walk->sums_pooled_blocks && is_container(python->graph, owner) &&
        hs_starts_mark_in_pool(python->walk->starts, address))
        python->graph->unlisted_bytes.items[owner] += size;
    else if (is_mapped(python, address, size))
        hs_graph_add_block(python->graph, owner, address, size, HS_BLOCK_PYTHON);
    else
        hs_py_warn_torn(python, owner);
}

void hs_py_add_block(struct hs_python *python, hs_node owner, hs_addr address, uint64_t size)
{
    add_block(python, owner, address, size);
}

static uint64_t str_size(struct hs_python *python, hs_addr str, const struct hs_py_type *info)
{
    const struct hs_py_fields *at = python->at;
    if (!hs_py_number(python, str, at->str_is_compact))
        return info->basic_size;
    uint64_t length = hs_py_get(python, str, at->str_length) + 1;
    return hs_py_number(python, str, at->str_is_ascii)
               ? at->size.ascii + length
               : at->size.compact_str + length * (uint64_t)hs_py_number(python, str, at->str_width);
}

/* A subclass keeps its characters apart, and C code may have asked for a copy in UTF-8. */
static void add_str_buffers(struct hs_python *python, hs_node owner, hs_addr str)
{
    struct hs_py_characters characters = hs_py_characters(python, str);
    if (!characters.is_inline && characters.data)
        hs_py_add_block(python, owner, characters.data, (characters.length + 1) * characters.width);
    hs_addr utf8 = characters.is_ascii ? 0 : hs_py_get(python, str, python->at->str_utf8);
    if (utf8)
        hs_py_add_block(python, owner, utf8, hs_py_get(python, str, python->at->str_utf8_length) + 1);
}

uint64_t hs_py_item_count(struct hs_python *python, hs_addr object, const struct hs_py_type *info)
{
    switch (info->body) {
    case HS_PY_BODY_INT:
        return (uint64_t)HS_MAX(llabs(hs_py_signed_digits(python, object)), 1);
    case HS_PY_BODY_GENERATOR:
    case HS_PY_BODY_FRAME:
        return hs_py_frame_capacity(python, object, info);
    default:
        return hs_py_get(python, object, python->at->object_length);
    }
}

uint64_t hs_py_object_size(struct hs_python *python, hs_addr object, const struct hs_py_type *info)
{
    if (info->body == HS_PY_BODY_STR)
        return str_size(python, object, info);
    if (info->item_size)
        return info->basic_size +
               HS_MIN(hs_py_item_count(python, object, info), HS_PY_LONGEST) * info->item_size;
    struct hs_py_table table;
    if ((info->flags & python->at->constant.has_inline_values) &&
        hs_py_attribute_table(python, info, object + info->basic_size, &table))
        return table.values_block.end - object;
    /* A time has no room for a zone unless it has one. */
    if (info->body == HS_PY_BODY_TIME && info->is_written_in_c && python->at->time_zone.is_present &&
        !hs_py_number(python, object, python->at->time_has_zone))
        return python->at->time_zone.offset;
    return info->basic_size;
}

static void add_own_blocks(struct hs_python *python, hs_node owner, hs_addr object,
                           const struct hs_py_type *info, uint64_t size)
{
    add_block(python, owner, object - info->header_size, info->header_size + size);
    /* Most strings are ASCII and inline, and are smaller than any that is not. */
    if (info->body == HS_PY_BODY_STR &&
        (!info->is_leaf || !hs_py_number(python, object, python->at->str_is_ascii)))
        add_str_buffers(python, owner, object);
}

void hs_py_add_object_blocks(struct hs_python *python, hs_node owner, hs_addr object,
                             const struct hs_py_type *info)
{
    add_own_blocks(python, owner, object, info, hs_py_object_size(python, object, info));
}

void hs_py_note_closure(struct hs_python *python, hs_addr function)
{
    struct hs_python probe = hs_py_new_cursor(python);
    hs_addr closure = hs_py_get(&probe, function, python->at->function_closure);
    if (closure && hs_python_references(&probe, closure) == 1 &&
        !hs_map_find(&python->walk->closures, closure))
        hs_map_set(&python->walk->closures, closure, function);
}

static hs_node add_node(struct hs_python *python, hs_addr object, struct hs_py_type *info,
                        uint32_t references)
{
    const struct hs_py_fields *at = python->at;
    bool is_class = info->body == HS_PY_BODY_CLASS;
    if (is_class && !(hs_py_get(python, object, at->type_flags) & at->constant.is_heap_type))
        references = HS_UNCOUNTED;
    bool may_be_static = references == HS_UNCOUNTED || !(info->flags & at->constant.has_gc);
    if (!is_class && may_be_static && hs_module_at(python->target, object))
        return HS_NO_NODE;
    if (references != HS_UNCOUNTED && references > info->unseen_references)
        references -= info->unseen_references;
    /* A type that is newer than a draft is not yet there for it. */
    if (!info->graph_type || info->graph_type >= python->graph->types.count) {
        if (hs_graph_defer(python->graph))
            return HS_NO_NODE;
        struct hs_python probe = hs_py_new_cursor(python);
        hs_py_add_graph_type(&probe, info);
    }
    hs_node node = hs_graph_add_node(python->graph, object, info->graph_type, references);
    if (info->body == HS_PY_BODY_FUNCTION && !python->graph->is_draft)
        hs_py_note_closure(python, object);
    if (references == HS_UNCOUNTED)
        hs_graph_add_root(python->graph, node, HS_ROOT_INTERPRETER,
                          hs_py_immortal_name(python, object, info));
    return node;
}

hs_node hs_py_node(struct hs_python *python, hs_addr object)
{
    uint32_t references = 0;
    struct hs_py_type *info = hs_py_inspect(python, object, &references);
    if (!info)
        return HS_NO_NODE;
    hs_node node = hs_graph_find(python->graph, object);
    return node != HS_NO_NODE ? node : add_node(python, object, info, references);
}

/* A leaf has no field that could confirm a guess, except that a str or a bytes ends in a zero. */
static bool is_worth_a_guess(struct hs_python *python, hs_addr leaf, const struct hs_py_type *info)
{
    if (info->body != HS_PY_BODY_BYTES && info->body != HS_PY_BODY_STR)
        return false;
    struct hs_python probe = hs_py_new_cursor(python);
    uint64_t size = hs_py_object_size(&probe, leaf, info);
    uint8_t last = 0;
    return size > LARGEST_FOLDED && is_mapped(python, leaf, size) &&
           hs_read(python->cursor.memory, leaf + size - 1, &last, sizeof(last)) && !last;
}

/* Counts a small leaf as a part of its only owner. True if the leaf needs no node. */
static bool try_to_fold(struct hs_python *python, hs_node from, hs_addr leaf, const struct hs_py_type *info,
                        uint32_t references, hs_edge_label label)
{
    if (references == HS_UNCOUNTED)
        return true;
    if (label & HS_EDGE_GUESSED)
        return !is_worth_a_guess(python, leaf, info);
    if (references != 1)
        return false;
    uint64_t size = hs_py_object_size(python, leaf, info);
    if (size > LARGEST_FOLDED)
        return false;
    /* A borrowed reference does not own the leaf, which is folded when its real owner is visited. */
    if (!(label & HS_EDGE_UNCOUNTED)) {
        add_own_blocks(python, from, leaf, info, size);
        python->graph->folded_objects++;
    }
    return true;
}

/*
 * Before 3.12 only a C static refers to the dict that interns strings, so its count has room for any stale
 * pointer. It maps each string to itself without counting either reference.
 */
static bool is_unowned_string_table(struct hs_python *python, hs_addr object, const struct hs_py_type *info)
{
    struct hs_py_table table;
    if (info->body != HS_PY_BODY_DICT || hs_map_find(&python->walk->string_tables, object) ||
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

bool hs_py_is_good_guess(struct hs_python *python, hs_addr object, const struct hs_py_type *info,
                         uint32_t references)
{
    struct hs_python probe = hs_py_new_cursor(python);
    return hs_py_is_plausible(&probe, object, info, references) &&
           !is_unowned_string_table(&probe, object, info);
}

/* A link from a record. `node` is the object's, or HS_NO_NODE. */
static void link_from_record(struct hs_python *python, hs_addr object, hs_node node)
{
    struct hs_py_folding *folding = python->folding;
    uint32_t references = 0;
    struct hs_py_type *info = hs_py_inspect(python, object, &references);
    bool is_new = info && node == HS_NO_NODE;
    if (is_new && hs_py_may_be_record(info, references))
        hs_py_folding_add_container(folding, object, info);
    else if (is_new && info->is_leaf && try_to_fold(python, folding->owner, object, info, references, 0))
        return;
    else if (!info || !info->is_leaf || hs_py_object_size(python, object, info) > LARGEST_FOLDED)
        folding->has_failed = true;
    else
        hs_py_folding_add_leaf(folding,
                               node == HS_NO_NODE ? add_node(python, object, info, references) : node);
}

/* Whether a reference that is not the object's only counted one must not give it a node, now or at all. */
static bool may_be_folded(struct hs_python *python, struct hs_late_edge edge)
{
    const struct hs_py_walk *walk = python->walk;
    if (walk->defers_records)
        hs_vec_push(&python->graph->late_edges, edge);
    return walk->defers_records || (walk->starts && hs_starts_is_folded(walk->starts, edge.to));
}

/* `node` is the object's, or HS_NO_NODE. */
static void inspect_and_link(struct hs_python *python, hs_node from, hs_addr object, hs_node node,
                             hs_edge_label label)
{
    uint32_t references = 0;
    struct hs_py_type *info = hs_py_inspect(python, object, &references);
    if (!info) {
        if (!(label & HS_EDGE_GUESSED))
            hs_py_warn_torn(python, from);
        return;
    }
    if (info->is_leaf && try_to_fold(python, from, object, info, references, label))
        return;
    if (node == HS_NO_NODE && label & (HS_EDGE_GUESSED | HS_EDGE_UNCOUNTED) &&
        hs_py_may_be_record(info, references) &&
        may_be_folded(python, (struct hs_late_edge){from, object, label}))
        return;
    if (node == HS_NO_NODE &&
        (!(label & HS_EDGE_GUESSED) || hs_py_is_good_guess(python, object, info, references)))
        node = add_node(python, object, info, references);
    if ((label & HS_EDGE_GUESSED) && hs_edge_spelling(label) == HS_EDGE_MEMBER &&
        (info->role == HS_ROLE_CLASS || info->role == HS_ROLE_MODULE))
        label |= HS_EDGE_INTERNAL;
    hs_graph_add_edge(python->graph, from, node, label);
}

void hs_python_link(struct hs_python *python, hs_node from, hs_addr object, hs_edge_label label)
{
    if (!object || object == python->runtime->none || from == HS_NO_NODE)
        return;
    /* An object that has a node need not be read again, which would mostly miss the cache. */
    hs_node node = hs_graph_find(python->graph, object);
    if (python->folding)
        link_from_record(python, object, node);
    else if (node != HS_NO_NODE && !(label & HS_EDGE_GUESSED))
        hs_graph_add_edge(python->graph, from, node, label);
    else
        inspect_and_link(python, from, object, node, label);
}

void hs_py_scan(struct hs_python *python, hs_node from, struct hs_range range)
{
    for (struct hs_scan scan = hs_scan_pointers(python->cursor.memory, range); hs_scan_next(&scan);)
        hs_python_link(python, from, scan.word, hs_edge(HS_EDGE_MEMBER, 0) | HS_EDGE_GUESSED);
}
