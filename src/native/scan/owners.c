#include "native/scan/owners.h"

enum {
    /* Libraries have far more blocks than any one object, and so far more stale pointers. */
    COST_OF_A_LIBRARY_STEP = HS_COST_OF_A_STEP + 1,
    /* A block's owner points to its start, if anything does. */
    COST_OF_A_RIVAL_HEADER = 16,
    COST_OF_ANOTHER_PACKAGE = 64,
    /* Where a likelier pointer leads to the same block, this one is followed only if that is never reached.
     */
    COST_OF_A_RIVAL = 128,
    /* A stack is mostly what earlier calls left behind, and an unset field what earlier objects did. */
    COST_OF_LEFTOVERS = 40,
    /* More than any one cost, so a ring of this many queues holds every pending distance. */
    QUEUE_COUNT = 256,
    MOST_POINTERS_SEARCHED_BACK = 24,
    FARTHEST = (1 << 23) - QUEUE_COUNT,
    PREFETCH_STAGE = 4,
    MOST_POINTERS_PREFETCHED = 8,
};

struct search {
    struct hs_block_owners *owners;
    HS_VEC(uint32_t) queues[QUEUE_COUNT];
    size_t pending;
};

static void note_start_pointers(struct hs_block_owners *owners, struct hs_pointer_run run)
{
    hs_each_pointer (pointer, owners->pointers, run) {
        struct hs_route *route = &owners->routes[pointer->block];
        route->is_linked_to |= pointer->grade == HS_POINTER_LINK;
        if (pointer->grade <= HS_POINTER_START && route->start_pointers < HS_MOST_COUNTED_POINTERS)
            route->start_pointers++;
    }
}

bool hs_block_owners_init(struct hs_block_owners *owners, struct hs_pointers *pointers)
{
    size_t count = pointers->blocks->list.count;
    *owners = (struct hs_block_owners){.pointers = pointers,
                                       .routes = hs_alloc(count + 1, sizeof(struct hs_route))};
    if (!owners->routes || !hs_vec_reserve(&owners->order, count))
        return false;
    for (size_t block = 0; block < count; block++)
        owners->routes[block].source = HS_NO_SOURCE;
    return true;
}

void hs_block_owners_deinit(struct hs_block_owners *owners)
{
    hs_vec_deinit(&owners->sources);
    hs_vec_deinit(&owners->order);
    hs_packages_deinit(&owners->packages);
    hs_free(owners->routes);
    owners->routes = NULL;
}

/* A stale pointer is almost never answered, so two blocks that point to each other are one structure. */
static bool points_back(const struct hs_pointers *pointers, uint32_t from, uint32_t to)
{
    struct hs_pointer_run run = pointers->of_block[to];
    run.count = HS_MIN(run.count, MOST_POINTERS_SEARCHED_BACK);
    hs_each_pointer (pointer, pointers, run)
        if (pointer->block == from && pointer->grade != HS_POINTER_DOUBTFUL)
            return true;
    return false;
}

static uint32_t cost_of(const struct hs_block_owners *owners, const struct hs_route *from,
                        struct hs_pointer pointer, enum hs_source_kind kind)
{
    const struct hs_route *to = &owners->routes[pointer.block];
    bool is_direct = from->parent == HS_NO_NATIVE;
    bool is_objects = kind == HS_FROM_OBJECT;
    /* The dead objects in Python's and Cython's free lists still point to what they once held. */
    if (!is_direct && !is_objects &&
        (kind == HS_FROM_INTERPRETER || owners->pointers->blocks->list.items[from->parent].is_in_pool))
        return COST_OF_A_RIVAL;
    if (pointer.grade == HS_POINTER_LINK ||
        (!is_direct && points_back(owners->pointers, from->parent, pointer.block)))
        return 0;
    if (pointer.grade > HS_POINTER_START && to->start_pointers)
        return pointer.grade == HS_POINTER_HEADER ? COST_OF_A_RIVAL_HEADER : COST_OF_A_RIVAL;
    if (to->is_linked_to && !is_direct)
        return COST_OF_A_RIVAL;
    /* Where a global and an object point to the same block, it is most often a singleton. Globals go first.
     */
    return is_objects || is_direct ? HS_COST_OF_A_STEP : COST_OF_A_LIBRARY_STEP;
}

/* `from` is the route that the pointers' targets would get, but for the cost of this step. */
static void follow(struct search *search, struct hs_pointer_run run, struct hs_route from, hs_package package)
{
    struct hs_block_owners *owners = search->owners;
    enum hs_source_kind kind = owners->sources.items[from.source].kind;
    hs_each_pointer (pointer, owners->pointers, run) {
        struct hs_route *to = &owners->routes[pointer->block];
        if (to->is_settled || (pointer->grade == HS_POINTER_DOUBTFUL && kind != HS_FROM_DOUBT))
            continue;
        uint32_t cost = cost_of(owners, &from, *pointer, kind);
        if (cost && package != HS_NO_PACKAGE &&
            hs_packages_differ(package, owners->packages.of_block[pointer->block]))
            cost += COST_OF_ANOTHER_PACKAGE;
        uint32_t distance = HS_MIN(from.distance + cost, FARTHEST);
        if (to->source != HS_NO_SOURCE && to->distance <= distance)
            continue;
        to->source = from.source;
        to->parent = from.parent;
        to->distance = distance;
        search->pending += hs_vec_push(&search->queues[distance % QUEUE_COUNT], pointer->block);
    }
}

