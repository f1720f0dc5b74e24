#include "support/unit.h"

#include <stdlib.h>

#include "base/hash.h"
#include "graph/expand.h"

enum {
    OBJECTS = 60000,
    ROOTS = 3000,
    LONG_OBJECT = 7,
    LONG_EDGES = 20000,
    MOST_EDGES = 4,
    ADDRESS_STEP = 16,
};

/* A made-up heap, in which all about an object follows from its number. */
static uint64_t edge_count(uint64_t object)
{
    return object == LONG_OBJECT ? LONG_EDGES : hs_hash_u64(object) % MOST_EDGES;
}

static hs_addr target_of(uint64_t object, uint64_t edge)
{
    return (1 + hs_hash_u64(object * LONG_EDGES + edge) % OBJECTS) * ADDRESS_STEP;
}

/* Half claim to have one referrer, which is often untrue. So drafts visit the same objects. */
static hs_node node_at(struct hs_graph *graph, hs_addr address)
{
    hs_node node = hs_graph_find(graph, address);
    return node == HS_NO_NODE ? hs_graph_add_node(graph, address, 1, 1 + address / ADDRESS_STEP % 2) : node;
}

static void link_part(void *context, const struct hs_part *part)
{
    for (uint64_t edge = part->first; edge < part->first + part->count; edge++)
        hs_graph_add_edge(context, part->node, node_at(context, target_of(part->address, edge)),
                          hs_edge(HS_EDGE_INDEX, edge));
}

static void visit(void *context, hs_node node)
{
    struct hs_graph *graph = context;
    hs_addr address = hs_graph_address(graph, node);
    uint64_t object = address / ADDRESS_STEP;
    struct hs_part edges = {node, object, 0, edge_count(object), .visit = link_part};
    hs_graph_add_block(graph, node, address, ADDRESS_STEP, HS_BLOCK_PYTHON);
    if (!hs_graph_split(graph, edges))
        link_part(graph, &edges);
    if (object % 10 == 0)
        hs_graph_defer(graph);
}

static void walk(struct hs_graph *graph, size_t threads)
{
    HS_AUTO_FREE char *count = hs_format("%zu", threads);
    setenv("HEAPSCOPE_THREADS", count, true);
    ck_assert_ptr_null(hs_graph_init(graph));
    hs_graph_add_type(graph, (struct hs_type){.name = "object", .kind = HS_KIND_OBJECT});
    for (size_t index = 0; index <= threads; index++) {
        struct hs_graph *desk = index ? hs_graph_add_desk(graph) : graph;
        desk->walkers[HS_KIND_OBJECT] = (struct hs_walker){.visit = visit, .context = desk};
    }
    for (hs_addr object = 1; object <= ROOTS; object++)
        node_at(graph, object * ADDRESS_STEP);
    ck_assert_ptr_null(hs_graph_expand(graph, NULL));
    unsetenv("HEAPSCOPE_THREADS");
}

static bool is_whole(const struct hs_graph *graph, hs_node node)
{
    uint64_t object = hs_graph_address(graph, node) / ADDRESS_STEP;
    uint64_t count = 0;
    hs_graph_each_edge (edge, graph, node)
        if (hs_graph_address(graph, graph->edge_targets.items[edge]) != target_of(object, count++))
            return false;
    return count == edge_count(object);
}

HS_TEST(expand, each_object_is_visited_once_whatever_drafts_find_it)
{
    struct hs_graph alone;
    struct hs_graph shared;
    walk(&alone, 0);
    walk(&shared, 4);
    ck_assert_uint_gt(alone.nodes.count, OBJECTS / 2);
    ck_assert_uint_eq(shared.nodes.count, alone.nodes.count);
    ck_assert_uint_eq(shared.blocks.count, shared.nodes.count - 1);
    size_t whole = 0;
    hs_vec_each (block, &shared.blocks)
        whole += hs_graph_address(&shared, block->owner) == block->address && is_whole(&shared, block->owner);
    ck_assert_uint_eq(whole, shared.blocks.count);
    hs_graph_deinit(&alone);
    hs_graph_deinit(&shared);
}

HS_TEST(expand, numbers_the_nodes_alike_with_any_number_of_threads)
{
    struct hs_graph one;
    walk(&one, 1);
    for (size_t threads = 2; threads <= 8; threads *= 2) {
        struct hs_graph many;
        walk(&many, threads);
        ck_assert_uint_eq(many.nodes.count, one.nodes.count);
        ck_assert_uint_eq(many.edge_targets.count, one.edge_targets.count);
        ck_assert_int_eq(
            memcmp(many.nodes.items, one.nodes.items, one.nodes.count * sizeof(*one.nodes.items)), 0);
        ck_assert_int_eq(
            memcmp(many.edge_targets.items, one.edge_targets.items, one.edge_targets.count * sizeof(hs_node)),
            0);
        hs_graph_deinit(&many);
    }
    hs_graph_deinit(&one);
}
