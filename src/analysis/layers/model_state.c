#include "analysis/layers/model_state.h"

#include "analysis/layers/attributes.h"
#include "base/hash.h"

enum {
    MODULE_BITS = 32,
    /* Of one parameter's state, and of DDP's reducer: containers within containers. */
    MOST_CONTAINED = 1 << 16,
};

struct parameter {
    hs_node tensor;
    uint32_t module;
};

struct collector {
    const struct hs_heap *heap;
    struct hs_charges *charges;
    struct hs_model_state *state;
    HS_VEC(struct parameter) parameters;
    hs_nodes optimizers;
    struct hs_map searched; /* the containers that charge_contents has entered */
};

/* A sum, so that a transpose has the same. */
static uint64_t shape_key(const struct hs_tensor_facts *facts)
{
    uint64_t key = 0;
    for (uint32_t index = 0; index < HS_MIN(facts->dimensions, HS_MOST_DIMENSIONS); index++)
        key += hs_hash_u64((uint64_t)facts->sizes[index]);
    return key >> 1;
}

bool hs_looks_like_cast_weight(const struct hs_model_state *state, const struct hs_tensor_facts *facts)
{
    const uint64_t *bytes = facts->dimensions > 1 ? hs_map_find(&state->shapes, shape_key(facts)) : NULL;
    return bytes && *bytes != facts->viewed_bytes;
}

bool hs_weight_owners(const struct hs_model_state *state, hs_node node, struct hs_weight_owners *owners)
{
    const uint64_t *both = hs_map_find(&state->owners, node);
    if (both)
        *owners = (struct hs_weight_owners){(uint32_t)(*both >> MODULE_BITS), (uint32_t)*both};
    return both;
}

/* Modules that have different parts of one storage own it through the module that contains them. */
static void add_owner(struct collector *collector, hs_node node, uint32_t module, bool is_part)
{
    struct hs_weight_owners owners = {module, module};
    hs_weight_owners(collector->state, node, &owners);
    owners.last = module;
    uint32_t common = hs_common_module(collector->charges->tree, owners.first, module);
    if (is_part && common != HS_NO_LAYER)
        owners = (struct hs_weight_owners){common, common};
    hs_map_set(&collector->state->owners, node, (uint64_t)owners.first << MODULE_BITS | owners.last);
}

/* FSDP's FlatParameter is a plain Parameter with more attributes. */
static bool is_flat_parameter(const struct hs_heap *heap, hs_node tensor)
{
    return hs_attribute(heap, tensor, "_local_shard") != HS_NO_NODE;
}

static void add_parameter(struct collector *collector, hs_node tensor, uint32_t module)
{
    const struct hs_heap *heap = collector->heap;
    struct hs_tensor_facts facts;
    if (hs_tensor_impl(heap, tensor) == HS_NO_NODE || !hs_heap_tensor_facts(heap, tensor, &facts))
        return;
    hs_vec_push(&collector->parameters, (struct parameter){tensor, module});
    if (module == HS_NO_LAYER)
        return;
    add_owner(collector, hs_tensor_impl(heap, tensor), module, false);
    if (facts.storage != HS_NO_NODE)
        add_owner(collector, facts.storage, module,
                  facts.viewed_bytes < hs_heap_payload(heap, facts.storage));
    hs_map_set(&collector->state->shapes, shape_key(&facts), facts.viewed_bytes);
    struct hs_nn_module *modules = collector->charges->tree->modules.items;
    if (is_flat_parameter(heap, tensor))
        modules[module].notes |= HS_LAYER_FLAT;
    for (; module != HS_NO_LAYER; module = modules[module].parent)
        modules[module].has_weights = true;
}

static void add_parameters_in(struct collector *collector, hs_node container, uint32_t module)
{
    if (container == HS_NO_NODE)
        return;
    hs_graph_each_edge (edge, &collector->heap->graph, container)
        add_parameter(collector, hs_heap_content(collector->heap, edge), module);
}

/* FSDP swaps a module's parameters between their sharded and whole forms, and keeps the other form itself. */
static void add_sharded_parameters(struct collector *collector, hs_node keeper, bool is_flat)
{
    const struct hs_heap *heap = collector->heap;
    hs_node owner = is_flat ? hs_attribute(heap, keeper, "_fully_sharded_module")
                            : hs_attribute(heap, hs_attribute(heap, keeper, "_module_info"), "module");
    uint32_t module = hs_module_number(collector->charges->tree, owner);
    if (module == HS_NO_LAYER)
        return;
    add_parameter(collector, hs_attribute(heap, keeper, is_flat ? "flat_param" : "sharded_param"), module);
    add_parameter(collector, hs_attribute(heap, keeper, "_unsharded_param"), module);
    add_parameters_in(collector, hs_attribute(heap, keeper, "all_gather_outputs"), module);
}

