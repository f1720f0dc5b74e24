#include "analysis/holders/splitting.h"

#include <ctype.h>

enum {
    MANY_INSTANCES = 16, /* a class with this many significant instances is a record */
    FEWEST_NUMBERED = 3,
    FEW_PARTS = 8,
    LONG_COLLECTION = 32,
    SOME_PARTS = 64,
    LONGEST_DICT_OF_PARTS = 512,
    MOST_REFERRERS_SEEN = 32,
};

/* An instance of this size, which retains nine tenths of what its whole class does, is not a record. */
#define DWARFING_BYTES (256 * HS_KIB)

/* The significant things that a container refers to. */
struct parts {
    uint32_t count;
    uint32_t values;      /* tensors and arrays that carry no graph */
    uint32_t tensors;     /* all tensors and arrays */
    uint32_t namespaces;  /* instances, functions and generators */
    uint32_t unique_kind; /* models, optimizers, functions and generators: two of one type are still unlike */
    uint32_t string_keys;
    bool has_significant_key, has_twins;
};

struct hs_error *hs_splitter_init(struct hs_splitter *splitter, const struct hs_heap *heap,
                                  const uint8_t *marks)
{
    *splitter =
        (struct hs_splitter){heap, marks, hs_alloc(heap->graph.types.count, sizeof(struct hs_type_total))};
    if (!splitter->types)
        return hs_error_no_memory();
    for (hs_node node = 0; node < heap->graph.nodes.count; node++) {
        if (marks[node] & HS_MARK_SIGNIFICANT) {
            splitter->types[heap->graph.nodes.items[node].type].count++;
            splitter->types[heap->graph.nodes.items[node].type].retained += heap->retained[node];
        }
    }
    return NULL;
}

void hs_splitter_deinit(struct hs_splitter *splitter)
{
    hs_free(splitter->types);
    splitter->types = NULL;
}

static hs_node significant_content(const struct hs_splitter *splitter, uint32_t edge)
{
    hs_node child = hs_heap_content(splitter->heap, edge);
    uint8_t marks = child == HS_NO_NODE ? 0 : splitter->marks[child];
    return marks & HS_MARK_SIGNIFICANT && !(marks & HS_MARK_NAMED_ROOT) ? child : HS_NO_NODE;
}

static void count_part(const struct hs_heap *heap, uint32_t edge, hs_node child, struct parts *parts)
{
    hs_edge_label label = heap->graph.edge_labels.items[edge];
    enum hs_role role = hs_heap_role(heap, child);
    bool is_tensor = role == HS_ROLE_TENSOR || role == HS_ROLE_ARRAY;
    bool is_code = role == HS_ROLE_FUNCTION || role == HS_ROLE_GENERATOR || role == HS_ROLE_CLASS;
    parts->count++;
    parts->tensors += is_tensor;
    parts->values += is_tensor && !hs_heap_has_history(heap, child);
    parts->namespaces += is_code || role == HS_ROLE_INSTANCE;
    parts->unique_kind += is_code || hs_heap_has_flag(heap, child, HS_TYPE_MODEL | HS_TYPE_OPTIMIZER);
    parts->has_significant_key |= hs_edge_spelling(label) == HS_EDGE_MEMBER;
    parts->string_keys +=
        hs_edge_spelling(label) == HS_EDGE_ITEM && hs_python_is_str(heap->python, hs_edge_value(label));
}

/* False if there are more than SOME_PARTS. */
static bool count_parts(const struct hs_splitter *splitter, hs_node node, struct parts *parts)
{
    const struct hs_graph *graph = &splitter->heap->graph;
    uint32_t types[SOME_PARTS];
    *parts = (struct parts){0};
    hs_graph_each_edge (edge, graph, node) {
        hs_node child = significant_content(splitter, edge);
        if (child == HS_NO_NODE)
            continue;
        if (parts->count == SOME_PARTS)
            return false;
        types[parts->count] = graph->nodes.items[child].type;
        for (uint32_t earlier = 0; earlier < parts->count; earlier++)
            parts->has_twins |= types[earlier] == types[parts->count];
        count_part(splitter->heap, edge, child, parts);
    }
    return parts->count > 0;
}

