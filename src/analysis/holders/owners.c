#include "analysis/holders/owners.h"

#include "analysis/groups.h"
#include "analysis/holders/marks.h"
#include "analysis/holders/regions.h"

struct start {
    uint64_t rank;
    uint32_t place, region;
};
typedef HS_VEC(struct start) starts;

struct spreading {
    const struct hs_heap *heap;
    const struct hs_places *places;
    struct hs_ownership *owners;
    struct hs_regions regions;
    uint32_t *set_of;       /* for each region */
    uint32_t *namespace_of; /* for each region: the place that takes it as a small thing, plus one */
    HS_VEC(uint32_t) grown; /* for each set: the last set that was made from it */
    HS_VEC(uint32_t) stack;
};

/* Who gets into a set that cannot take everyone. */
static uint64_t admission_rank(const struct spreading *spreading, uint32_t index)
{
    const struct hs_place *place = &spreading->places->tree.items[index];
    uint64_t rank = place->model == HS_NO_PLACE;
    rank = rank << 1 | !place->is_users;
    rank = rank << 1 | !hs_heap_is_collection(spreading->heap, place->position.node);
    return rank << 32 | index;
}

static int compare_starts(const void *left, const void *right)
{
    const struct start *a = left;
    const struct start *b = right;
    return a->rank != b->rank ? HS_ORDER(a->rank, b->rank) : HS_ORDER(a->region, b->region);
}

/* False if the region's set has the owner already, or is full. */
static bool add_owner(struct spreading *spreading, uint32_t region, uint32_t place, bool is_through_graph)
{
    struct hs_ownership *owners = spreading->owners;
    uint32_t set = spreading->set_of[region];
    uint8_t size = owners->sets.items[set].size;
    if (size == HS_MOST_OWNERS)
        return false;
    for (uint32_t part = set; part; part = owners->sets.items[part].rest)
        if (owners->sets.items[part].place == place)
            return false;

    /* One owner spreads at a time, so the last set made from this one is the only one that can be the same.
     */
    uint32_t grown = spreading->grown.items[set];
    if (!grown || owners->sets.items[grown].place != place ||
        owners->sets.items[grown].is_through_graph != is_through_graph) {
        grown = (uint32_t)owners->sets.count;
        if (!hs_vec_reserve(&owners->sets, (size_t)grown + 1) || !hs_vec_push(&spreading->grown, 0))
            return false;
        hs_vec_push(&owners->sets, (struct hs_owner_set){set, place, size + 1, is_through_graph});
        spreading->grown.items[set] = grown;
    }
    spreading->set_of[region] = grown;
    owners->graph_reach[place] += spreading->regions.items[region].graph_nodes;
    return true;
}

/* With `later`, it keeps off the links that leave autograd nodes, and notes them there instead. */
static void spread_owner(struct spreading *spreading, struct start start, starts *later)
{
    const struct hs_regions *regions = &spreading->regions;
    if (add_owner(spreading, start.region, start.place, !later))
        hs_vec_push(&spreading->stack, start.region);
    while (spreading->stack.count) {
        const struct hs_region *region = &regions->items[hs_vec_pop(&spreading->stack)];
        for (uint32_t index = region->first_link; index < region[1].first_link; index++) {
            struct hs_region_link link = regions->links[index];
            if (later && link.is_through_graph)
                hs_vec_push(later, (struct start){.place = start.place, .region = link.region});
            else if (add_owner(spreading, link.region, start.place, !later))
                hs_vec_push(&spreading->stack, link.region);
        }
    }
}

static void spread_owners(struct spreading *spreading)
{
    HS_AUTO_VEC starts direct = {0};
    HS_AUTO_VEC starts through_graph = {0};
    hs_vec_each (binding, &spreading->places->bindings) {
        uint32_t region = spreading->regions.region_of[binding->node];
        if (region != HS_NO_GROUP)
            hs_vec_push(&direct,
                        (struct start){admission_rank(spreading, binding->place), binding->place, region});
    }
    hs_vec_sort(&direct, compare_starts);
    hs_vec_each (start, &direct)
        spread_owner(spreading, *start, &through_graph);
    hs_vec_each (start, &through_graph)
        spread_owner(spreading, *start, NULL);
}

