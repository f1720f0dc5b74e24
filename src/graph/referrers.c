#include "graph/referrers.h"

struct hs_error *hs_referrers_init(struct hs_referrers *referrers, const struct hs_graph *graph)
{
    size_t count = graph->nodes.count;
    uint32_t *first = hs_alloc_faulted(count + 1, sizeof(*first));
    *referrers = (struct hs_referrers){
        .first = first, .items = hs_alloc_faulted(graph->edge_targets.count, sizeof(struct hs_referrer))};
    if (!first || !referrers->items)
        return hs_error_no_memory();

    for (size_t edge = 0; edge < graph->edge_targets.count; edge++)
        first[graph->edge_targets.items[edge]] += !(graph->edge_labels.items[edge] & HS_EDGE_DROPPED);
    for (size_t node = 1; node <= count; node++)
        first[node] += first[node - 1];
    /* Each entry is now its run's end, and filling backwards leaves it at the run's start. */
    for (hs_node node = (hs_node)count; node-- > 0;) {
        hs_graph_each_edge (edge, graph, node) {
            hs_edge_label label = graph->edge_labels.items[edge];
            if (!(label & HS_EDGE_DROPPED))
                referrers->items[--first[graph->edge_targets.items[edge]]] =
                    (struct hs_referrer){.node = node, .is_internal = (label & HS_EDGE_INTERNAL) != 0};
        }
    }
    return NULL;
}

void hs_referrers_deinit(struct hs_referrers *referrers)
{
    hs_free(referrers->first);
    hs_free(referrers->items);
    *referrers = (struct hs_referrers){0};
}

uint32_t hs_graph_edge_between(const struct hs_graph *graph, hs_node from, hs_node to)
{
    hs_graph_each_edge (edge, graph, from)
        if (graph->edge_targets.items[edge] == to && !(graph->edge_labels.items[edge] & HS_EDGE_DROPPED))
            return edge;
    return HS_NO_EDGE;
}
