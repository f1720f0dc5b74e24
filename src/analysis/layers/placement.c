#include "analysis/layers/placement.h"

enum {
    /* It bounds the search for a weightless module among a huge container's children. */
    MOST_SIBLINGS = 256
};

/* The operations between two that take weights. Either module may be HS_NO_LAYER, at an end of the pass. */
struct gap {
    const struct hs_module_tree *tree;
    uint32_t before, after;
    uint32_t common; /* the nearest module that contains both */
};

static uint32_t parent_of(const struct hs_module_tree *tree, uint32_t module)
{
    return tree->modules.items[module].parent;
}

/* A Sequential, a ModuleList or a ModuleDict runs no operation of its own. */
static bool is_container(const struct hs_module_tree *tree, uint32_t module)
{
    const char *type = hs_module_type(tree, module);
    return strcmp(type, "Sequential") == 0 || strcmp(type, "ModuleList") == 0 ||
           strcmp(type, "ModuleDict") == 0;
}

/* These run one operation, so what lies between two calls of one is its caller's. */
static bool is_single_operation(const struct hs_module_tree *tree, uint32_t module)
{
    static const char *const types[] = {"Linear", "Conv1d", "Conv2d", "Conv3d", "Embedding", "LayerNorm"};
    for (size_t index = 0; index < HS_COUNT(types); index++)
        if (strcmp(hs_module_type(tree, module), types[index]) == 0)
            return true;
    return false;
}

/* The child of `outer` that contains `inner`, or HS_NO_LAYER. */
static uint32_t branch_of(const struct hs_module_tree *tree, uint32_t outer, uint32_t inner)
{
    while (inner != HS_NO_LAYER && parent_of(tree, inner) != outer)
        inner = parent_of(tree, inner);
    return inner;
}

/*
 * The weightless child of `outer` that can have run in the gap, and has `type` in its class's name. It is
 * `outer` if several can have, and HS_NO_LAYER if none. A container runs its children in order.
 */
static uint32_t weightless_child(const struct gap *gap, uint32_t outer, const char *type)
{
    const struct hs_nn_module *modules = gap->tree->modules.items;
    uint32_t child = outer + 1;
    uint32_t end = modules[outer].end;
    if (is_container(gap->tree, outer)) {
        uint32_t before = branch_of(gap->tree, outer, gap->before);
        child = before == HS_NO_LAYER ? child : modules[before].end;
        end = HS_MIN(end, branch_of(gap->tree, outer, gap->after));
    }
    uint32_t found = HS_NO_LAYER;
    for (int left = MOST_SIBLINGS; child < end && left; child = modules[child].end, left--)
        if (!modules[child].has_weights && strstr(hs_module_type(gap->tree, child), type))
            found = found == HS_NO_LAYER ? child : outer;
    return found;
}

/* A ReLU after a block's last weight is that block's if it has a ReLU module, and so on outwards. */
static uint32_t module_for_type(const struct gap *gap, const char *type)
{
    uint32_t outer = gap->before == HS_NO_LAYER ? gap->common : gap->before;
    for (;; outer = parent_of(gap->tree, outer)) {
        uint32_t found = weightless_child(gap, outer, type);
        if (found != HS_NO_LAYER || outer == gap->common)
            return found;
    }
}

static uint32_t enclosing_module(const struct gap *gap)
{
    const struct hs_module_tree *tree = gap->tree;
    uint32_t module = gap->common;
    if (gap->before != HS_NO_LAYER && gap->after != HS_NO_LAYER && is_container(tree, module)) {
        uint32_t between = weightless_child(gap, module, "");
        if (between != HS_NO_LAYER)
            return between;
        /* A block ends with weightless operations far more often than it starts with them. */
        uint32_t before = branch_of(tree, module, gap->before);
        if (before != HS_NO_LAYER && !is_single_operation(tree, before))
            return before;
    }
    while (parent_of(tree, module) != HS_NO_LAYER &&
           (is_container(tree, module) || is_single_operation(tree, module)))
        module = parent_of(tree, module);
    return module;
}

