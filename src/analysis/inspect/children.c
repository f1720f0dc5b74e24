#include "analysis/inspect/children.h"

#include "analysis/groups.h"

enum {
    MOST_CHILDREN = 10,
    MOST_SILENT_STEPS = 16,
    MOST_PARTS_OF_MODEL = 100000
};

struct child {
    struct hs_position from;
    uint32_t edge;
    uint64_t size;
    size_t parent;
};
typedef HS_VEC(struct child) children;

/* `best` stays sorted, largest first. */
static void offer(struct child best[MOST_CHILDREN], size_t *count, struct child child)
{
    size_t place = *count < MOST_CHILDREN ? (*count)++ : MOST_CHILDREN;
    for (; place && best[place - 1].size < child.size; place--)
        if (place < MOST_CHILDREN)
            best[place] = best[place - 1];
    if (place < MOST_CHILDREN)
        best[place] = child;
}

static bool is_silent(const struct hs_heap *heap, struct hs_position from, uint32_t edge)
{
    enum hs_spelling spelling = hs_edge_spelling(heap->graph.edge_labels.items[edge]);
    HS_AUTO_TEXT struct hs_text name = {0};
    return spelling != HS_EDGE_INDEX && (spelling != HS_EDGE_ITEM || from.slot != HS_SLOT_VALUE) &&
           hs_step_read(heap, from, edge, &name) == HS_PATH_SILENT;
}

static void choose_children(const struct hs_heap *heap, const uint32_t *group_of,
                            const struct hs_parent *parent, size_t index, children *chosen)
{
    struct child best[MOST_CHILDREN];
    size_t count = 0;
    struct hs_position open[MOST_SILENT_STEPS] = {parent->position};
    for (size_t next = 0, opened = 1; next < opened; next++) {
        hs_graph_each_edge (edge, &heap->graph, open[next].node) {
            hs_node node = hs_heap_content(heap, edge);
            if (node == HS_NO_NODE || node == parent->position.node || group_of[node] != parent->group)
                continue;
            if (!is_silent(heap, open[next], edge))
                offer(best, &count, (struct child){open[next], edge, heap->retained[node], index});
            else if (opened < MOST_SILENT_STEPS)
                open[opened++] = hs_step_take(heap, open[next], edge);
        }
    }
    for (size_t place = 0; place < count; place++)
        hs_vec_push(chosen, best[place]);
}

/* A model's parameters are shared with its optimizer, so dominators do not give them to their layers. */
static void claim_layer(const struct hs_heap *heap, struct hs_position layer, uint32_t child,
                        uint32_t *child_of)
{
    HS_AUTO_VEC HS_VEC(struct hs_position) stack = {0};
    hs_vec_push(&stack, layer);
    for (size_t seen = 0; stack.count && seen < MOST_PARTS_OF_MODEL; seen++) {
        struct hs_position from = hs_vec_pop(&stack);
        hs_graph_each_edge (edge, &heap->graph, from.node) {
            if (hs_heap_content(heap, edge) == HS_NO_NODE)
                continue;
            struct hs_position to = hs_step_take(heap, from, edge);
            bool is_part = to.slot != HS_SLOT_VALUE || from.slot > HS_SLOT_ATTRIBUTES ||
                           (hs_heap_role(heap, from.node) == HS_ROLE_TENSOR &&
                            hs_heap_role(heap, to.node) == HS_ROLE_TENSOR);
            if (is_part && child_of[to.node] == HS_NO_GROUP) {
                child_of[to.node] = child;
                hs_vec_push(&stack, to);
            }
        }
    }
}

static void assign_nodes(const struct hs_heap *heap, const uint32_t *group_of,
                         const struct hs_parent *parents, const children *chosen, uint32_t *child_of)
{
    for (uint32_t index = 0; index < chosen->count; index++) {
        const struct child *child = &chosen->items[index];
        struct hs_position position = hs_step_take(heap, child->from, child->edge);
        if (child_of[position.node] == HS_NO_GROUP)
            child_of[position.node] = index;
        if (child->from.slot > HS_SLOT_ATTRIBUTES && child->from.slot != HS_SLOT_GLOBALS)
            claim_layer(heap, position, index, child_of);
    }
    hs_groups_spread(heap, child_of);
    for (hs_node node = 0; node < heap->graph.nodes.count; node++)
        if (child_of[node] != HS_NO_GROUP &&
            parents[chosen->items[child_of[node]].parent].group != group_of[node])
            child_of[node] = HS_NO_GROUP;
}

static int64_t size_of(const struct hs_heap *heap, const struct hs_usage *usage)
{
    int64_t size = usage->host_bytes;
    for (size_t device = 0; usage->tensor_bytes && device < heap->graph.devices.count; device++)
        size += usage->tensor_bytes[device];
    return size;
}

static void publish(const struct hs_heap *heap, const struct child *child, struct hs_usage usage,
                    const struct hs_parent *parent, struct hs_arena *arena)
{
    struct hs_contents *contents = parent->contents;
    if (!contents->children.items)
        contents->children.items = hs_arena_alloc(arena, MOST_CHILDREN, sizeof(struct hs_retained_child));
    if (!contents->children.items || !size_of(heap, &usage))
        return;
    struct hs_path path =
        hs_path_extend(arena, parent->path, hs_step_make(heap, child->from, child->edge, arena));
    struct hs_retained_child *parts = contents->children.items;
    size_t place = contents->children.count++;
    for (; place && size_of(heap, &parts[place - 1].usage) < size_of(heap, &usage); place--)
        parts[place] = parts[place - 1];
    const char *type = hs_heap_type_name(heap, heap->graph.edge_targets.items[child->edge]);
    parts[place] =
        (struct hs_retained_child){hs_path_print(arena, path), hs_arena_string(arena, type), usage, path};
}

void hs_children_find(const struct hs_heap *heap, const uint32_t *group_of, const struct hs_parent *parents,
                      size_t count, struct hs_arena *arena)
{
    HS_AUTO_VEC children chosen = {0};
    for (size_t index = 0; index < count; index++)
        if (parents[index].position.node != HS_TOP_NODE)
            choose_children(heap, group_of, &parents[index], index, &chosen);
    HS_AUTO_FREE uint32_t *child_of = chosen.count ? hs_groups_create(heap) : NULL;
    if (!child_of)
        return;
    assign_nodes(heap, group_of, parents, &chosen, child_of);
    HS_AUTO_FREE struct hs_group_usage *usages = hs_groups_measure(heap, child_of, chosen.count, arena);
    for (size_t index = 0; usages && index < chosen.count; index++)
        publish(heap, &chosen.items[index], usages[index].usage, &parents[chosen.items[index].parent], arena);
}
