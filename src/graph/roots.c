#include "graph/roots.h"

#include "base/parallel.h"
#include "base/prefetch.h"

enum {
    PREFETCH_STAGE = 8,
    NODES_PER_SLICE = 1 << 12,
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

/* What one thread has come to in a step of a flood. */
struct front {
    _Alignas(HS_CACHE_LINE) hs_nodes reached;
    HS_VEC(uint32_t) scanned;
};

struct settling {
    struct hs_graph *graph;
    uint32_t *found; /* counted edges into each node */
    _Atomic uint8_t *tiers;
    enum tier from, to; /* of the flood that is under way */
    hs_nodes level;     /* the nodes whose edges it follows next */
    struct front fronts[HS_MOST_WORKERS];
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
            settling->found[graph->edge_targets.items[edge]] +=
                hs_edge_references(graph->edge_labels.items[edge]);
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

/* Each node is prefetched in two stages: the node, then its edges. */
static void prefetch_edges(const struct hs_graph *graph, const hs_node *next, const hs_node *end)
{
    if (end - next <= PREFETCH_STAGE + PREFETCH_STAGE)
        return;
    __builtin_prefetch(&graph->nodes.items[next[PREFETCH_STAGE + PREFETCH_STAGE]]);
    uint32_t edge = graph->nodes.items[next[PREFETCH_STAGE]].first_edge;
    __builtin_prefetch(&graph->edge_targets.items[edge]);
    __builtin_prefetch(&graph->edge_labels.items[edge]);
}

static void follow_edges(void *context, struct hs_slice slice)
{
    struct settling *settling = context;
    struct hs_graph *graph = settling->graph;
    struct front *front = &settling->fronts[slice.worker];
    const hs_node *end = settling->level.items + slice.end;
    for (const hs_node *node = settling->level.items + slice.first; node < end; node++) {
        prefetch_edges(graph, node, end);
        hs_graph_each_edge (edge, graph, *node) {
            hs_node target = graph->edge_targets.items[edge];
            hs_edge_label *label = &graph->edge_labels.items[edge];
            enum tier tier = settling->tiers[target];
            if (*label & HS_EDGE_DROPPED)
                continue;
            if (*label & HS_EDGE_SCANNED) {
                *label |= HS_EDGE_DROPPED;
                hs_vec_push(&front->scanned, edge);
            } else if (tier == settling->from) {
                if (atomic_exchange(&settling->tiers[target], (uint8_t)settling->to) == tier)
                    hs_vec_push(&front->reached, target);
            } else if (tier < settling->to && tier != UNREACHED) {
                *label |= HS_EDGE_DROPPED;
            }
        }
    }
}

static void flood_level(struct settling *settling)
{
    size_t count = settling->level.count;
    bool is_wide = count > NODES_PER_SLICE;
    if (is_wide)
        hs_parallel_slices(count, NODES_PER_SLICE, follow_edges, settling);
    else
        follow_edges(settling, (struct hs_slice){.end = count});
    settling->level.count = 0;
    for (struct front *front = settling->fronts; front < settling->fronts + (is_wide ? HS_MOST_WORKERS : 1);
         front++) {
        hs_vec_append(&settling->level, &front->reached);
        hs_vec_append(&settling->scanned, &front->scanned);
        front->reached.count = front->scanned.count = 0;
    }
}

static int compare_edges(const void *left, const void *right)
{
    return HS_ORDER(*(const uint32_t *)left, *(const uint32_t *)right);
}

/* Moves `start`, and all that it reaches, from tier `from` to `to`. False if `start` was not in `from`. */
static bool flood(struct settling *settling, hs_node start, enum tier from, enum tier to)
{
    if (settling->tiers[start] != from)
        return false;
    settling->tiers[start] = (uint8_t)to;
    settling->from = from;
    settling->to = to;
    size_t known = settling->scanned.count;
    for (hs_vec_push(&settling->level, start); settling->level.count;)
        flood_level(settling);
    /* Their order must not depend on which thread came first. */
    if (settling->scanned.count > known)
        qsort(settling->scanned.items + known, settling->scanned.count - known, sizeof(uint32_t),
              compare_edges);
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
        if (settling->tiers[node] != UNREACHED)
            continue;
        uint32_t references = graph->nodes.items[node].references;
        bool is_held =
            references == HS_UNCOUNTED ? !settling->found[node] : references > settling->found[node];
        if (is_held)
            hs_graph_add_root(graph, node, HS_ROOT_NATIVE, NULL);
    }
    flood_from_roots(settling, NATIVE);
    /* An immortal object is never garbage, even in a cycle. */
    for (hs_node node = 0; node < graph->nodes.count; node++)
        if (settling->tiers[node] == UNREACHED && graph->nodes.items[node].references == HS_UNCOUNTED &&
            flood(settling, node, UNREACHED, NATIVE))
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
    HS_AUTO_FREE uint32_t *found = hs_alloc_faulted(graph->nodes.count, sizeof(*found));
    HS_AUTO_FREE _Atomic uint8_t *tiers = hs_alloc(graph->nodes.count, sizeof(*tiers));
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
    hs_vec_deinit(&settling.level);
    for (struct front *front = settling.fronts; front < settling.fronts + HS_MOST_WORKERS; front++) {
        hs_vec_deinit(&front->reached);
        hs_vec_deinit(&front->scanned);
    }
    hs_vec_deinit(&settling.scanned);
    return hs_alloc_failures() == failures ? NULL : hs_error_no_memory();
}
