#include "graph/roots.h"

enum {
    PREFETCH_STAGE = 8
};

enum tier {
    UNREACHED,
    NAMED,
    INTERPRETER,
    SCANNED,
    NATIVE,
    GARBAGE_SEEN,
    GARBAGE
};

struct settling {
    struct hs_graph *graph;
    uint32_t *found; /* counted edges into each node */
    uint8_t *tiers;
    hs_nodes queue;
    HS_VEC(uint32_t) scanned; /* the scanned edges that the floods have come to */
};

static enum tier tier_of_root(enum hs_root root)
{
    static const enum tier tiers[] = {[HS_ROOT_MODULE] = NAMED,
                                      [HS_ROOT_FRAME] = NAMED,
                                      [HS_ROOT_INTERPRETER] = INTERPRETER,
                                      [HS_ROOT_NATIVE] = NATIVE,
                                      [HS_ROOT_GARBAGE] = GARBAGE};
    return tiers[root];
}

static void count_references(struct settling *settling, struct hs_root_check *check)
{
    struct hs_graph *graph = settling->graph;
    const hs_edge_label uncertain = HS_EDGE_UNCOUNTED | HS_EDGE_GUESSED | HS_EDGE_SCANNED | HS_EDGE_DROPPED;
    HS_AUTO_VEC HS_VEC(uint32_t) guesses = {0};
    for (uint32_t edge = 0; edge < graph->edge_targets.count; edge++) {
        hs_edge_label flags = graph->edge_labels.items[edge] & uncertain;
        if (!flags)
            settling->found[graph->edge_targets.items[edge]]++;
        else if (flags == HS_EDGE_GUESSED)
            hs_vec_push(&guesses, edge);
    }
    hs_vec_each (edge, &guesses) {
        hs_node target = graph->edge_targets.items[*edge];
        if (settling->found[target] < graph->nodes.items[target].references)
            settling->found[target]++;
        else
            graph->edge_labels.items[*edge] |= HS_EDGE_DROPPED;
    }
    for (hs_node node = 0; node < graph->nodes.count; node++) {
        if (settling->found[node] > graph->nodes.items[node].references) {
            check->overcounted++;
            check->example = node;
        }
    }
}

/* The queue tells which nodes come next. Each is prefetched in two stages: the node, then its edges. */
static void prefetch_edges(const struct settling *settling, size_t next)
{
    const struct hs_graph *graph = settling->graph;
    const hs_nodes *queue = &settling->queue;
    if (next + PREFETCH_STAGE + PREFETCH_STAGE >= queue->count)
        return;
    __builtin_prefetch(&graph->nodes.items[queue->items[next + PREFETCH_STAGE + PREFETCH_STAGE]]);
    uint32_t edge = graph->nodes.items[queue->items[next + PREFETCH_STAGE]].first_edge;
    __builtin_prefetch(&graph->edge_targets.items[edge]);
    __builtin_prefetch(&graph->edge_labels.items[edge]);
}

/* Moves `start`, and all that it reaches, from tier `from` to `to`. False if `start` was not in `from`. */
static bool flood(struct settling *settling, hs_node start, enum tier from, enum tier to)
{
    struct hs_graph *graph = settling->graph;
    if (settling->tiers[start] != from)
        return false;
    settling->tiers[start] = to;
    settling->queue.count = 0;
    hs_vec_push(&settling->queue, start);
    for (size_t next = 0; next < settling->queue.count; next++) {
        prefetch_edges(settling, next);
        hs_node node = settling->queue.items[next];
        hs_graph_each_edge (edge, graph, node) {
            hs_node target = graph->edge_targets.items[edge];
            enum tier tier = settling->tiers[target];
            if (graph->edge_labels.items[edge] & HS_EDGE_DROPPED)
                continue;
            if (graph->edge_labels.items[edge] & HS_EDGE_SCANNED) {
                graph->edge_labels.items[edge] |= HS_EDGE_DROPPED;
                hs_vec_push(&settling->scanned, edge);
            } else if (tier == from) {
                settling->tiers[target] = to;
                hs_vec_push(&settling->queue, target);
            } else if (tier < to && tier != UNREACHED) {
                graph->edge_labels.items[edge] |= HS_EDGE_DROPPED;
            }
        }
    }
    return true;
}

static void flood_from_roots(struct settling *settling, enum tier tier)
{
    hs_vec_each (entry, &settling->graph->roots)
        if (tier_of_root(entry->root) == tier)
            flood(settling, entry->node, UNREACHED, tier);
}