/* A small thing that a namespace reaches outlives any variable that shares it, so it is not theirs. */
static void take_region(struct spreading *spreading, uint32_t region, uint32_t place)
{
    if (region == HS_NO_GROUP || spreading->namespace_of[region])
        return;
    if (spreading->set_of[region] &&
        spreading->places->marks[spreading->regions.items[region].entry] & HS_MARK_SIGNIFICANT)
        return;
    spreading->namespace_of[region] = place + 1;
    hs_vec_push(&spreading->stack, region);
}

static void take_small_things(struct spreading *spreading, uint32_t place)
{
    const struct hs_graph *graph = &spreading->heap->graph;
    const struct hs_regions *regions = &spreading->regions;
    hs_graph_each_edge (edge, graph, spreading->places->tree.items[place].position.node)
        if (!(graph->edge_labels.items[edge] & HS_EDGE_DROPPED))
            take_region(spreading, regions->region_of[graph->edge_targets.items[edge]], place);
    while (spreading->stack.count) {
        const struct hs_region *region = &regions->items[hs_vec_pop(&spreading->stack)];
        for (uint32_t index = region->first_link; index < region[1].first_link; index++)
            take_region(spreading, regions->links[index].region, place);
    }
}

static void assign_groups(struct spreading *spreading)
{
    const struct hs_places *places = spreading->places;
    struct hs_ownership *owners = spreading->owners;
    /* Libraries go first, so that importing a class does not make it the user's. */
    for (int for_users = 0; for_users <= 1; for_users++)
        for (uint32_t place = 0; place < owners->place_count; place++)
            if (places->tree.items[place].is_split && places->tree.items[place].is_users == for_users)
                take_small_things(spreading, place);

    owners->group_of = spreading->regions.region_of;
    spreading->regions.region_of = NULL;
    for (hs_node node = 0; node < spreading->heap->graph.nodes.count; node++) {
        uint32_t region = owners->group_of[node];
        if (region == HS_NO_GROUP) {
            const uint64_t *place = hs_map_find(&places->place_of_split, node);
            owners->group_of[node] = place ? (uint32_t)*place : 0;
        } else if (spreading->namespace_of[region]) {
            owners->group_of[node] = spreading->namespace_of[region] - 1;
        } else {
            owners->group_of[node] =
                spreading->set_of[region] ? owners->place_count + spreading->set_of[region] : 0;
        }
    }
}

static struct hs_error *spread(struct spreading *spreading)
{
    struct hs_ownership *owners = spreading->owners;
    HS_TRY(hs_regions_init(&spreading->regions, spreading->heap, spreading->places));
    spreading->set_of = hs_alloc(spreading->regions.count, sizeof(uint32_t));
    spreading->namespace_of = hs_alloc(spreading->regions.count, sizeof(uint32_t));
    owners->graph_reach = hs_alloc(owners->place_count, sizeof(uint64_t));
    if (!spreading->set_of || !spreading->namespace_of || !owners->graph_reach ||
        !hs_vec_push(&owners->sets, (struct hs_owner_set){0}) || !hs_vec_push(&spreading->grown, 0))
        return hs_error_no_memory();
    spread_owners(spreading);
    assign_groups(spreading);
    return NULL;
}

struct hs_error *hs_ownership_init(struct hs_ownership *owners, const struct hs_heap *heap,
                                   const struct hs_places *places)
{
    *owners = (struct hs_ownership){.place_count = (uint32_t)places->tree.count};
    struct spreading spreading = {.heap = heap, .places = places, .owners = owners};
    struct hs_error *error = spread(&spreading);
    hs_regions_deinit(&spreading.regions);
    hs_free(spreading.set_of);
    hs_free(spreading.namespace_of);
    hs_vec_deinit(&spreading.grown);
    hs_vec_deinit(&spreading.stack);
    return error;
}

void hs_ownership_deinit(struct hs_ownership *owners)
{
    hs_free(owners->group_of);
    hs_free(owners->graph_reach);
    hs_vec_deinit(&owners->sets);
    *owners = (struct hs_ownership){0};
}
