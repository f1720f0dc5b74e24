#include "native/scan/publish.h"

#include "base/hash.h"

enum {
    POINTED_TO_BY_OBJECTS = 1 << 0,
    POINTED_TO_BY_OTHERS = 1 << 1,
    SHORTEST_FREE_ARRAY = 6,
};

/* An object in one of Python's free lists still points to what it held. It starts with a zero: no link, or no
 * count. */
static bool is_dead_object(const struct hs_block_owners *owners, uint32_t index)
{
    const struct hs_native_block *block = &owners->pointers->blocks->list.items[index];
    uint64_t first = 1;
    return block->is_in_pool && hs_read_u64(&owners->pointers->target->memory, block->start, &first) &&
           !first;
}

/* Up to 3.12 the interpreter's free lists of lists and dicts are arrays, whose unused part is stale. */
static bool is_in_free_array(const struct hs_block_owners *owners, const struct hs_node_pointer *pointer)
{
    const __typeof__(owners->pointers->to_nodes) *all = &owners->pointers->to_nodes;
    const struct hs_graph *graph = owners->pointers->graph;
    const char *type = hs_graph_type(graph, pointer->node)->name;
    if ((strcmp(type, "list") != 0 && strcmp(type, "dict") != 0) ||
        (pointer->from != HS_NO_NATIVE &&
         (!owners->routes[pointer->from].is_settled ||
          hs_block_source(owners, pointer->from)->kind != HS_FROM_INTERPRETER)))
        return false;
    size_t index = (size_t)(pointer - all->items);
    size_t alike = 0;
    for (size_t near = index - HS_MIN(index, (size_t)SHORTEST_FREE_ARRAY);
         near < HS_MIN(index + SHORTEST_FREE_ARRAY, all->count); near++)
        alike += all->items[near].from == pointer->from &&
                 hs_graph_type(graph, all->items[near].node)->name == type;
    return alike >= SHORTEST_FREE_ARRAY;
}

static void mark_nodes(const struct hs_block_owners *owners, const hs_node *node_of,
                       hs_node_pointers *from_objects, hs_node_pointers *from_understood,
                       struct hs_native *native)
{
    hs_vec_each (pointer, &owners->pointers->to_nodes) {
        bool is_in_block = pointer->from != HS_NO_NATIVE;
        bool is_reached = !is_in_block || owners->routes[pointer->from].is_settled;
        const struct hs_pointer_source *source =
            is_in_block && is_reached ? hs_block_source(owners, pointer->from) : NULL;
        if (source && source->kind == HS_FROM_OBJECT)
            hs_vec_push(source->is_understood ? from_understood : from_objects,
                        (struct hs_node_pointer){node_of[pointer->from], pointer->node});
        else if ((is_reached || !native->is_swept) &&
                 !(is_in_block && is_dead_object(owners, pointer->from)) &&
                 !is_in_free_array(owners, pointer))
            native->is_pointed_to[pointer->node] |= POINTED_TO_BY_OTHERS;
    }
}

/* Of several scanned edges to a node, the first may be the one that is kept. Only a node for native blocks
 * has no address. */
static int compare_nodes(const struct hs_graph *graph, hs_node a, hs_node b)
{
    int order = HS_ORDER(hs_graph_address(graph, a), hs_graph_address(graph, b));
    return order ? order : HS_ORDER(a, b);
}

static int compare_edges(const void *left, const void *right, void *graph)
{
    const struct hs_new_edge *a = left;
    const struct hs_new_edge *b = right;
    return a->from != b->from ? compare_nodes(graph, a->from, b->from) : compare_nodes(graph, a->to, b->to);
}

static bool has_edge(const struct hs_graph *graph, hs_node from, hs_node to)
{
    enum {
        MOST_EDGES_SEARCHED = 64
    };
    if (graph->nodes.items[from].edge_count > MOST_EDGES_SEARCHED)
        return false;
    hs_graph_each_edge (edge, graph, from)
        if (graph->edge_targets.items[edge] == to)
            return true;
    return false;
}

