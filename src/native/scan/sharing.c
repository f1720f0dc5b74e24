#include "native/scan/sharing.h"

#include "target/modules.h"

/* A pointer from one object's blocks, or from the object itself, to a block that another is nearest to. */
struct crossing {
    uint32_t to;
    uint32_t distance; /* of that block, by this way */
    uint32_t from;     /* a block, or HS_NO_NATIVE */
    hs_node object;
};

struct sharing {
    const struct hs_block_owners *owners;
    struct hs_graph *graph;
    hs_node *node_of;
    HS_VEC(uint32_t) owned; /* the blocks that objects own, each after its parent */
    HS_VEC(struct crossing) crossings;
    uint8_t *is_shared; /* for each block */
    struct hs_cpp_types *types;
    struct hs_map graph_types; /* from a C++ type */
};

/*
 * The block's reference count, or 0. C++ keeps one after a vtable, in a control block or an intrusive base,
 * and Rust's Arc starts with one. A number that is greater than the pointers found is some other field.
 */
static uint64_t reference_count(const struct sharing *sharing, uint32_t index)
{
    struct hs_target *target = sharing->types->target;
    const struct hs_native_block *block = &sharing->owners->pointers->blocks->list.items[index];
    uint64_t words[2];
    if (block->size < sizeof(words) || !hs_read(&target->memory, block->start, words, sizeof(words)))
        return 0;
    uint64_t count = words[1] == 1 ? words[0] : (uint32_t)words[1];
    uint64_t found = sharing->owners->routes[index].start_pointers;
    bool is_plausible = count <= found || (found == HS_MOST_COUNTED_POINTERS && count <= INT32_MAX);
    return is_plausible && (words[1] == 1 || hs_module_at(target, words[0])) ? count : 0;
}

static bool is_firm(const struct sharing *sharing, const struct hs_pointer *pointer)
{
    return pointer->grade <= HS_POINTER_START ||
           (pointer->grade < HS_POINTER_DOUBTFUL && !sharing->owners->routes[pointer->block].start_pointers);
}

static void list_crossings_in(struct sharing *sharing, struct hs_pointer_run run, struct crossing crossing)
{
    const hs_package *package_of = sharing->owners->packages.of_block;
    hs_each_pointer (pointer, sharing->owners->pointers, run) {
        hs_node nearest = sharing->node_of[pointer->block];
        crossing.to = pointer->block;
        if (nearest != HS_NO_NODE && nearest != crossing.object && is_firm(sharing, pointer) &&
            (crossing.from == HS_NO_NATIVE ||
             !hs_packages_differ(package_of[crossing.from], package_of[pointer->block])))
            hs_vec_push(&sharing->crossings, crossing);
    }
}

static int compare_crossings(const void *left, const void *right, void *graph)
{
    const struct crossing *a = left;
    const struct crossing *b = right;
    if (a->to != b->to)
        return HS_ORDER(a->to, b->to);
    return a->distance != b->distance
               ? HS_ORDER(a->distance, b->distance)
               : HS_ORDER(hs_graph_address(graph, a->object), hs_graph_address(graph, b->object));
}

static void list_crossings(struct sharing *sharing)
{
    const struct hs_block_owners *owners = sharing->owners;
    hs_vec_each (source, &owners->sources)
        if (source->kind == HS_FROM_OBJECT && !source->is_often_unset)
            list_crossings_in(sharing, source->run,
                              (struct crossing){0, HS_COST_OF_A_STEP, HS_NO_NATIVE, source->node});
    hs_vec_each (block, &sharing->owned)
        list_crossings_in(sharing, owners->pointers->of_block[*block],
                          (struct crossing){0, owners->routes[*block].distance + HS_COST_OF_A_STEP, *block,
                                            sharing->node_of[*block]});
    hs_vec_sort_with(&sharing->crossings, compare_crossings, sharing->graph);
}

/* Keeps those as near as the block's first owner, and as many of the next nearest as its count has room for.
 */
static void keep_credible_crossings(struct sharing *sharing)
{
    size_t kept = 0;
    uint32_t block = HS_NO_NATIVE;
    uint64_t count = 0;
    uint64_t owners = 0;
    hs_vec_each (crossing, &sharing->crossings) {
        if (crossing->to != block) {
            block = crossing->to;
            count = reference_count(sharing, block);
            owners = 1;
        }
        if (owners++ < count || crossing->distance == sharing->owners->routes[block].distance) {
            sharing->is_shared[block] = true;
            sharing->crossings.items[kept++] = *crossing;
        }
    }
    sharing->crossings.count = kept;
}

static uint64_t pair_key(uint32_t block, hs_node object)
{
    return (uint64_t)block << 32 | object;
}

