/*
 * The paths of modules. A submodule's path is its parent's and one step, whatever other variables hold it, so
 * that a model reads as one tree.
 */
#pragma once

#include "analysis/layers/modules.h"

struct hs_module_name {
    const char *step;    /* ".mlp" or "[2]"; a whole path if `is_whole` */
    const char *pattern; /* the same with [*] for each index */
    bool is_whole;       /* it is a model, or what a wrapper such as DDP wraps and a variable holds too */
};

/* Zero it, and set `tree` and `places`. */
struct hs_module_namer {
    const struct hs_module_tree *tree;
    const struct hs_places *places;
    struct hs_map variables; /* from a node to the place that is bound to it; filled when first needed */
    uint64_t edges_searched;
};

struct hs_module_name hs_module_name(struct hs_module_namer *namer, uint32_t module, struct hs_arena *arena);
void hs_module_namer_deinit(struct hs_module_namer *namer);