static hs_package package_of(const struct hs_block_owners *owners, const struct hs_pointer_source *source)
{
    if (source->kind == HS_FROM_OBJECT)
        return hs_package_at(&owners->packages, owners->pointers->target,
                             hs_graph_type(owners->pointers->graph, source->node)->address);
    return source->kind == HS_FROM_GLOBALS ? owners->packages.of_module[source->module] : HS_NO_PACKAGE;
}

/* Each of these reads needs the one before it, so each is asked for one stage nearer to its use. */
static void prefetch_steps(const struct hs_block_owners *owners, const uint32_t *next)
{
    const struct hs_pointers *pointers = owners->pointers;
    uint32_t farthest = next[3 * (size_t)PREFETCH_STAGE];
    __builtin_prefetch(&owners->routes[farthest]);
    __builtin_prefetch(&pointers->of_block[farthest]);
    __builtin_prefetch(&pointers->blocks->list.items[farthest]);
    __builtin_prefetch(&owners->packages.of_block[farthest]);
    __builtin_prefetch(pointers->list.items + pointers->of_block[next[2 * (size_t)PREFETCH_STAGE]].first);
    struct hs_pointer_run run = pointers->of_block[next[PREFETCH_STAGE]];
    run.count = HS_MIN(run.count, MOST_POINTERS_PREFETCHED);
    hs_each_pointer (pointer, pointers, run) {
        __builtin_prefetch(&owners->routes[pointer->block]);
        __builtin_prefetch(&pointers->of_block[pointer->block]);
    }
}

static void settle_queue(struct search *search, size_t ring_index)
{
    struct hs_block_owners *owners = search->owners;
    const struct hs_pointer_run *runs = owners->pointers->of_block;
    __typeof__(search->queues[0]) *queue = &search->queues[ring_index];
    for (size_t next = 0; next < queue->count; next++, search->pending--) {
        if (next + 3 * (size_t)PREFETCH_STAGE < queue->count)
            prefetch_steps(owners, queue->items + next);
        uint32_t block = queue->items[next];
        struct hs_route *route = &owners->routes[block];
        if (route->is_settled)
            continue;
        route->is_settled = true;
        hs_vec_push(&owners->order, block);
        hs_package *package = &owners->packages.of_block[block];
        if (*package == HS_NO_PACKAGE)
            *package = route->parent == HS_NO_NATIVE ? package_of(owners, hs_block_source(owners, block))
                                                     : owners->packages.of_block[route->parent];
        follow(search, runs[block],
               (struct hs_route){.source = route->source, .parent = block, .distance = route->distance},
               *package);
    }
    queue->count = 0;
}

void hs_block_owners_spread(struct hs_block_owners *owners)
{
    struct search search = {.owners = owners};
    uint32_t listed = (uint32_t)owners->pointers->list.count;
    note_start_pointers(owners,
                        (struct hs_pointer_run){owners->pointers_noted, listed - owners->pointers_noted});
    owners->pointers_noted = listed;
    for (; owners->sources_spread < owners->sources.count; owners->sources_spread++) {
        const struct hs_pointer_source *source = &owners->sources.items[owners->sources_spread];
        bool is_left_over = source->kind == HS_FROM_STACK || source->is_often_unset;
        follow(&search, source->run,
               (struct hs_route){.source = (uint32_t)owners->sources_spread,
                                 .parent = HS_NO_NATIVE,
                                 .distance = is_left_over ? COST_OF_LEFTOVERS : 0},
               package_of(owners, source));
    }
    for (size_t distance = 0; search.pending; distance++)
        settle_queue(&search, distance % QUEUE_COUNT);
    for (size_t index = 0; index < QUEUE_COUNT; index++)
        hs_vec_deinit(&search.queues[index]);
}

static void copy_doubtful(struct hs_block_owners *owners, struct hs_pointer_run run)
{
    struct hs_pointers *pointers = owners->pointers;
    for (uint32_t index = run.first; index < run.first + run.count && pointers->list.count < UINT32_MAX;
         index++) {
        struct hs_pointer pointer = pointers->list.items[index];
        if (pointer.grade == HS_POINTER_DOUBTFUL && !owners->routes[pointer.block].is_settled)
            hs_vec_push(&pointers->list, pointer);
    }
}

void hs_block_owners_spread_doubt(struct hs_block_owners *owners)
{
    const struct hs_pointers *pointers = owners->pointers;
    uint32_t first = (uint32_t)pointers->list.count;
    hs_vec_each (source, &owners->sources)
        copy_doubtful(owners, source->run);
    for (uint32_t block = 0; block < pointers->blocks->list.count; block++)
        if (owners->routes[block].is_settled)
            copy_doubtful(owners, pointers->of_block[block]);
    struct hs_pointer_run run = {first, (uint32_t)pointers->list.count - first};
    hs_vec_push(&owners->sources, (struct hs_pointer_source){.kind = HS_FROM_DOUBT, .run = run});
    hs_block_owners_spread(owners);
}