enum keeper {
    KEEPER_NONE,
    KEEPER_FLAT,
    KEEPER_SHARDED,
    KEEPER_OPTIMIZER
};

static enum keeper keeper_of(const struct hs_type *type)
{
    if (type->flags & HS_TYPE_OPTIMIZER)
        return KEEPER_OPTIMIZER;
    if (strcmp(type->name, "FlatParamHandle") == 0)
        return KEEPER_FLAT;
    return strcmp(type->name, "FSDPParam") == 0 ? KEEPER_SHARDED : KEEPER_NONE;
}

static void find_keepers(struct collector *collector)
{
    const struct hs_graph *graph = &collector->heap->graph;
    HS_AUTO_FREE uint8_t *keepers = hs_alloc(graph->types.count, sizeof(*keepers));
    for (size_t type = 0; keepers && type < graph->types.count; type++)
        keepers[type] = (uint8_t)keeper_of(&graph->types.items[type]);
    for (hs_node node = 1; keepers && node < graph->nodes.count; node++) {
        if (hs_graph_role(graph, node) != HS_ROLE_INSTANCE)
            continue;
        enum keeper keeper = keepers[graph->nodes.items[node].type];
        if (keeper == KEEPER_OPTIMIZER)
            hs_vec_push(&collector->optimizers, node);
        else if (keeper != KEEPER_NONE)
            add_sharded_parameters(collector, node, keeper == KEEPER_FLAT);
    }
}

/* An optimizer may train tensors that are in no module, such as float32 master weights. */
static void add_trained_tensors(struct collector *collector, hs_node optimizer)
{
    const struct hs_heap *heap = collector->heap;
    hs_node groups = hs_attribute(heap, optimizer, "param_groups");
    if (groups == HS_NO_NODE)
        return;
    hs_graph_each_edge (edge, &heap->graph, groups)
        add_parameters_in(collector, hs_attribute(heap, hs_heap_content(heap, edge), "params"), HS_NO_LAYER);
}

/* Sharding and mixed precision hang copies on a parameter: _local_shard, main_grad, _saved_grad_shard. */
static void charge_attached(struct collector *collector, struct parameter parameter)
{
    const struct hs_heap *heap = collector->heap;
    HS_AUTO_VEC hs_edges edges = {0};
    hs_tensor_attributes(heap, parameter.tensor, &edges);
    bool is_flat = is_flat_parameter(heap, parameter.tensor);
    hs_vec_each (edge, &edges) {
        HS_AUTO_TEXT struct hs_text name = {0};
        bool is_gradient = hs_step_name(heap, *edge, &name) && strstr(hs_text_string(&name), "grad");
        if (is_gradient || is_flat)
            hs_charge_tensor(collector->charges, hs_heap_content(heap, *edge), parameter.module,
                             is_gradient ? HS_TENSOR_GRADIENTS : HS_TENSOR_PARAMETERS);
    }
}

/* Charges the tensors in `container`, and in the lists, dicts and C++ objects in it. Gives their bytes. */
static uint64_t charge_contents(struct collector *collector, hs_node container, uint32_t module,
                                enum hs_tensor_role role)
{
    const struct hs_heap *heap = collector->heap;
    HS_AUTO_VEC hs_nodes pending = {0};
    uint64_t bytes = 0;
    if (container != HS_NO_NODE)
        hs_vec_push(&pending, container);
    for (size_t next = 0; next < HS_MIN(pending.count, MOST_CONTAINED); next++) {
        hs_node node = pending.items[next];
        if (hs_map_find(&collector->searched, node) || !hs_map_set(&collector->searched, node, true))
            continue;
        hs_graph_each_edge (edge, &heap->graph, node) {
            hs_node child = hs_heap_content(heap, edge);
            if (hs_tensor_impl(heap, child) != HS_NO_NODE)
                bytes += hs_charge_tensor(collector->charges, child, module, role);
            else if (child != HS_NO_NODE &&
                     (hs_heap_is_collection(heap, child) || hs_heap_kind(heap, child) == HS_KIND_NATIVE))
                hs_vec_push(&pending, child);
        }
    }
    return bytes;
}

/* Adafactor keeps one value for each row and each column of the last two dimensions. */
static int64_t factored_bytes(const struct hs_tensor_facts *facts)
{
    if (facts->dimensions < 2 || facts->dimensions > HS_MOST_DIMENSIONS)
        return (int64_t)facts->viewed_bytes;
    int64_t rows = HS_MAX(facts->sizes[facts->dimensions - 2], 1);
    int64_t columns = HS_MAX(facts->sizes[facts->dimensions - 1], 1);
    return (int64_t)facts->viewed_bytes / rows + (int64_t)facts->viewed_bytes / columns;
}

