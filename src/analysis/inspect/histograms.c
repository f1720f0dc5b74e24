#include "analysis/inspect/histograms.h"

#include "analysis/inspect/saved.h"
#include "analysis/native_rows.h"
#include "base/hash.h"

enum {
    MOST_ENTRIES = 12
};
enum list {
    TYPES,
    TENSORS,
    GRAPH_NODES,
    SAVED,
    SAVED_IN_WORDS,
    NATIVE
};

struct entry {
    uint32_t group;
    enum list list;
    hs_node example;
    uint32_t type; /* in the graph, of an object or a graph node */
    uint32_t edge; /* for a saved tensor; for native blocks, the index of their kind */
    int64_t count, bytes;
};

struct counter {
    const struct hs_heap *heap;
    const uint32_t *group_of;
    HS_VEC(struct entry) entries;
    struct hs_map positions; /* from a hash of group, list and sort to an entry, plus one */
    uint32_t *recent;        /* for each type: its latest entry, plus one */
    uint8_t *is_counted;     /* for each storage: the lists that have its bytes already */
};

void hs_tensor_spell(const struct hs_tensor_facts *facts, struct hs_text *text)
{
    hs_text_printf(text, "%s[", facts->dtype);
    for (uint32_t index = 0; index < HS_MIN(facts->dimensions, HS_MOST_DIMENSIONS); index++)
        hs_text_printf(text, index ? ", %lld" : "%lld", (long long)facts->sizes[index]);
    hs_text_append(text, facts->dimensions > HS_MOST_DIMENSIONS ? ", ...]" : "]");
}

uint64_t hs_tensor_sort(const struct hs_tensor_facts *facts)
{
    uint64_t sort = (uintptr_t)facts->dtype + facts->dimensions;
    for (uint32_t index = 0; index < HS_MIN(facts->dimensions, HS_MOST_DIMENSIONS); index++)
        sort = hs_hash_u64(sort) + (uint64_t)facts->sizes[index];
    return sort;
}

/* Gives the entry's position plus one, or 0. */
static uint32_t add(struct counter *counter, uint64_t sort, struct entry entry)
{
    uint64_t key = hs_hash_u64(sort) ^ ((uint64_t)entry.group << 3 | entry.list);
    uint64_t *position = hs_map_insert(&counter->positions, key & INT64_MAX);
    if (position && *position) {
        counter->entries.items[*position - 1].count += HS_MAX(entry.count, 1);
        counter->entries.items[*position - 1].bytes += entry.bytes;
    } else if (position && hs_vec_push(&counter->entries, entry)) {
        hs_vec_last(&counter->entries)->count = HS_MAX(entry.count, 1);
        *position = counter->entries.count;
    }
    return position ? (uint32_t)*position : 0;
}

/* Most objects are in the same group as the last of their type, which spares the look-up. */
static void add_object(struct counter *counter, hs_node node, uint32_t group, enum list list)
{
    uint32_t type = counter->heap->graph.nodes.items[node].type;
    int64_t bytes = (int64_t)counter->heap->host_bytes[node];
    uint32_t *recent = &counter->recent[type];
    if (*recent && counter->entries.items[*recent - 1].group == group) {
        counter->entries.items[*recent - 1].count++;
        counter->entries.items[*recent - 1].bytes += bytes;
    } else {
        *recent =
            add(counter, type,
                (struct entry){.group = group, .list = list, .example = node, .type = type, .bytes = bytes});
    }
}

/* A storage's bytes count once in each list, and only in the group that has the storage. */
static int64_t take_storage(struct counter *counter, hs_node storage, uint32_t group, enum list list)
{
    if (storage == HS_NO_NODE || counter->group_of[storage] != group ||
        counter->is_counted[storage] >> list & 1)
        return 0;
    counter->is_counted[storage] |= 1 << list;
    return (int64_t)hs_heap_payload(counter->heap, storage);
}

static void add_tensor(struct counter *counter, hs_node node, uint32_t group)
{
    struct hs_tensor_facts facts;
    if (!hs_torch_tensor_shape(counter->heap->torch, node, &facts))
        return;
    int64_t bytes = take_storage(counter, facts.storage, group, TENSORS);
    add(counter, hs_tensor_sort(&facts),
        (struct entry){.group = group, .list = TENSORS, .example = node, .bytes = bytes});
}

static void add_saved_tensors(struct counter *counter, hs_node node, uint32_t group)
{
    const struct hs_graph *graph = &counter->heap->graph;
    hs_graph_each_edge (edge, graph, node) {
        hs_edge_label label = graph->edge_labels.items[edge];
        hs_node saved = hs_heap_content(counter->heap, edge);
        if (saved == HS_NO_NODE || hs_heap_kind(counter->heap, saved) != HS_KIND_TENSOR ||
            hs_edge_spelling(label) != HS_EDGE_FIELD ||
            !hs_starts_with(hs_edge_field_name(label), HS_SAVED_PREFIX))
            continue;
        uint64_t sort = hs_hash_string(hs_edge_field_name(label)) + graph->nodes.items[node].type;
        for (enum list list = SAVED; list <= SAVED_IN_WORDS; list++)
            add(counter, sort,
                (struct entry){group, list, node, graph->nodes.items[node].type, edge, 0,
                               take_storage(counter, hs_torch_storage_of(graph, saved), group, list)});
    }
}

