/*
 * Lengauer and Tarjan's algorithm with path compression. The simpler semi-NCA is quadratic on a long chain
 * whose links each share a leaf with a list, and a running total of losses is just that.
 */
#include "graph/dominators.h"

#include "base/parallel.h"

enum {
    PREFETCH_STAGE = 6
};

/* Nodes go by their depth-first number here, in which the top is 0. */
struct vertex {
    uint32_t ancestor; /* in the compressed forest; at first the depth-first parent */
    uint32_t best;     /* the vertex of least semidominator on the way to `ancestor` */
    uint32_t semi;
    uint32_t dominator; /* while it waits in a bucket, the next vertex there */
    uint32_t bucket;    /* the first vertex whose semidominator this is, or 0 */
};

struct solver {
    struct vertex *vertices;
    uint32_t *numbers; /* by node; 0 for the top and for what it cannot reach */
    HS_VEC(uint32_t) path;
};

static size_t number_depth_first(struct solver *solver, const struct hs_graph *graph, hs_node *order)
{
    struct visit {
        uint32_t number, next_edge, end_edge;
    };
    HS_AUTO_VEC HS_VEC(struct visit) stack = {0};
    const struct hs_node_info *top = &graph->nodes.items[HS_TOP_NODE];
    struct visit visit = {0, top->first_edge, top->first_edge + top->edge_count};
    for (uint32_t count = 1;;) {
        while (visit.next_edge == visit.end_edge) {
            if (!stack.count)
                return count;
            visit = hs_vec_pop(&stack);
        }
        uint32_t edge = visit.next_edge++;
        hs_node node = graph->edge_targets.items[edge];
        if (solver->numbers[node] || node == HS_TOP_NODE || graph->edge_labels.items[edge] & HS_EDGE_DROPPED)
            continue;
        solver->numbers[node] = count;
        order[count] = node;
        solver->vertices[count] = (struct vertex){.ancestor = visit.number, .best = count, .semi = count};
        if (visit.next_edge != visit.end_edge)
            hs_vec_push(&stack, visit);
        const struct hs_node_info *info = &graph->nodes.items[node];
        visit = (struct visit){count++, info->first_edge, info->first_edge + info->edge_count};
        for (edge = visit.next_edge; edge < HS_MIN(visit.end_edge, visit.next_edge + PREFETCH_STAGE); edge++)
            __builtin_prefetch(&graph->nodes.items[graph->edge_targets.items[edge]]);
    }
}

/* The vertex of least semidominator above `start`, among those numbered after `current`. */
static uint32_t evaluate(struct solver *solver, uint32_t start, uint32_t current)
{
    struct vertex *vertices = solver->vertices;
    for (uint32_t number = start; vertices[number].ancestor > current; number = vertices[number].ancestor)
        hs_vec_push(&solver->path, number);
    while (solver->path.count) {
        struct vertex *vertex = &vertices[hs_vec_pop(&solver->path)];
        const struct vertex *above = &vertices[vertex->ancestor];
        if (vertices[above->best].semi < vertices[vertex->best].semi)
            vertex->best = above->best;
        vertex->ancestor = above->ancestor;
    }
    return vertices[start].best;
}

static void empty_bucket(struct solver *solver, uint32_t current)
{
    struct vertex *vertices = solver->vertices;
    for (uint32_t number = vertices[current].bucket; number;) {
        uint32_t next = vertices[number].dominator;
        uint32_t best = evaluate(solver, number, current);
        vertices[number].dominator = vertices[best].semi < current ? best : current;
        number = next;
    }
}

/* Depth-first order leaps all over the referrers. Each of these reads needs the one before it, so each is
 * asked for one stage nearer to its use. */
