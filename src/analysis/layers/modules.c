#include "analysis/layers/modules.h"

#include "analysis/layers/attributes.h"

enum {
    /* It bounds every climb from a module to its model. What lies deeper is listed as a model of its own. */
    DEEPEST = 64
};

struct candidate {
    hs_node node;
    bool is_submodule;
    uint32_t cost;
};

/* One module on the way down, and the edges of its _modules that are still to follow. */
struct descent {
    uint32_t module, next_edge, end_edge;
};

static bool is_module(const struct hs_heap *heap, hs_node node)
{
    return node != HS_NO_NODE && hs_heap_has_flag(heap, node, HS_TYPE_MODEL);
}

static struct descent add_module(struct hs_module_tree *tree, hs_node node, uint32_t parent, uint32_t edge)
{
    uint32_t number = (uint32_t)tree->modules.count;
    struct descent descent = {.module = number};
    if (!hs_vec_push(&tree->modules, (struct hs_nn_module){node, parent, number + 1, edge, 0, false}))
        return (struct descent){.module = HS_NO_LAYER};
    hs_node submodules =
        hs_map_set(&tree->numbers, node, number) ? hs_attribute(tree->heap, node, "_modules") : HS_NO_NODE;
    if (submodules != HS_NO_NODE) {
        descent.next_edge = tree->heap->graph.nodes.items[submodules].first_edge;
        descent.end_edge = descent.next_edge + tree->heap->graph.nodes.items[submodules].edge_count;
    }
    return descent;
}

static void add_model(struct hs_module_tree *tree, hs_node model)
{
    const struct hs_heap *heap = tree->heap;
    struct descent way[DEEPEST] = {add_module(tree, model, HS_NO_LAYER, HS_NO_EDGE)};
    for (size_t depth = 1; depth;) {
        struct descent *last = &way[depth - 1];
        if (last->next_edge == last->end_edge || depth == DEEPEST) {
            if (last->module != HS_NO_LAYER)
                tree->modules.items[last->module].end = (uint32_t)tree->modules.count;
            depth--;
            continue;
        }
        uint32_t edge = last->next_edge++;
        hs_node child = hs_heap_content(heap, edge);
        if (is_module(heap, child) && hs_module_number(tree, child) == HS_NO_LAYER)
            way[depth++] = add_module(tree, child, last->module, edge);
    }
}

static void mark_submodules(const struct hs_heap *heap, hs_node module, struct hs_map *submodules)
{
    hs_node table = hs_attribute(heap, module, "_modules");
    if (table == HS_NO_NODE)
        return;
    hs_graph_each_edge (edge, &heap->graph, table)
        if (is_module(heap, hs_heap_content(heap, edge)))
            hs_map_set(submodules, hs_heap_content(heap, edge), true);
}

/* The model with the better name gets a shared submodule. Submodules come last, for those in a cycle. */
static int by_claim(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    if (a->is_submodule != b->is_submodule)
        return HS_ORDER(a->is_submodule, b->is_submodule);
    return a->cost != b->cost ? HS_ORDER(a->cost, b->cost) : HS_ORDER(a->node, b->node);
}

void hs_module_tree_init(struct hs_module_tree *tree, const struct hs_heap *heap,
                         const struct hs_places *places)
{
    *tree = (struct hs_module_tree){.heap = heap};
    HS_AUTO_VEC HS_VEC(struct candidate) candidates = {0};
    HS_CLEANUP(hs_map_deinit) struct hs_map submodules = {0};
    for (hs_node node = 1; node < heap->graph.nodes.count; node++) {
        if (hs_heap_role(heap, node) != HS_ROLE_INSTANCE || !is_module(heap, node))
            continue;
        const uint64_t *place = hs_map_find(&places->place_of_split, node);
        hs_vec_push(&candidates,
                    (struct candidate){node, false, place ? places->tree.items[*place].cost : UINT32_MAX});
        mark_submodules(heap, node, &submodules);
    }
    hs_vec_each (candidate, &candidates)
        candidate->is_submodule = hs_map_find(&submodules, candidate->node);
    hs_vec_sort(&candidates, by_claim);
    hs_vec_each (candidate, &candidates)
        if (hs_module_number(tree, candidate->node) == HS_NO_LAYER)
            add_model(tree, candidate->node);
}

void hs_module_tree_deinit(struct hs_module_tree *tree)
{
    hs_vec_deinit(&tree->modules);
    hs_map_deinit(&tree->numbers);
}

uint32_t hs_module_number(const struct hs_module_tree *tree, hs_node node)
{
    const uint64_t *number = hs_map_find(&tree->numbers, node);
    return number ? (uint32_t)*number : HS_NO_LAYER;
}

uint32_t hs_common_module(const struct hs_module_tree *tree, uint32_t a, uint32_t b)
{
    if (a == HS_NO_LAYER || b == HS_NO_LAYER)
        return HS_MIN(a, b);
    while (a != HS_NO_LAYER && !hs_module_contains(tree, a, b))
        a = tree->modules.items[a].parent;
    return a;
}

uint32_t hs_model_of(const struct hs_module_tree *tree, uint32_t module)
{
    while (module != HS_NO_LAYER && tree->modules.items[module].parent != HS_NO_LAYER)
        module = tree->modules.items[module].parent;
    return module;
}
