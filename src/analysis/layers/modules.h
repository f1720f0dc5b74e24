/*
 * The trees of torch.nn.Modules. A model is a module that is no other's submodule. A module that has two
 * parents is listed once, under the first. Modules are numbered depth first, in the order of registration.
 */
#pragma once

#include "analysis/holders/places.h"
#include "analysis/layers/model_memory.h"

/* Why a module's bytes are not split further. */
enum hs_layer_note {
    HS_LAYER_FLAT = 1 << 0,
    HS_LAYER_BUCKETS = 1 << 1,
    HS_LAYER_COMPILED = 1 << 2,
    HS_LAYER_CHECKPOINTED = 1 << 3,
};

struct hs_nn_module {
    hs_node node;
    uint32_t parent;  /* or HS_NO_LAYER */
    uint32_t end;     /* the number after its last descendant */
    uint32_t edge;    /* from its parent's _modules */
    unsigned notes;   /* of enum hs_layer_note */
    bool has_weights; /* it or a descendant has a parameter; set by model_state.c */
};

struct hs_module_tree {
    const struct hs_heap *heap;
    HS_VEC(struct hs_nn_module) modules;
    struct hs_map numbers; /* by node */
};

void hs_module_tree_init(struct hs_module_tree *tree, const struct hs_heap *heap,
                         const struct hs_places *places);
void hs_module_tree_deinit(struct hs_module_tree *tree);

/* HS_NO_LAYER if the node is no module. */
uint32_t hs_module_number(const struct hs_module_tree *tree, hs_node node);
/* The nearest module that contains both, or HS_NO_LAYER. If one is HS_NO_LAYER, it is the other. */
uint32_t hs_common_module(const struct hs_module_tree *tree, uint32_t a, uint32_t b);
uint32_t hs_model_of(const struct hs_module_tree *tree, uint32_t module);

/* A module contains itself. */
static inline bool hs_module_contains(const struct hs_module_tree *tree, uint32_t outer, uint32_t inner)
{
    return inner >= outer && inner < tree->modules.items[outer].end;
}

static inline bool hs_module_is_leaf(const struct hs_module_tree *tree, uint32_t module)
{
    return tree->modules.items[module].end == module + 1;
}

static inline const char *hs_module_type(const struct hs_module_tree *tree, uint32_t module)
{
    return hs_graph_type(&tree->heap->graph, tree->modules.items[module].node)->name;
}

#define hs_each_submodule(child, tree, parent)                                       \
    for (uint32_t child = (parent) + 1; (child) < (tree)->modules.items[parent].end; \
         (child) = (tree)->modules.items[child].end)