static void count_trained(const struct collector *collector, hs_node parameter, uint64_t state_bytes,
                          struct hs_optimizer_memory *memory)
{
    HS_AUTO_VEC hs_nodes parts = {0};
    hs_tensor_parts(collector->heap, parameter, &parts);
    struct hs_tensor_facts facts;
    const struct hs_data_account *account =
        parts.count && hs_heap_tensor_facts(collector->heap, parts.items[0], &facts)
            ? hs_account_of(collector->charges, facts.storage)
            : NULL;
    if (!account || facts.viewed_bytes >= HS_ADDRESS_LIMIT ||
        (memory->state && memory->device != account->device))
        return;
    memory->device = account->device;
    memory->state += (int64_t)state_bytes;
    memory->parameters += (int64_t)facts.viewed_bytes;
    memory->factored += factored_bytes(&facts);
}

static void charge_optimizer(struct collector *collector, hs_node optimizer)
{
    const struct hs_heap *heap = collector->heap;
    struct hs_optimizer_memory memory = {.type = hs_graph_type(&heap->graph, optimizer)->name};
    hs_node states = hs_attribute(heap, optimizer, "state");
    if (states == HS_NO_NODE)
        return;
    hs_graph_each_edge (edge, &heap->graph, states) {
        hs_edge_label label = heap->graph.edge_labels.items[edge];
        if (hs_edge_spelling(label) != HS_EDGE_ITEM)
            continue;
        hs_node parameter = hs_graph_find(&heap->graph, hs_edge_value(label));
        struct hs_weight_owners owners = {HS_NO_LAYER, HS_NO_LAYER};
        hs_weight_owners(collector->state, hs_tensor_impl(heap, parameter), &owners);
        uint64_t bytes =
            charge_contents(collector, hs_heap_content(heap, edge), owners.first, HS_TENSOR_OPTIMIZER);
        if (bytes)
            count_trained(collector, parameter, bytes, &memory);
    }
    if (memory.state > collector->state->optimizer.state)
        collector->state->optimizer = memory;
}

static void charge_buckets(struct collector *collector, uint32_t module)
{
    struct hs_nn_module *ddp = &collector->charges->tree->modules.items[module];
    hs_node reducer = hs_attribute(collector->heap, ddp->node, "reducer");
    if (hs_has_type(collector->heap, reducer, "Reducer") &&
        charge_contents(collector, reducer, module, HS_TENSOR_GRADIENTS))
        ddp->notes |= HS_LAYER_BUCKETS;
}

void hs_model_state_init(struct hs_model_state *state, struct hs_charges *charges)
{
    *state = (struct hs_model_state){0};
    const struct hs_heap *heap = charges->heap;
    const struct hs_module_tree *tree = charges->tree;
    struct collector collector = {.heap = heap, .charges = charges, .state = state};
    for (uint32_t module = 0; module < tree->modules.count; module++)
        add_parameters_in(&collector, hs_attribute(heap, tree->modules.items[module].node, "_parameters"),
                          module);
    find_keepers(&collector);
    hs_vec_each (optimizer, &collector.optimizers)
        add_trained_tensors(&collector, *optimizer);

    hs_vec_each (parameter, &collector.parameters)
        hs_charge_tensor(charges, parameter->tensor, parameter->module, HS_TENSOR_PARAMETERS);
    for (uint32_t module = 0; module < tree->modules.count; module++)
        charge_contents(&collector, hs_attribute(heap, tree->modules.items[module].node, "_buffers"), module,
                        HS_TENSOR_BUFFERS);
    hs_vec_each (parameter, &collector.parameters) {
        struct hs_tensor_facts facts;
        if (hs_heap_tensor_facts(heap, parameter->tensor, &facts))
            hs_charge_tensor(charges, facts.grad, parameter->module, HS_TENSOR_GRADIENTS);
        charge_attached(&collector, *parameter);
    }
    hs_vec_each (optimizer, &collector.optimizers)
        charge_optimizer(&collector, *optimizer);
    for (uint32_t module = 0; module < tree->modules.count; module++)
        if (tree->modules.items[module].has_weights && !hs_module_is_leaf(tree, module))
            charge_buckets(&collector, module);
    hs_charge_remainders(charges);

    hs_vec_deinit(&collector.parameters);
    hs_vec_deinit(&collector.optimizers);
    hs_map_deinit(&collector.searched);
}

void hs_model_state_deinit(struct hs_model_state *state)
{
    hs_map_deinit(&state->owners);
    hs_map_deinit(&state->shapes);
}