/* The owner has been counted with their bytes. */
static void add_folded(struct counter *counter, const struct hs_folded *folded, uint32_t group)
{
    uint32_t owner_type = counter->heap->graph.nodes.items[folded->owner].type;
    add(counter, folded->type,
        (struct entry){group, TYPES, folded->owner, folded->type, .count = folded->count,
                       .bytes = folded->bytes});
    uint32_t owner =
        add(counter, owner_type,
            (struct entry){group, TYPES, folded->owner, owner_type, .bytes = -(int64_t)folded->bytes});
    if (owner)
        counter->entries.items[owner - 1].count--;
}

static const char *name_entry(const struct hs_heap *heap, const struct entry *entry, struct hs_arena *arena)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    struct hs_tensor_facts facts;
    if (entry->list == NATIVE)
        return hs_native_kind_name(heap, &heap->native.kinds.items[entry->edge], arena);
    const char *type = heap->graph.types.items[entry->type].name;
    const char *field = entry->list < SAVED ? NULL
                                            : hs_edge_field_name(heap->graph.edge_labels.items[entry->edge]) +
                                                  strlen(HS_SAVED_PREFIX);
    if (entry->list == TENSORS && hs_heap_tensor_facts(heap, entry->example, &facts))
        hs_tensor_spell(&facts, &name);
    else if (entry->list == SAVED_IN_WORDS)
        hs_saved_tensor_describe(type, field, &name);
    else
        hs_text_printf(&name, "%s%s%s", type, field ? "." : "", field ? field : "");
    return hs_arena_string(arena, hs_text_string(&name));
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    if (a->group != b->group || a->list != b->list)
        return a->group != b->group ? HS_ORDER(a->group, b->group) : HS_ORDER(a->list, b->list);
    if (a->bytes != b->bytes && a->list != GRAPH_NODES)
        return HS_ORDER(b->bytes, a->bytes);
    return a->count != b->count ? HS_ORDER(b->count, a->count) : HS_ORDER(a->example, b->example);
}

static void publish(struct counter *counter, struct hs_contents **contents, struct hs_arena *arena)
{
    hs_vec_sort(&counter->entries, compare_entries);
    hs_vec_each (entry, &counter->entries) {
        struct hs_contents *into = contents[entry->group];
        hs_subtotals *lists[] = {&into->types, &into->tensors,        &into->graph_nodes,
                                 &into->saved, &into->saved_in_words, &into->native};
        hs_subtotals *list = lists[entry->list];
        if (!list->items)
            list->items = hs_arena_alloc(arena, MOST_ENTRIES + 1, sizeof(struct hs_subtotal));
        if (!list->items)
            return;
        if (list->count <= MOST_ENTRIES) {
            list->items[list->count].name =
                list->count < MOST_ENTRIES ? name_entry(counter->heap, entry, arena) : HS_OTHERS;
            list->count++;
        }
        hs_vec_last(list)->count += entry->count;
        hs_vec_last(list)->bytes += entry->bytes;
    }
}

void hs_histograms_fill(const struct hs_heap *heap, const uint32_t *group_of, struct hs_contents **contents,
                        size_t count, struct hs_arena *arena)
{
    HS_AUTO_FREE uint8_t *is_counted = hs_alloc(heap->graph.nodes.count, 1);
    HS_AUTO_FREE uint32_t *recent = hs_alloc(heap->graph.types.count, sizeof(*recent));
    struct counter counter = {.heap = heap, .group_of = group_of, .recent = recent, .is_counted = is_counted};
    for (hs_node node = 0; is_counted && recent && node < heap->graph.nodes.count; node++) {
        hs_heap_prefetch(heap, (size_t)node + HS_HEAP_LOOKAHEAD);
        uint32_t group = group_of[node];
        if (group >= count || !contents[group])
            continue;
        enum hs_kind kind = hs_heap_kind(heap, node);
        if (kind == HS_KIND_TENSOR)
            add_tensor(&counter, node, group);
        if (kind == HS_KIND_AUTOGRAD)
            add_saved_tensors(&counter, node, group);
        if (kind == HS_KIND_AUTOGRAD || kind == HS_KIND_OBJECT)
            add_object(&counter, node, group, kind == HS_KIND_OBJECT ? TYPES : GRAPH_NODES);
    }
    hs_vec_each (folded, &heap->graph.folded)
        if (group_of[folded->owner] < count && contents[group_of[folded->owner]])
            add_folded(&counter, folded, group_of[folded->owner]);
    hs_vec_each (kind, &heap->native.kinds) {
        uint32_t group = group_of[kind->owner];
        uint64_t sort = kind->type ? hs_hash_string(kind->type)
                                   : hs_hash_string(hs_graph_type(&heap->graph, kind->owner)->name) +
                                         kind->block_size + 1;
        if (group < count && contents[group])
            add(&counter, sort,
                (struct entry){group, NATIVE, kind->owner, 0, (uint32_t)(kind - heap->native.kinds.items),
                               (int64_t)kind->count, (int64_t)kind->bytes});
    }
    publish(&counter, contents, arena);
    hs_map_deinit(&counter.positions);
    hs_vec_deinit(&counter.entries);
}