static bool are_distinct_namespaces(const struct parts *parts)
{
    return parts->count <= FEW_PARTS && parts->namespaces == parts->count &&
           (!parts->has_twins || parts->unique_kind == parts->count);
}

static uint32_t count_containers(const struct hs_splitter *splitter, hs_node node, enum hs_role role)
{
    uint32_t count = 0;
    hs_graph_each_edge (edge, &splitter->heap->graph, node) {
        hs_node child = significant_content(splitter, edge);
        count += child != HS_NO_NODE && hs_heap_role(splitter->heap, child) == role;
    }
    return count;
}

static void append_without_digits(const char *name, struct hs_text *stem)
{
    for (; *name; name++)
        if (!isdigit((unsigned char)*name))
            hs_text_append_bytes(stem, name, 1);
}

/* 'epoch0', 'epoch1' and 'epoch2' are indices, not names, and there will be more of them. */
static bool has_numbered_keys(const struct hs_splitter *splitter, hs_node node)
{
    HS_AUTO_TEXT struct hs_text first = {0};
    uint32_t count = 0;
    hs_graph_each_edge (edge, &splitter->heap->graph, node) {
        HS_AUTO_TEXT struct hs_text name = {0};
        HS_AUTO_TEXT struct hs_text stem = {0};
        if (significant_content(splitter, edge) == HS_NO_NODE || !hs_step_name(splitter->heap, edge, &name))
            continue;
        append_without_digits(hs_text_string(&name), count ? &stem : &first);
        if (count++ && strcmp(hs_text_string(&stem), hs_text_string(&first)) != 0)
            return false;
    }
    return count >= FEWEST_NUMBERED;
}

static bool is_dict_of_parts(const struct hs_splitter *splitter, hs_node node)
{
    struct parts parts;
    if (hs_heap_length(splitter->heap, node) > LONGEST_DICT_OF_PARTS ||
        !count_parts(splitter, node, &parts) || parts.has_significant_key)
        return false;
    if (are_distinct_namespaces(&parts))
        return true;
    /* A batch, a state dict and a library's dict of outputs are each shown as one holder. */
    bool is_bundle = parts.tensors && !hs_heap_has_flag(splitter->heap, node, HS_TYPE_BUILTIN);
    if (parts.string_keys < parts.count || parts.values == parts.count || is_bundle)
        return false;
    uint32_t lists = count_containers(splitter, node, HS_ROLE_SEQUENCE);
    uint32_t dicts = count_containers(splitter, node, HS_ROLE_MAPPING);
    uint32_t records = parts.namespaces - parts.unique_kind;
    uint32_t most_alike = HS_MAX(HS_MAX(lists, dicts), HS_MAX(records, parts.tensors));
    return most_alike <= FEW_PARTS && !has_numbered_keys(splitter, node);
}

static bool has_long_collection(const struct hs_splitter *splitter, hs_node node, uint64_t least_bytes)
{
    const struct hs_heap *heap = splitter->heap;
    if (node == HS_NO_NODE || heap->graph.nodes.items[node].edge_count > LONGEST_DICT_OF_PARTS)
        return false;
    hs_graph_each_edge (edge, &heap->graph, node) {
        hs_node child = significant_content(splitter, edge);
        enum hs_spelling spelling = hs_edge_spelling(heap->graph.edge_labels.items[edge]);
        if (child != HS_NO_NODE && (spelling == HS_EDGE_ATTRIBUTE || spelling == HS_EDGE_ITEM) &&
            heap->retained[child] >= least_bytes && hs_heap_length(heap, child) >= LONG_COLLECTION &&
            hs_heap_is_collection(heap, child) &&
            strcmp(hs_graph_type(&heap->graph, child)->name, "tuple") != 0)
            return true;
    }
    return false;
}

/* A collector is one of a few objects of its class, with most of its retained size in one long collection. */
static bool is_collector(const struct hs_splitter *splitter, hs_node node)
{
    const struct hs_heap *heap = splitter->heap;
    uint64_t most = heap->retained[node] / 4 * 3;
    return !hs_heap_has_flag(heap, node, HS_TYPE_BUILTIN) && hs_heap_length(heap, node) <= SOME_PARTS &&
           splitter->types[heap->graph.nodes.items[node].type].count < MANY_INSTANCES &&
           (has_long_collection(splitter, node, most) ||
            has_long_collection(splitter, hs_heap_follow(heap, node, HS_EDGE_ATTRIBUTES), most));
}

