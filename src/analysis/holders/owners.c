#include "analysis/holders/owners.h"

#include "analysis/groups.h"
#include "analysis/holders/marks.h"
#include "analysis/holders/regions.h"

struct start {
    uint64_t rank;
    uint32_t place, region;
};
typedef HS_VEC(struct start) starts;

struct search {
    const struct hs_heap *heap;
    const struct hs_places *places;
    struct hs_ownership *owners;
    struct hs_regions regions;
    uint32_t *set_of;       /* for each region */
    uint32_t *namespace_of; /* for each region: the place that takes it as a small thing, plus one */
    HS_VEC(uint32_t) grown; /* for each set: the last set that was made from it */
    HS_VEC(uint32_t) stack;
};

/* Owners are added in this order, so that a full set has the most informative ones. */
static uint64_t admission_rank(const struct search *search, uint32_t index)
{
    const struct hs_place *place = &search->places->tree.items[index];
    uint64_t rank = place->model == HS_NO_PLACE;
    rank = rank << 1 | !place->is_users;
    rank = rank << 1 | !hs_heap_is_collection(search->heap, place->position.node);
    return rank << 32 | index;
}

static int compare_starts(const void *left, const void *right)
{
    const struct start *a = left;
    const struct start *b = right;
    return a->rank != b->rank ? HS_ORDER(a->rank, b->rank) : HS_ORDER(a->region, b->region);
}

/* False if the region's set has the owner already, or is full. */
static bool add_owner(struct search *search, uint32_t region, uint32_t place, bool is_through_graph)
{
    struct hs_ownership *owners = search->owners;
    uint32_t set = search->set_of[region];
    uint8_t size = owners->sets.items[set].size;
    if (size == HS_MOST_OWNERS)
        return false;
    for (uint32_t part = set; part; part = owners->sets.items[part].rest)
        if (owners->sets.items[part].place == place)
            return false;

    /* One owner spreads at a time, so only the last set made from this one can be reused. */
    uint32_t grown = search->grown.items[set];
    if (!grown || owners->sets.items[grown].place != place ||
        owners->sets.items[grown].is_through_graph != is_through_graph) {
        grown = (uint32_t)owners->sets.count;
        if (!hs_vec_reserve(&owners->sets, (size_t)grown + 1) || !hs_vec_push(&search->grown, 0))
            return false;
        hs_vec_push(&owners->sets, (struct hs_owner_set){set, place, size + 1, is_through_graph});
        search->grown.items[set] = grown;
    }
    search->set_of[region] = grown;
    owners->graph_reach[place] += search->regions.items[region].graph_nodes;
    return true;
}

/* If `later` is given, links that leave autograd nodes are added to it and not followed. */
static void spread_owner(struct search *search, struct start start, starts *later)
{
    const struct hs_regions *regions = &search->regions;
    if (add_owner(search, start.region, start.place, !later))
        hs_vec_push(&search->stack, start.region);
    while (search->stack.count) {
        const struct hs_region *region = &regions->items[hs_vec_pop(&search->stack)];
        for (uint32_t index = region->first_link; index < region[1].first_link; index++) {
            struct hs_region_link link = regions->links[index];
            if (later && link.is_through_graph)
                hs_vec_push(later, (struct start){.place = start.place, .region = link.region});
            else if (add_owner(search, link.region, start.place, !later))
                hs_vec_push(&search->stack, link.region);
        }
    }
}

static void spread_owners(struct search *search)
{
    HS_AUTO_VEC starts direct = {0};
    HS_AUTO_VEC starts through_graph = {0};
    hs_vec_each (binding, &search->places->bindings) {
        uint32_t region = search->regions.region_of[binding->node];
        if (region != HS_NO_GROUP)
            hs_vec_push(&direct,
                        (struct start){admission_rank(search, binding->place), binding->place, region});
    }
    hs_vec_sort(&direct, compare_starts);
    hs_vec_each (start, &direct)
        spread_owner(search, *start, &through_graph);
    hs_vec_each (start, &through_graph)
        spread_owner(search, *start, NULL);
}

