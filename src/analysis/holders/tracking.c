#include "analysis/holders/tracking.h"

#include "analysis/groups.h"
#include "analysis/holders/marks.h"
#include "base/hash.h"

enum {
    MOST_VARIABLES = 1 << 16, /* apart from the places, which are all recorded */
    WIDEST_PARENT = 512,      /* the items of a longer collection never get names of their own */
};

struct entry {
    struct hs_tracked variable;
    struct hs_position position;
    uint32_t label; /* the place whose rows it is counted in */
};

struct recorder {
    const struct hs_heap *heap;
    const hs_rows *rows;
    uint32_t *entry_of;           /* for each node */
    HS_VEC(struct entry) entries; /* the first ones are the places, in order */
    size_t most_entries;
};

/* Malloc reuses addresses, so the type, the first referent and a tensor's size must agree too. */
static uint64_t object_key(const struct hs_heap *heap, hs_node node)
{
    struct hs_tensor_facts facts;
    if (hs_heap_kind(heap, node) != HS_KIND_OBJECT)
        return 0;
    uint64_t key = hs_hash_u64(hs_graph_address(&heap->graph, node)) ^
                   hs_hash_string(hs_graph_type(&heap->graph, node)->name);
    hs_graph_each_edge (edge, &heap->graph, node) {
        if (hs_heap_content(heap, edge) != HS_NO_NODE) {
            key += hs_graph_address(&heap->graph, hs_heap_content(heap, edge));
            break;
        }
    }
    return hs_hash_u64(key + (hs_heap_tensor_facts(heap, node, &facts) ? facts.viewed_bytes : 0)) >> 1;
}

static uint32_t label_of(const struct recorder *recorder, hs_node node)
{
    return recorder->rows->items[recorder->heap->holder_of[node]].place;
}

/* Adds `entry`. If `edge` leads to it from its parent, its path goes on from the parent's. */
static void add(struct recorder *recorder, struct entry entry, uint32_t edge)
{
    const struct hs_heap *heap = recorder->heap;
    if (edge != HS_NO_EDGE && recorder->entries.items[entry.variable.parent].variable.path_key) {
        const struct entry *parent = &recorder->entries.items[entry.variable.parent];
        HS_AUTO_TEXT struct hs_text name = {0};
        enum hs_path_kind kind = hs_step_read(heap, parent->position, edge, &name);
        uint64_t key = parent->variable.path_key;
        entry.variable.path_key =
            kind ? (hs_hash_u64(key + kind) ^ hs_hash_string(hs_text_string(&name))) >> 1 : key;
        entry.position = hs_step_take(heap, parent->position, edge);
    }
    hs_node node = entry.position.node;
    if (entry.variable.kind != HS_TRACKED_GROUP) {
        entry.variable.object_key = object_key(heap, node);
        if (recorder->entry_of[node] == HS_NO_GROUP || entry.label == label_of(recorder, node))
            hs_groups_claim(heap, node, (uint32_t)recorder->entries.count, recorder->entry_of);
    }
    recorder->entries.items[recorder->entries.count++] = entry;
}

static void add_places(struct recorder *recorder, const struct hs_places *places)
{
    for (uint32_t index = 0; index < places->tree.count; index++) {
        const struct hs_place *place = &places->tree.items[index];
        bool is_group = place->pattern.count || (place->edge == HS_NO_EDGE && !place->is_split);
        struct hs_tracked variable = {.kind = is_group          ? HS_TRACKED_GROUP
                                              : place->is_split ? HS_TRACKED_NAMESPACE
                                                                : HS_TRACKED_HOLDER,
                                      .path_key = place->name ? hs_hash_string(place->name) >> 1 : 0,
                                      .parent = place->parent};
        add(recorder,
            (struct entry){variable, place->position, place->model == HS_NO_PLACE ? index : place->model},
            place->name ? HS_NO_EDGE : place->edge);
    }
}

