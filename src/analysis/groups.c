#include "analysis/groups.h"

struct hs_group_usage *hs_groups_measure(const struct hs_heap *heap, const uint32_t *group_of, size_t count,
                                         struct hs_arena *arena)
{
    const struct hs_graph *graph = &heap->graph;
    struct hs_group_usage *groups = hs_alloc(count, sizeof(*groups));
    if (!groups)
        return NULL;
    for (hs_node node = 0; node < graph->nodes.count; node++) {
        if (group_of[node] == HS_NO_GROUP)
            continue;
        struct hs_group_usage *group = &groups[group_of[node]];
        enum hs_kind kind = hs_heap_kind(heap, node);
        group->usage.host_bytes += (int64_t)heap->host_bytes[node];
        group->usage.graph_nodes += kind == HS_KIND_AUTOGRAD;
        group->tensors += kind == HS_KIND_TENSOR;
        group->objects += kind == HS_KIND_OBJECT;
    }
    hs_vec_each (share, &heap->native_shares)
        if (group_of[share->node] != HS_NO_GROUP)
            groups[group_of[share->node]].usage.native_bytes += (int64_t)share->bytes;
    hs_vec_each (payload, &graph->payloads) {
        if (group_of[payload->owner] == HS_NO_GROUP || payload->device >= graph->devices.count)
            continue;
        struct hs_usage *usage = &groups[group_of[payload->owner]].usage;
        if (!usage->tensor_bytes)
            usage->tensor_bytes = hs_arena_alloc(arena, graph->devices.count, sizeof(int64_t));
        if (usage->tensor_bytes)
            usage->tensor_bytes[payload->device] += (int64_t)payload->size;
    }
    return groups;
}

uint32_t *hs_groups_create(const struct hs_heap *heap)
{
    uint32_t *group_of = hs_alloc_faulted(heap->graph.nodes.count, sizeof(*group_of));
    return group_of ? memset(group_of, 0xff, heap->graph.nodes.count * sizeof(*group_of)) : NULL;
}

void hs_groups_claim(const struct hs_heap *heap, hs_node node, uint32_t group, uint32_t *group_of)
{
    struct hs_tensor_facts facts;
    group_of[node] = group;
    if (!hs_heap_tensor_facts(heap, node, &facts))
        return;
    hs_node implementation = hs_heap_follow(heap, node, HS_EDGE_HIDDEN);
    if (implementation != HS_NO_NODE)
        group_of[implementation] = group;
    if (facts.storage != HS_NO_NODE)
        group_of[facts.storage] = group;
}

void hs_groups_spread(const struct hs_heap *heap, uint32_t *group_of)
{
    for (size_t index = 1; index < heap->dominators.count; index++) {
        hs_node node = heap->dominators.order[index];
        if (group_of[node] == HS_NO_GROUP)
            group_of[node] = group_of[heap->dominators.parent[node]];
    }
}
