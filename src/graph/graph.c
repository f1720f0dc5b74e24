#include "graph/graph.h"

#include <string.h>

#define LARGEST_BLOCK (2 * HS_GIB)
/* Far above any real allocation, and it bounds the blocks that one corrupt length can make. */
#define LARGEST_ALLOCATION (4096 * HS_GIB)
enum {
    SHORTEST_SPLIT = 1 << 13
};

struct hs_error *hs_graph_init(struct hs_graph *graph)
{
    *graph = (struct hs_graph){.index = hs_alloc(1, sizeof(struct hs_node_index))};
    hs_graph_add_type(graph, (struct hs_type){.name = "", .kind = HS_KIND_SYNTHETIC});
    if (!graph->index || !graph->types.count || hs_graph_add_node(graph, 0, 0, HS_UNCOUNTED) != HS_TOP_NODE)
        return hs_error_no_memory();
    return NULL;
}

void hs_graph_deinit_arrays(struct hs_graph *graph)
{
    hs_vec_deinit(&graph->nodes);
    hs_vec_deinit(&graph->sorts);
    hs_vec_deinit(&graph->unlisted_bytes);
    hs_vec_deinit(&graph->edge_targets);
    hs_vec_deinit(&graph->edge_labels);
    hs_vec_deinit(&graph->blocks);
    hs_vec_deinit(&graph->opaque);
    hs_vec_deinit(&graph->folded);
    hs_vec_deinit(&graph->late_edges);
    hs_vec_deinit(&graph->roots);
    hs_vec_deinit(&graph->parts);
    hs_vec_deinit(&graph->notes);
}

void hs_graph_deinit(struct hs_graph *graph)
{
    hs_graph_deinit_arrays(graph);
    hs_vec_deinit(&graph->payloads);
    hs_vec_deinit(&graph->devices);
    hs_vec_deinit(&graph->desks);
    hs_arena_deinit(&graph->arena);
    if (graph->index)
        hs_arena_deinit(&graph->index->tables);
    hs_free(graph->index);
    graph->index = NULL;
}

uint32_t hs_graph_add_type(struct hs_graph *graph, struct hs_type type)
{
    if (graph->types.count == graph->types.capacity) {
        size_t capacity = 2 * graph->types.capacity + 1;
        struct hs_type *items = hs_arena_alloc(&graph->arena, capacity, sizeof(*items));
        if (!items)
            return 0;
        if (graph->types.count)
            memcpy(items, graph->types.items, graph->types.count * sizeof(*items));
        graph->types.items = items;
        graph->types.capacity = capacity;
    }
    type.name = hs_arena_string(&graph->arena, type.name);
    graph->types.items[graph->types.count] = type;
    return (uint32_t)graph->types.count++;
}

uint32_t hs_graph_device(struct hs_graph *graph, const char *name)
{
    for (uint32_t device = 0; device < graph->devices.count; device++)
        if (strcmp(graph->devices.items[device], name) == 0)
            return device;
    name = hs_arena_string(&graph->arena, name);
    return hs_vec_push(&graph->devices, name) ? (uint32_t)graph->devices.count - 1 : 0;
}

hs_node hs_graph_add_node(struct hs_graph *graph, hs_addr address, uint32_t type, uint32_t references)
{
    hs_node node = (hs_node)graph->nodes.count;
    /* At the limit, reserving SIZE_MAX fails, and is counted as any failed allocation is. */
    size_t wanted = node < HS_INDEX_NODE_LIMIT ? (size_t)node + 1 : SIZE_MAX;
    if (address % sizeof(hs_addr) || !hs_vec_reserve(&graph->nodes, wanted) ||
        !hs_vec_reserve(&graph->sorts, wanted) || !hs_vec_reserve(&graph->unlisted_bytes, wanted) ||
        (address && !graph->is_draft && !hs_index_add(graph->index, address, node)))
        return HS_NO_NODE;
    if (graph->is_draft)
        *hs_graph_recent(graph, address) = node;
    graph->unlisted_bytes.items[graph->unlisted_bytes.count++] = 0;
    graph->nodes.items[graph->nodes.count++] =
        (struct hs_node_info){.address = address, .type = type, .references = references};
    const struct hs_type *info = &graph->types.items[type];
    graph->sorts.items[graph->sorts.count++] = (uint8_t)(info->role * HS_KIND_COUNT + info->kind);
    return node;
}