static void prefetch_referrers(const struct solver *solver, const struct hs_referrers *referrers,
                               const hs_node *order, uint32_t current)
{
    if (current <= 3 * PREFETCH_STAGE)
        return;
    __builtin_prefetch(&referrers->first[order[current - 3 * PREFETCH_STAGE]]);
    __builtin_prefetch(&referrers->items[referrers->first[order[current - 2 * PREFETCH_STAGE]]]);
    hs_each_referrer (referrer, referrers, order[current - PREFETCH_STAGE])
        __builtin_prefetch(&solver->numbers[referrer->node]);
}

static void find_semidominator(struct solver *solver, const struct hs_referrers *referrers, hs_node node,
                               uint32_t current)
{
    struct vertex *vertices = solver->vertices;
    uint32_t parent = vertices[current].ancestor;
    uint32_t semi = parent;
    /* A sole referrer is the parent, as it is of most nodes. */
    bool is_shared = hs_referrer_count(referrers, node) > 1;
    for (uint32_t index = referrers->first[node]; is_shared && index < referrers->first[node + 1]; index++) {
        const struct hs_referrer *referrer = &referrers->items[index];
        uint32_t number = solver->numbers[referrer->node];
        if (number > current)
            number = vertices[evaluate(solver, number, current)].semi;
        if (number < semi && (solver->numbers[referrer->node] || referrer->node == HS_TOP_NODE))
            semi = number;
    }
    vertices[current].semi = semi;
    if (semi == parent) {
        vertices[current].dominator = parent;
    } else {
        vertices[current].dominator = vertices[semi].bucket;
        vertices[semi].bucket = current;
    }
}

struct preparation {
    struct solver *solver;
    const struct hs_graph *graph;
    struct hs_dominators *dominators;
    struct hs_referrers *referrers;
    struct hs_error *error;
};

static void number_nodes(void *context)
{
    struct preparation *work = context;
    work->dominators->count = number_depth_first(work->solver, work->graph, work->dominators->order);
}

static void list_referrers(void *context)
{
    struct preparation *work = context;
    work->error = hs_referrers_init(work->referrers, work->graph);
}

struct hs_error *hs_dominators_init(struct hs_dominators *dominators, const struct hs_graph *graph,
                                    struct hs_referrers *referrers)
{
    uint64_t failures = hs_alloc_failures();
    size_t count = graph->nodes.count;
    HS_AUTO_FREE struct vertex *vertices = hs_alloc_faulted(count, sizeof(*vertices));
    *dominators = (struct hs_dominators){.parent = hs_alloc_faulted(count, sizeof(hs_node)),
                                         .order = hs_alloc_faulted(count, sizeof(hs_node))};
    *referrers = (struct hs_referrers){0};
    if (!vertices || !dominators->parent || !dominators->order)
        return hs_error_no_memory();

    /* The numbers are done with before the parents are known, so one array holds both in turn. */
    struct solver solver = {.vertices = vertices, .numbers = dominators->parent};
    struct preparation preparation = {&solver, graph, dominators, referrers, NULL};
    hs_parallel_pair(number_nodes, list_referrers, &preparation);
    HS_TRY(preparation.error);
    const hs_node *order = dominators->order;
    for (uint32_t current = (uint32_t)dominators->count - 1; current > 0; current--) {
        prefetch_referrers(&solver, referrers, order, current);
        empty_bucket(&solver, current);
        find_semidominator(&solver, referrers, order[current], current);
    }
    empty_bucket(&solver, 0);
    hs_vec_deinit(&solver.path);

    for (uint32_t current = 1; current < dominators->count; current++) {
        struct vertex *vertex = &vertices[current];
        if (vertex->dominator != vertex->semi)
            vertex->dominator = vertices[vertex->dominator].dominator;
        dominators->parent[order[current]] = order[vertex->dominator];
    }
    return hs_alloc_failures() == failures ? NULL : hs_error_no_memory();
}

void hs_dominators_deinit(struct hs_dominators *dominators)
{
    hs_free(dominators->parent);
    hs_free(dominators->order);
    *dominators = (struct hs_dominators){0};
}
