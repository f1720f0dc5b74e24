/* Optimizer state for parameters that nothing else uses any more. */
#include "analysis/findings/rules.h"

#define NOTABLE_BYTES (16 * (int64_t)HS_MIB)

static bool is_held_only_by(const struct hs_heap *heap, hs_node tensor, hs_node holder)
{
    hs_each_referrer (referrer, &heap->referrers, tensor)
        if (referrer->node != holder && hs_heap_kind(heap, referrer->node) <= HS_KIND_FRAME)
            return false;
    return true;
}

void hs_find_stale_optimizer_state(struct hs_inquiry *inquiry)
{
    const struct hs_heap *heap = inquiry->heap;
    hs_vec_each (suspect, &inquiry->suspects) {
        if (hs_heap_role(heap, suspect->head) != HS_ROLE_MAPPING ||
            !hs_suspect_is_in_optimizer(inquiry, suspect))
            continue;
        int64_t stale = 0;
        int64_t bytes = 0;
        hs_graph_each_edge (edge, &heap->graph, suspect->head) {
            hs_edge_label label = heap->graph.edge_labels.items[edge];
            hs_node key = hs_edge_spelling(label) == HS_EDGE_ITEM
                              ? hs_graph_find(&heap->graph, hs_edge_value(label))
                              : HS_NO_NODE;
            if (key == HS_NO_NODE || hs_heap_role(heap, key) != HS_ROLE_TENSOR ||
                !is_held_only_by(heap, key, suspect->head))
                continue;
            stale++;
            bytes += (int64_t)(heap->retained[key] + heap->retained[heap->graph.edge_targets.items[edge]]);
        }
        if (bytes >= NOTABLE_BYTES)
            hs_accuse(inquiry, suspect, "optimizer-stale-state", bytes,
                      "When you replace a parameter, call optimizer.state.pop(old), or make a new optimizer.",
                      "%s keeps %s parameters that are in no param group any more, with their state (%s).",
                      suspect->holder->path, hs_count_label(stale).text, hs_bytes_label(bytes).text);
    }
}