/* In a short list of environments that each fill a list, the inner lists grow, so they get the rows. */
static bool is_sequence_of_collectors(const struct hs_splitter *splitter, hs_node node)
{
    uint32_t count = 0;
    if (hs_heap_role(splitter->heap, node) != HS_ROLE_SEQUENCE ||
        hs_heap_length(splitter->heap, node) >= MANY_INSTANCES)
        return false;
    hs_graph_each_edge (edge, &splitter->heap->graph, node) {
        hs_node child = significant_content(splitter, edge);
        if (child == HS_NO_NODE)
            continue;
        if (hs_edge_spelling(splitter->heap->graph.edge_labels.items[edge]) != HS_EDGE_INDEX ||
            !is_collector(splitter, child))
            return false;
        count++;
    }
    return count > 0;
}

static bool is_sequence_of_parts(const struct hs_splitter *splitter, hs_node node)
{
    struct parts parts;
    if (hs_heap_length(splitter->heap, node) > SOME_PARTS || !count_parts(splitter, node, &parts) ||
        parts.has_significant_key)
        return false;
    return are_distinct_namespaces(&parts) || is_sequence_of_collectors(splitter, node);
}

static bool is_attribute_dict(const struct hs_heap *heap, hs_node node)
{
    uint32_t seen = 0;
    hs_each_referrer (referrer, &heap->referrers, node) {
        if (++seen > MOST_REFERRERS_SEEN)
            break;
        if (referrer->is_internal || (!hs_heap_is_collection(heap, referrer->node) &&
                                      hs_heap_follow(heap, referrer->node, HS_EDGE_ATTRIBUTES) == node))
            return true;
    }
    return false;
}

static bool has_twin_in(const struct hs_splitter *splitter, hs_node collection, hs_node node)
{
    const struct hs_graph *graph = &splitter->heap->graph;
    uint32_t seen = 0;
    hs_graph_each_edge (edge, graph, collection) {
        hs_node child = significant_content(splitter, edge);
        if (child != HS_NO_NODE && child != node &&
            graph->nodes.items[child].type == graph->nodes.items[node].type)
            return true;
        if (++seen > SOME_PARTS)
            break;
    }
    return false;
}

/* A record is one of many similar objects. It is not split: the holder is the list of records. */
static bool is_record(const struct hs_splitter *splitter, hs_node node)
{
    const struct hs_heap *heap = splitter->heap;
    const struct hs_type_total *type = &splitter->types[heap->graph.nodes.items[node].type];
    bool dwarfs_its_kind =
        heap->retained[node] >= DWARFING_BYTES && heap->retained[node] > type->retained / 10 * 9;
    if (dwarfs_its_kind || hs_heap_has_flag(heap, node, HS_TYPE_MODEL | HS_TYPE_OPTIMIZER))
        return false;
    if (type->count >= MANY_INSTANCES && !hs_heap_has_flag(heap, node, HS_TYPE_BUILTIN))
        return true;
    uint32_t seen = 0;
    hs_each_referrer (referrer, &heap->referrers, node) {
        hs_node holder = referrer->node;
        if (++seen > MOST_REFERRERS_SEEN)
            break;
        if (hs_heap_is_collection(heap, holder) && !(splitter->marks[holder] & HS_MARK_NAMED_ROOT) &&
            has_twin_in(splitter, holder, node) && !is_attribute_dict(heap, holder) &&
            !is_sequence_of_collectors(splitter, holder) &&
            !(hs_heap_role(heap, holder) == HS_ROLE_MAPPING && is_dict_of_parts(splitter, holder)))
            return true;
    }
    return false;
}

/* A named tuple, or a subclass of dict or list, that is used as an object. */
static bool is_collection_with_names(const struct hs_splitter *splitter, hs_node node)
{
    return is_collector(splitter, node) && !is_record(splitter, node);
}