/*
 * One owner of a shared structure may have a shortcut to a part of it, as an array keeps the address of its
 * buffer's data. That part is still the structure's, and so is shared by all who share that.
 */
static void share_past_shortcuts(struct sharing *sharing)
{
    const struct hs_block_owners *owners = sharing->owners;
    HS_AUTO_FREE uint32_t *head_of = hs_alloc(owners->pointers->blocks->list.count + 1, sizeof(*head_of));
    HS_CLEANUP(hs_map_deinit) struct hs_map sharers = {0};
    HS_AUTO_VEC HS_VEC(uint32_t) parts = {0};
    hs_vec_each (crossing, &sharing->crossings)
        hs_map_set(&sharers, pair_key(crossing->to, crossing->object), true);
    for (size_t index = 0; head_of && index < sharing->owned.count; index++) {
        uint32_t block = sharing->owned.items[index];
        uint32_t parent = owners->routes[block].parent;
        head_of[block] = sharing->is_shared[block] ? block
                         : parent == HS_NO_NATIVE  ? HS_NO_NATIVE
                                                   : head_of[parent];
        if (head_of[block] == HS_NO_NATIVE)
            continue;
        hs_each_pointer (pointer, owners->pointers, owners->pointers->of_block[block]) {
            hs_node nearest = sharing->node_of[pointer->block];
            const struct hs_route *route = &owners->routes[pointer->block];
            bool is_relative = route->parent == block || pointer->block == parent;
            if (nearest == HS_NO_NODE || is_relative || !is_firm(sharing, pointer) ||
                route->distance <= HS_COST_OF_A_STEP ||
                (nearest != sharing->node_of[block] &&
                 !hs_map_find(&sharers, pair_key(head_of[block], nearest))))
                continue;
            hs_vec_push(&sharing->crossings, (struct crossing){.to = pointer->block, .from = block});
            hs_vec_push(&parts, pointer->block);
        }
    }
    hs_vec_each (part, &parts)
        sharing->is_shared[*part] = true;
}

static hs_node add_node(struct sharing *sharing, uint32_t block)
{
    uint32_t type = sharing->types->of_block[block];
    uint64_t *known = hs_map_insert(&sharing->graph_types, type);
    if (known && !*known) {
        bool is_named = type != HS_NO_CPP_TYPE && !sharing->types->list.items[type].is_standard;
        *known = hs_graph_add_type(
            sharing->graph,
            (struct hs_type){.name = is_named ? sharing->types->list.items[type].name : "native block",
                             .kind = HS_KIND_SCANNED});
    }
    return hs_graph_add_node(sharing->graph, 0, known ? (uint32_t)*known : 0, 0);
}

static void add_nodes(struct sharing *sharing, hs_new_edges *edges)
{
    hs_node *node_of = sharing->node_of;
    hs_vec_each (block, &sharing->owned) {
        uint32_t parent = sharing->owners->routes[*block].parent;
        hs_node above = parent == HS_NO_NATIVE ? node_of[*block] : node_of[parent];
        node_of[*block] = sharing->is_shared[*block] ? add_node(sharing, *block) : above;
        if (sharing->is_shared[*block])
            hs_vec_push(edges, (struct hs_new_edge){.from = above, .to = node_of[*block]});
    }
    hs_vec_each (crossing, &sharing->crossings)
        hs_vec_push(edges,
                    (struct hs_new_edge){.from = crossing->from == HS_NO_NATIVE ? crossing->object
                                                                                : node_of[crossing->from],
                                         .to = node_of[crossing->to]});
}

void hs_sharing_assign(const struct hs_block_owners *owners, struct hs_cpp_types *types,
                       struct hs_graph *graph, hs_node *node_of, hs_new_edges *edges)
{
    HS_AUTO_FREE uint8_t *is_shared = hs_alloc(owners->pointers->blocks->list.count + 1, sizeof(*is_shared));
    struct sharing sharing = {
        .owners = owners, .graph = graph, .node_of = node_of, .is_shared = is_shared, .types = types};
    if (!is_shared)
        return;
    hs_vec_each (block, &owners->order) {
        const struct hs_pointer_source *source = hs_block_source(owners, *block);
        if (source->kind == HS_FROM_OBJECT && hs_vec_push(&sharing.owned, *block))
            node_of[*block] = source->node;
    }
    list_crossings(&sharing);
    keep_credible_crossings(&sharing);
    share_past_shortcuts(&sharing);
    add_nodes(&sharing, edges);
    hs_vec_deinit(&sharing.owned);
    hs_vec_deinit(&sharing.crossings);
    hs_map_deinit(&sharing.graph_types);
}