/* The tensors that are folded into a model, the members of a pattern, and the roots that have no name. */
static void add_members(struct recorder *recorder, const struct hs_places *places)
{
    hs_vec_each (binding, &places->bindings) {
        bool has_path = binding->edge != HS_NO_EDGE;
        struct hs_tracked variable = {.kind = HS_TRACKED_MEMBER,
                                      .parent = has_path ? binding->parent : binding->place};
        if (recorder->entries.items[binding->place].variable.kind != HS_TRACKED_HOLDER &&
            places->marks[binding->node] & HS_MARK_SIGNIFICANT &&
            recorder->entries.count < recorder->most_entries)
            add(recorder, (struct entry){variable, hs_position_at(binding->node), binding->place},
                binding->edge);
    }
}

/* A large object inside a holder may have a row of its own at a later look: players[0].frames in players. */
static void add_if_large(struct recorder *recorder, hs_node node, hs_node dominator)
{
    const struct hs_heap *heap = recorder->heap;
    uint32_t parent = recorder->entry_of[node] = recorder->entry_of[dominator];
    if (heap->retained[node] < HS_NOTABLE_BYTES || hs_heap_kind(heap, node) != HS_KIND_OBJECT ||
        heap->graph.nodes.items[dominator].edge_count > WIDEST_PARENT || parent == HS_NO_GROUP ||
        recorder->entries.count >= recorder->most_entries)
        return;
    const struct entry *above = &recorder->entries.items[parent];
    uint32_t label = label_of(recorder, node);
    bool has_path = above->position.node == dominator && above->label == label;
    add(recorder, (struct entry){{.kind = HS_TRACKED_INNER, .parent = parent}, hs_position_at(node), label},
        has_path ? hs_graph_edge_between(&heap->graph, dominator, node) : HS_NO_EDGE);
}

/* A node counts under its nearest dominating entry if that is in its row, or else under the row's place. */
static void assign_nodes(struct recorder *recorder)
{
    const struct hs_dominators *dominators = &recorder->heap->dominators;
    for (size_t index = 1; index < dominators->count; index++) {
        hs_node ahead = dominators->order[HS_MIN(index + HS_HEAP_LOOKAHEAD, dominators->count - 1)];
        __builtin_prefetch(&recorder->entry_of[ahead]);
        __builtin_prefetch(&recorder->heap->retained[ahead]);
        __builtin_prefetch(&recorder->heap->holder_of[ahead]);
        __builtin_prefetch(&dominators->parent[ahead]);
        hs_node node = dominators->order[index];
        if (recorder->entry_of[node] == HS_NO_GROUP)
            add_if_large(recorder, node, dominators->parent[node]);
        uint32_t entry = recorder->entry_of[node];
        if (entry >= recorder->entries.count ||
            recorder->entries.items[entry].label != label_of(recorder, node))
            recorder->entry_of[node] = label_of(recorder, node);
    }
}

void hs_tracking_record(const struct hs_heap *heap, const struct hs_places *places, const hs_rows *rows,
                        struct hs_report *report)
{
    HS_AUTO_FREE uint32_t *entry_of = hs_groups_create(heap);
    HS_AUTO_FREE const struct hs_holder **row_of =
        hs_alloc(places->tree.count, sizeof(const struct hs_holder *));
    struct recorder recorder = {heap, rows, entry_of, .most_entries = places->tree.count + MOST_VARIABLES};
    /* With room for all of them, no entry is ever dropped, so every index in entry_of is valid. */
    if (!entry_of || !row_of || !hs_vec_reserve(&recorder.entries, recorder.most_entries))
        return;
    add_places(&recorder, places);
    add_members(&recorder, places);
    assign_nodes(&recorder);
    for (size_t row = rows->count; row-- > 0;)
        row_of[rows->items[row].place] = &report->holders.items[row];

    HS_AUTO_FREE struct hs_group_usage *usages =
        hs_groups_measure(heap, entry_of, recorder.entries.count, &report->arena);
    report->tracked.items = hs_arena_alloc(&report->arena, recorder.entries.count, sizeof(struct hs_tracked));
    for (size_t index = 0; usages && report->tracked.items && index < recorder.entries.count; index++) {
        struct hs_tracked *variable = &report->tracked.items[report->tracked.count++];
        *variable = recorder.entries.items[index].variable;
        variable->row = row_of[recorder.entries.items[index].label];
        variable->usage = usages[index].usage;
        variable->tensors = usages[index].tensors;
    }
    hs_vec_deinit(&recorder.entries);
}