static void move_edges_to_end(struct hs_graph *graph, struct hs_node_info *info)
{
    size_t end = graph->edge_targets.count;
    memcpy(graph->edge_targets.items + end, graph->edge_targets.items + info->first_edge,
           info->edge_count * sizeof(hs_node));
    memcpy(graph->edge_labels.items + end, graph->edge_labels.items + info->first_edge,
           info->edge_count * sizeof(hs_edge_label));
    for (uint32_t edge = 0; edge < info->edge_count; edge++)
        graph->edge_labels.items[info->first_edge + edge] |= HS_EDGE_DROPPED;
    graph->edge_targets.count = graph->edge_labels.count = end + info->edge_count;
}

bool hs_graph_open_edges(struct hs_graph *graph, hs_node from, size_t count)
{
    struct hs_node_info *info = &graph->nodes.items[from];
    size_t end = graph->edge_targets.count;
    bool is_last = info->first_edge + info->edge_count == end;
    size_t wanted = end + count + (is_last ? 0 : info->edge_count);
    /* At the limit, reserving SIZE_MAX fails, and is counted as any failed allocation is. */
    if (wanted > HS_MOST_EDGES)
        wanted = SIZE_MAX;
    if (!hs_vec_reserve(&graph->edge_targets, wanted) || !hs_vec_reserve(&graph->edge_labels, wanted))
        return false;
    if (!is_last) {
        if (info->edge_count)
            move_edges_to_end(graph, info);
        info->first_edge = (uint32_t)end;
    }
    graph->edge_targets.count = graph->edge_labels.count = wanted;
    info->edge_count += (uint32_t)count;
    return true;
}

void hs_graph_add_any_block(struct hs_graph *graph, hs_node owner, hs_addr address, uint64_t size,
                            enum hs_block_class class)
{
    if (owner == HS_NO_NODE || size > LARGEST_ALLOCATION)
        return;
    while (size) {
        uint32_t part = (uint32_t)HS_MIN(size, LARGEST_BLOCK);
        hs_vec_push(&graph->blocks,
                    (struct hs_block){.address = address, .class = class, .size = part, .owner = owner});
        address += part;
        size -= part;
    }
}

void hs_graph_add_opaque(struct hs_graph *graph, hs_node owner, struct hs_range range)
{
    if (owner != HS_NO_NODE && range.start < range.end && range.end - range.start <= LARGEST_BLOCK)
        hs_vec_push(&graph->opaque,
                    (struct hs_opaque){range.start, (uint32_t)(range.end - range.start), owner});
}

void hs_graph_add_root(struct hs_graph *graph, hs_node node, enum hs_root root, const char *name)
{
    if (node == HS_NO_NODE)
        return;
    name = name && !graph->is_draft ? hs_arena_string(&graph->arena, name) : name;
    hs_vec_push(&graph->roots, (struct hs_root_entry){.node = node, .root = root, .name = name});
}

void hs_graph_add_note(struct hs_graph *graph, hs_node node, const void *bytes, size_t size)
{
    enum hs_kind kind = hs_graph_kind(graph, node);
    if (!graph->is_draft)
        graph->walkers[kind].take_note(graph->walkers[kind].context, node, bytes);
    else if (hs_vec_push(&graph->notes, (struct hs_node_note){.node = node}))
        memcpy(hs_vec_last(&graph->notes)->bytes, bytes, size);
}

bool hs_graph_split(struct hs_graph *graph, struct hs_part items)
{
    items.end = items.first + items.count;
    return items.count >= SHORTEST_SPLIT && (graph->is_draft || graph->desks.count) &&
           hs_vec_push(&graph->parts, items);
}

void hs_graph_trim(struct hs_graph *graph)
{
    hs_vec_trim(&graph->nodes);
    hs_vec_trim(&graph->edge_targets);
    hs_vec_trim(&graph->edge_labels);
    hs_vec_trim(&graph->blocks);
}