/* A small object that a namespace reaches counts under it, since clearing a variable would not free it. */
static void take_region(struct search *search, uint32_t region, uint32_t place)
{
    if (region == HS_NO_GROUP || search->namespace_of[region])
        return;
    if (search->set_of[region] &&
        search->places->marks[search->regions.items[region].entry] & HS_MARK_SIGNIFICANT)
        return;
    search->namespace_of[region] = place + 1;
    hs_vec_push(&search->stack, region);
}

static void take_small_things(struct search *search, uint32_t place)
{
    const struct hs_graph *graph = &search->heap->graph;
    const struct hs_regions *regions = &search->regions;
    hs_graph_each_edge (edge, graph, search->places->tree.items[place].position.node)
        if (!(graph->edge_labels.items[edge] & HS_EDGE_DROPPED))
            take_region(search, regions->region_of[graph->edge_targets.items[edge]], place);
    while (search->stack.count) {
        const struct hs_region *region = &regions->items[hs_vec_pop(&search->stack)];
        for (uint32_t index = region->first_link; index < region[1].first_link; index++)
            take_region(search, regions->links[index].region, place);
    }
}

static void assign_groups(struct search *search)
{
    const struct hs_places *places = search->places;
    struct hs_ownership *owners = search->owners;
    /* Libraries go first, so that importing a class does not make it the user's. */
    for (int for_users = 0; for_users <= 1; for_users++)
        for (uint32_t place = 0; place < owners->place_count; place++)
            if (places->tree.items[place].is_split && places->tree.items[place].is_users == for_users)
                take_small_things(search, place);

    owners->group_of = search->regions.region_of;
    search->regions.region_of = NULL;
    for (hs_node node = 0; node < search->heap->graph.nodes.count; node++) {
        uint32_t region = owners->group_of[node];
        if (region == HS_NO_GROUP) {
            const uint64_t *place = hs_map_find(&places->place_of_split, node);
            owners->group_of[node] = place ? (uint32_t)*place : 0;
        } else if (search->namespace_of[region]) {
            owners->group_of[node] = search->namespace_of[region] - 1;
        } else {
            owners->group_of[node] =
                search->set_of[region] ? owners->place_count + search->set_of[region] : 0;
        }
    }
}

static struct hs_error *spread(struct search *search)
{
    struct hs_ownership *owners = search->owners;
    HS_TRY(hs_regions_init(&search->regions, search->heap, search->places));
    search->set_of = hs_alloc(search->regions.count, sizeof(uint32_t));
    search->namespace_of = hs_alloc(search->regions.count, sizeof(uint32_t));
    owners->graph_reach = hs_alloc(owners->place_count, sizeof(uint64_t));
    if (!search->set_of || !search->namespace_of || !owners->graph_reach ||
        !hs_vec_push(&owners->sets, (struct hs_owner_set){0}) || !hs_vec_push(&search->grown, 0))
        return hs_error_no_memory();
    spread_owners(search);
    assign_groups(search);
    return NULL;
}

struct hs_error *hs_ownership_init(struct hs_ownership *owners, const struct hs_heap *heap,
                                   const struct hs_places *places)
{
    *owners = (struct hs_ownership){.place_count = (uint32_t)places->tree.count};
    struct search search = {.heap = heap, .places = places, .owners = owners};
    struct hs_error *error = spread(&search);
    hs_regions_deinit(&search.regions);
    hs_free(search.set_of);
    hs_free(search.namespace_of);
    hs_vec_deinit(&search.grown);
    hs_vec_deinit(&search.stack);
    return error;
}

void hs_ownership_deinit(struct hs_ownership *owners)
{
    hs_free(owners->group_of);
    hs_free(owners->graph_reach);
    hs_vec_deinit(&owners->sets);
    *owners = (struct hs_ownership){0};
}