/* A norm that is written in Python, such as an RMSNorm, takes its weight last. Gives where it starts. */
static size_t start_of_norm(const struct hs_module_tree *tree, const struct hs_forward_operation *operations,
                            size_t start, size_t end)
{
    const struct hs_forward_operation *scaling = &operations[end];
    if (scaling->operation->kind != HS_OPERATION_ARITHMETIC ||
        !strstr(hs_module_type(tree, scaling->module), "Norm"))
        return end;
    size_t first = end;
    for (size_t index = end; index-- > start;) {
        enum hs_operation_kind kind = operations[index].operation->kind;
        if (kind == HS_OPERATION_STATISTIC)
            first = index;
        else if (kind != HS_OPERATION_ARITHMETIC && kind != HS_OPERATION_ADDITION &&
                 kind != HS_OPERATION_VIEW)
            break;
    }
    return first;
}

/* The innermost block of a container that the gap leaves, or HS_NO_LAYER. */
static uint32_t block_left(const struct gap *gap)
{
    for (uint32_t module = gap->before; module != HS_NO_LAYER && module != gap->common;
         module = parent_of(gap->tree, module))
        if (!hs_module_is_leaf(gap->tree, module) && !is_container(gap->tree, module) &&
            is_container(gap->tree, parent_of(gap->tree, module)))
            return module;
    return HS_NO_LAYER;
}

/* A residual block ends with its addition, and with the activation if one follows. Gives where it ends. */
static size_t end_of_residual(const struct hs_forward_operation *operations, size_t start, size_t end)
{
    for (size_t index = start; index < end; index++) {
        enum hs_operation_kind kind = operations[index].operation->kind;
        if (kind == HS_OPERATION_ADDITION)
            return index + 1 +
                   (index + 1 < end && operations[index + 1].operation->kind == HS_OPERATION_POINTWISE);
        if (kind != HS_OPERATION_VIEW && kind != HS_OPERATION_ARITHMETIC && kind != HS_OPERATION_POINTWISE)
            break;
    }
    return start;
}

/* What follows a model's last weight, such as the loss, counts as that model's, and not as a wrapper's like
 * DDP. */
static uint32_t unwrapped_model(const struct hs_module_tree *tree, uint32_t inner)
{
    uint32_t model = hs_model_of(tree, inner);
    while (model != inner && !is_container(tree, model) && !is_container(tree, model + 1) &&
           !hs_module_is_leaf(tree, model + 1) &&
           tree->modules.items[model + 1].end == tree->modules.items[model].end)
        model++;
    return model;
}

static void fill_gap(struct gap gap, struct hs_forward_operation *operations, size_t start, size_t end)
{
    bool is_inside = gap.before != HS_NO_LAYER && gap.after != HS_NO_LAYER;
    gap.common = is_inside ? hs_common_module(gap.tree, gap.before, gap.after) : HS_NO_LAYER;
    if (gap.common == HS_NO_LAYER)
        gap.common = unwrapped_model(gap.tree, gap.before == HS_NO_LAYER ? gap.after : gap.before);
    if (gap.common == HS_NO_LAYER)
        return;
    size_t norm = gap.after == HS_NO_LAYER ? end : start_of_norm(gap.tree, operations, start, end);
    uint32_t enclosing = enclosing_module(&gap);
    uint32_t block = block_left(&gap);
    size_t residual = block == HS_NO_LAYER ? start : end_of_residual(operations, start, norm);
    for (size_t index = start; index < end; index++) {
        const char *type = operations[index].operation->module;
        uint32_t module = type ? module_for_type(&gap, type) : HS_NO_LAYER;
        if (index >= norm)
            module = gap.after;
        else if (index < residual && module == HS_NO_LAYER)
            module = block;
        operations[index].module = module == HS_NO_LAYER ? enclosing : module;
    }
}

void hs_place_operations(const struct hs_module_tree *tree, struct hs_forward_operation *operations,
                         size_t count)
{
    struct gap gap = {.tree = tree, .before = HS_NO_LAYER};
    for (size_t start = 0, end = 0; end <= count; end++) {
        gap.after = end < count ? operations[end].module : HS_NO_LAYER;
        if (end < count && gap.after == HS_NO_LAYER)
            continue;
        if (start < end)
            fill_gap(gap, operations, start, end);
        gap.before = gap.after;
        start = end + 1;
    }
}
