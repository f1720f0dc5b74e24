#include "analysis/holders/regions.h"

#include "analysis/groups.h"
#include "analysis/holders/marks.h"

static struct hs_error *find_regions(struct hs_regions *regions, const struct hs_heap *heap,
                                     const uint8_t *marks)
{
    HS_AUTO_VEC HS_VEC(struct hs_region) found = {0};
    uint32_t *region_of = regions->region_of;
    for (size_t index = 1; index < heap->dominators.count; index++) {
        hs_node node = heap->dominators.order[index];
        if (marks[node] & HS_MARK_SPLIT)
            continue;
        region_of[node] = region_of[heap->dominators.parent[node]];
        if (region_of[node] >= found.count || marks[node] & HS_MARK_VARIABLE) {
            region_of[node] = (uint32_t)found.count;
            if (!hs_vec_push(&found, (struct hs_region){.entry = node}))
                return hs_error_no_memory();
        }
        if (marks[node] & HS_MARK_AUTOGRAD)
            found.items[region_of[node]].graph_nodes++;
    }
    regions->count = found.count;
    if (!hs_vec_push(&found, (struct hs_region){0}))
        return hs_error_no_memory();
    regions->items = found.items;
    found.items = NULL;
    return NULL;
}

static bool is_part_of_tensor(const struct hs_heap *heap, hs_node node)
{
    return hs_heap_role(heap, node) == HS_ROLE_TENSOR || hs_heap_kind(heap, node) == HS_KIND_NATIVE;
}

struct crossing {
    uint32_t from;
    struct hs_region_link link;
};

struct hs_error *hs_regions_init(struct hs_regions *regions, const struct hs_heap *heap,
                                 const struct hs_places *places)
{
    *regions = (struct hs_regions){.region_of = hs_groups_create(heap)};
    if (!regions->region_of)
        return hs_error_no_memory();
    HS_TRY(find_regions(regions, heap, places->marks));

    /* Edges between regions all end at an entry. Consecutive edges from one region are stored as one link. */
    HS_AUTO_VEC HS_VEC(struct crossing) crossings = {0};
    for (uint32_t region = 0; region < regions->count; region++) {
        struct crossing last = {.from = HS_NO_GROUP};
        hs_node entry = regions->items[region].entry;
        /* A tensor's dict of hooks that has its own row is not also counted under the tensor's model. */
        bool is_named_dict =
            places->marks[entry] & HS_MARK_VARIABLE && hs_heap_role(heap, entry) == HS_ROLE_MAPPING;
        hs_each_referrer (referrer, &heap->referrers, entry) {
            uint32_t from = regions->region_of[referrer->node];
            if (from == HS_NO_GROUP || from == region ||
                (is_named_dict && is_part_of_tensor(heap, referrer->node)))
                continue;
            bool is_through_graph = places->marks[referrer->node] & HS_MARK_AUTOGRAD;
            if (from == last.from && is_through_graph == last.link.is_through_graph)
                continue;
            last = (struct crossing){from, {region, is_through_graph}};
            if (hs_vec_push(&crossings, last))
                regions->items[from].first_link++;
        }
    }

    regions->links = hs_alloc(crossings.count, sizeof(*regions->links));
    if (!regions->links)
        return hs_error_no_memory();
    for (size_t region = 1; region <= regions->count; region++)
        regions->items[region].first_link += regions->items[region - 1].first_link;
    hs_vec_each (crossing, &crossings)
        regions->links[--regions->items[crossing->from].first_link] = crossing->link;
    return NULL;
}

void hs_regions_deinit(struct hs_regions *regions)
{
    hs_free(regions->region_of);
    hs_free(regions->items);
    hs_free(regions->links);
    *regions = (struct hs_regions){0};
}