/* A scanned edge is restored if its target has a reference to spare, and no stronger root has reached it. */
static void flood_through_scanned_edges(struct settling *settling)
{
    struct hs_graph *graph = settling->graph;
    for (size_t next = 0; next < settling->scanned.count; next++) {
        uint32_t edge = settling->scanned.items[next];
        hs_node target = graph->edge_targets.items[edge];
        uint32_t references = graph->nodes.items[target].references;
        bool is_unheld = settling->tiers[target] == UNREACHED || settling->tiers[target] == SCANNED;
        if (!is_unheld || references == HS_UNCOUNTED || references <= settling->found[target])
            continue;
        settling->found[target]++;
        graph->edge_labels.items[edge] &= ~HS_EDGE_DROPPED;
        flood(settling, target, UNREACHED, SCANNED);
    }
}

static void find_native_roots(struct settling *settling)
{
    struct hs_graph *graph = settling->graph;
    for (hs_node node = 0; node < graph->nodes.count; node++) {
        uint32_t references = graph->nodes.items[node].references;
        bool is_held =
            references == HS_UNCOUNTED ? !settling->found[node] : references > settling->found[node];
        if (settling->tiers[node] == UNREACHED && is_held)
            hs_graph_add_root(graph, node, HS_ROOT_NATIVE, NULL);
    }
    flood_from_roots(settling, NATIVE);
    /* An immortal object is never garbage, even in a cycle. */
    for (hs_node node = 0; node < graph->nodes.count; node++)
        if (graph->nodes.items[node].references == HS_UNCOUNTED && flood(settling, node, UNREACHED, NATIVE))
            hs_graph_add_root(graph, node, HS_ROOT_NATIVE, NULL);
}

enum {
    WORST_GARBAGE_RANK = 3
};

/* A cycle is best known by an instance of a Python class; else by an exception, a tensor or a function. */
static int garbage_rank(const struct hs_type *type)
{
    if (type->role == HS_ROLE_INSTANCE && !(type->flags & HS_TYPE_BUILTIN))
        return 0;
    if (type->kind == HS_KIND_OBJECT && (type->role == HS_ROLE_EXCEPTION || type->role == HS_ROLE_TENSOR))
        return 1;
    return type->role == HS_ROLE_FUNCTION ? 2 : WORST_GARBAGE_RANK;
}

/* Of the nodes that start a flood, a later one is never reached by an earlier one; so going back over them
   leaves just one for each cycle that nothing else leads to. */
static void find_garbage_roots(struct settling *settling)
{
    struct hs_graph *graph = settling->graph;
    HS_AUTO_VEC hs_nodes unreached = {0};
    HS_AUTO_VEC hs_nodes starts = {0};
    for (hs_node node = 0; node < graph->nodes.count; node++)
        if (settling->tiers[node] == UNREACHED)
            hs_vec_push(&unreached, node);
    for (int rank = 0; rank <= WORST_GARBAGE_RANK; rank++)
        hs_vec_each (node, &unreached)
            if (garbage_rank(hs_graph_type(graph, *node)) == rank &&
                flood(settling, *node, UNREACHED, GARBAGE_SEEN))
                hs_vec_push(&starts, *node);
    while (starts.count) {
        hs_node node = hs_vec_pop(&starts);
        if (flood(settling, node, GARBAGE_SEEN, GARBAGE))
            hs_graph_add_root(graph, node, HS_ROOT_GARBAGE, NULL);
    }
}

static void keep_strongest_roots(struct settling *settling)
{
    struct hs_graph *graph = settling->graph;
    size_t kept = 0;
    hs_vec_each (entry, &graph->roots) {
        if (settling->tiers[entry->node] == tier_of_root(entry->root)) {
            hs_graph_add_edge(graph, HS_TOP_NODE, entry->node,
                              hs_edge(HS_EDGE_HIDDEN, 0) | HS_EDGE_UNCOUNTED);
            graph->roots.items[kept++] = *entry;
        }
    }
    graph->roots.count = kept;
}

struct hs_error *hs_graph_settle_roots(struct hs_graph *graph, struct hs_root_check *check)
{
    uint64_t failures = hs_alloc_failures();
    HS_AUTO_FREE uint32_t *found = hs_alloc(graph->nodes.count, sizeof(*found));
    HS_AUTO_FREE uint8_t *tiers = hs_alloc(graph->nodes.count, sizeof(*tiers));
    if (!found || !tiers)
        return hs_error_no_memory();
    struct settling settling = {.graph = graph, .found = found, .tiers = tiers};
    *check = (struct hs_root_check){.example = HS_NO_NODE};
    count_references(&settling, check);

    tiers[HS_TOP_NODE] = NAMED;
    flood_from_roots(&settling, NAMED);
    flood_from_roots(&settling, INTERPRETER);
    flood_through_scanned_edges(&settling);
    find_native_roots(&settling);
    find_garbage_roots(&settling);
    keep_strongest_roots(&settling);
    hs_vec_deinit(&settling.queue);
    hs_vec_deinit(&settling.scanned);
    return hs_alloc_failures() == failures ? NULL : hs_error_no_memory();
}