/* A wrapper is an iterator, a thread's state or another C object that only leads to a namespace. */
static bool is_wrapper(const struct hs_splitter *splitter, hs_node node)
{
    struct parts parts;
    enum hs_kind kind = hs_heap_kind(splitter->heap, node);
    if (kind > HS_KIND_OBJECT || !count_parts(splitter, node, &parts) || parts.count > FEW_PARTS ||
        parts.tensors)
        return false;
    if (kind == HS_KIND_SYNTHETIC)
        return true;
    hs_graph_each_edge (edge, &splitter->heap->graph, node) {
        hs_node child = significant_content(splitter, edge);
        /* A leaf leads to no name. From 3.15 a bytearray's buffer is one. */
        if (child == HS_NO_NODE || !splitter->heap->graph.nodes.items[child].edge_count ||
            hs_heap_kind(splitter->heap, child) == HS_KIND_SCANNED)
            continue;
        enum hs_role role = hs_heap_role(splitter->heap, child);
        if (role == HS_ROLE_OTHER || role == HS_ROLE_GENERATOR ||
            (role == HS_ROLE_INSTANCE && !is_record(splitter, child)) ||
            (role == HS_ROLE_SEQUENCE && is_sequence_of_parts(splitter, child)))
            return true;
    }
    return are_distinct_namespaces(&parts);
}

/* A contextvars.Context is split, so that each context variable gets its own row. */
static bool is_context(const struct hs_heap *heap, hs_node node)
{
    hs_node table = hs_heap_role(heap, node) == HS_ROLE_MAPPING && hs_heap_length(heap, node) == HS_UNKNOWN
                        ? hs_heap_follow(heap, node, HS_EDGE_HIDDEN)
                        : HS_NO_NODE;
    return hs_is_context_table(heap, table == HS_NO_NODE ? node : table);
}

bool hs_should_split(const struct hs_splitter *splitter, struct hs_position position)
{
    hs_node node = position.node;
    if (position.slot != HS_SLOT_VALUE || splitter->marks[node] & HS_MARK_NAMED_ROOT ||
        is_context(splitter->heap, node))
        return true;
    switch (hs_heap_role(splitter->heap, node)) {
    case HS_ROLE_MODULE:
    case HS_ROLE_CLASS:
    case HS_ROLE_FUNCTION:
    case HS_ROLE_GENERATOR:
    case HS_ROLE_CELL:
        return true;
    case HS_ROLE_INSTANCE:
        return !is_record(splitter, node);
    case HS_ROLE_MAPPING:
        /* vars(x) in a variable must not hide x's attributes, which are named from x. */
        return !is_attribute_dict(splitter->heap, node) &&
               (is_dict_of_parts(splitter, node) || is_collection_with_names(splitter, node));
    case HS_ROLE_SEQUENCE:
        return (hs_position_is_arguments(splitter->heap, position) &&
                hs_heap_length(splitter->heap, node) <= FEW_PARTS) ||
               is_sequence_of_parts(splitter, node) || is_collection_with_names(splitter, node);
    case HS_ROLE_OTHER:
        return is_wrapper(splitter, node);
    default:
        return false;
    }
}

static bool is_dict_of_submodules(const struct hs_heap *heap, hs_node dict)
{
    if (hs_heap_role(heap, dict) != HS_ROLE_MAPPING || hs_heap_length(heap, dict) < 2 ||
        hs_referrer_count(&heap->referrers, dict) > MOST_REFERRERS_SEEN)
        return false;
    hs_each_referrer (referrer, &heap->referrers, dict) {
        bool is_small = heap->graph.nodes.items[referrer->node].edge_count <= LONGEST_DICT_OF_PARTS;
        uint32_t edge = is_small ? hs_graph_edge_between(&heap->graph, referrer->node, dict) : HS_NO_EDGE;
        if (edge != HS_NO_EDGE && hs_step_is_named(heap, edge, "_modules"))
            return true;
    }
    return false;
}

bool hs_is_submodule(const struct hs_heap *heap, hs_node model)
{
    uint32_t seen = 0;
    hs_each_referrer (referrer, &heap->referrers, model) {
        if (is_dict_of_submodules(heap, referrer->node))
            return true;
        if (++seen > MOST_REFERRERS_SEEN)
            break;
    }
    return false;
}