void hs_publish_edges(const struct hs_block_owners *owners, const hs_node *node_of,
                      hs_node_pointers *from_objects, hs_new_edges *edges, struct hs_graph *graph,
                      struct hs_native *native)
{
    HS_AUTO_VEC hs_node_pointers from_understood = {0};
    mark_nodes(owners, node_of, from_objects, &from_understood, native);
    hs_vec_each (pointer, from_objects)
        native->is_pointed_to[pointer->node] |=
            pointer->from != pointer->node && pointer->from != HS_NO_NODE ? POINTED_TO_BY_OBJECTS : 0;
    /* A code object's spare frame, for one, still points to the locals of its last call. */
    hs_vec_each (pointer, &from_understood)
        if (!(native->is_pointed_to[pointer->node] & POINTED_TO_BY_OBJECTS) ||
            graph->nodes.items[pointer->node].references > 1)
            hs_vec_push(from_objects, *pointer);
    hs_vec_each (pointer, from_objects) {
        enum hs_role role = hs_graph_role(graph, pointer->node);
        uint8_t *marks = &native->is_pointed_to[pointer->node];
        if (pointer->from == pointer->node || pointer->from == HS_NO_NODE)
            continue;
        *marks |= POINTED_TO_BY_OBJECTS;
        /* Where a library or a thread points to it too, nothing tells which pointer is the counted one. */
        if (!(*marks & POINTED_TO_BY_OTHERS) && role != HS_ROLE_MODULE && role != HS_ROLE_CLASS &&
            !has_edge(graph, pointer->from, pointer->node))
            hs_vec_push(edges, (struct hs_new_edge){pointer->from, pointer->node, .is_scanned = true});
    }
    /* The graph adds edges quickly only while they leave one node. */
    hs_vec_sort_with(edges, compare_edges, graph);
    hs_vec_each (edge, edges)
        if (edge->from != edge->to && (edge == edges->items || compare_edges(edge - 1, edge, graph)))
            hs_graph_add_edge(graph, edge->from, edge->to,
                              edge->is_scanned ? hs_edge(HS_EDGE_MEMBER, 0) | HS_EDGE_SCANNED
                                               : hs_edge(HS_EDGE_HIDDEN, 0) | HS_EDGE_UNCOUNTED);
}

static uint64_t add_piece(struct hs_graph *graph, hs_node owner, struct hs_range piece)
{
    hs_graph_add_block(graph, owner, piece.start, hs_range_size(piece), HS_BLOCK_NATIVE);
    return hs_range_size(piece);
}

/* A part that a tensor borrows is the tensor's. Gives the bytes that are left. */
static uint64_t add_block(struct hs_graph *graph, hs_node owner, const struct hs_native_block *block,
                          const hs_ranges *claimed)
{
    struct hs_range rest = {block->start - block->overhead, block->start + block->size};
    uint64_t bytes = 0;
    size_t index = block->size < HS_GRANULE ? claimed->count
                                            : hs_range_search(claimed->items, claimed->count,
                                                              sizeof(*claimed->items), 0, block->start);
    for (; index < claimed->count && claimed->items[index].start < rest.end; index++) {
        bytes += add_piece(graph, owner, (struct hs_range){rest.start, claimed->items[index].start});
        rest.start = claimed->items[index].end;
    }
    return bytes + add_piece(graph, owner, rest);
}

static hs_node lost_root(const struct hs_native *native)
{
    hs_vec_each (root, &native->roots)
        if (root->keeper == HS_KEPT_BY_NOTHING)
            return root->node;
    return HS_NO_NODE;
}

void hs_publish_blocks(const struct hs_native_blocks *blocks, const hs_node *node_of,
                       const struct hs_claims *claims, const struct hs_cpp_types *types,
                       struct hs_graph *graph, struct hs_native *native)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map positions = {0}; /* in `kinds`, plus one */
    hs_node lost = lost_root(native);
    for (size_t index = 0; index < blocks->list.count; index++) {
        const struct hs_native_block *block = &blocks->list.items[index];
        struct hs_native_kind kind = {.owner = node_of[index]};
        if (kind.owner == HS_NO_NODE)
            continue;
        uint32_t type = types->of_block[index];
        if (type != HS_NO_CPP_TYPE && !types->list.items[type].is_standard)
            kind.type = types->list.items[type].name;
        else if (kind.owner == lost)
            kind.block_size = block->size;
        uint64_t *position = hs_map_insert(
            &positions, (hs_hash_u64((uintptr_t)kind.type + kind.block_size) ^ kind.owner) & INT64_MAX);
        if (position && !*position && hs_vec_push(&native->kinds, kind))
            *position = native->kinds.count;
        uint64_t bytes = add_block(graph, kind.owner, block, &claims->large);
        if (position && *position) {
            native->kinds.items[*position - 1].count++;
            native->kinds.items[*position - 1].bytes += bytes;
        }
    }
}
