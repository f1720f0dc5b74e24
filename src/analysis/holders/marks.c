#include "analysis/holders/marks.h"

static void mark_named_roots(const struct hs_heap *heap, uint8_t *marks)
{
    hs_vec_each (entry, &heap->graph.roots) {
        if (entry->root > HS_ROOT_FRAME)
            continue;
        marks[entry->node] |= HS_MARK_NAMED_ROOT;
        hs_node globals = entry->root == HS_ROOT_MODULE
                              ? hs_heap_follow(heap, entry->node, HS_EDGE_ATTRIBUTES)
                              : HS_NO_NODE;
        if (globals != HS_NO_NODE)
            marks[globals] |= HS_MARK_NAMED_ROOT;
    }
}

uint8_t *hs_marks_create(const struct hs_heap *heap)
{
    uint8_t *marks = hs_alloc(heap->graph.nodes.count, sizeof(*marks));
    if (!marks)
        return NULL;
    mark_named_roots(heap, marks);

    HS_AUTO_VEC hs_nodes stack = {0};
    for (hs_node node = 1; node < heap->graph.nodes.count; node++) {
        if (hs_heap_kind(heap, node) == HS_KIND_AUTOGRAD)
            marks[node] |= HS_MARK_AUTOGRAD;
        if (heap->retained[node] >= HS_NOTABLE_BYTES || marks[node] & HS_MARK_AUTOGRAD)
            hs_vec_push(&stack, node);
    }
    hs_vec_each (payload, &heap->graph.payloads)
        hs_vec_push(&stack, payload->owner);
    hs_vec_each (resource, &heap->resources)
        if (resource->node != HS_NO_NODE &&
            (resource->kind != HS_RESOURCE_THREADS || resource->bytes >= (int64_t)HS_NOTABLE_BYTES))
            hs_vec_push(&stack, resource->node);
    hs_vec_each (node, &stack)
        marks[*node] |= HS_MARK_SIGNIFICANT;

    while (stack.count) {
        hs_node node = hs_vec_pop(&stack);
        if (marks[node] & HS_MARK_NAMED_ROOT)
            continue;
        hs_each_referrer (referrer, &heap->referrers, node) {
            if (!referrer->is_internal && !(marks[referrer->node] & HS_MARK_SIGNIFICANT)) {
                marks[referrer->node] |= HS_MARK_SIGNIFICANT;
                hs_vec_push(&stack, referrer->node);
            }
        }
    }
    return marks;
}
