#include "analysis/layers/activations.h"

#include "analysis/inspect/histograms.h"
#include "analysis/layers/attributes.h"
#include "analysis/layers/placement.h"
#include "analysis/layers/saved.h"

enum {
    /* A batch that is a slice of a data set does not make the whole data set an activation. */
    LEAST_SHARE_VIEWED = 4
};

/* A saved tensor that waits for its node to be placed. */
struct unplaced {
    struct hs_saved_tensor saved;
    struct hs_tensor_facts facts;
    uint32_t operation;
    uint32_t checkpointed; /* the module to charge in place of the node's, or HS_NO_LAYER */
};

struct reader {
    const struct hs_heap *heap;
    struct hs_charges *charges;
    const struct hs_model_state *state;
    struct hs_activations *activations;
    struct hs_saved_finder finder;
    const struct hs_operation **operations; /* by the graph's type; NULL until first needed */
    bool *is_taken;                         /* for each node: it is in a graph that has been read */

    /* Of the graph in hand. */
    HS_VEC(struct hs_forward_operation) pass;
    HS_VEC(struct unplaced) unplaced;
    /* From a node that gives a weight in another form, such as a cast, to that weight's TensorImpl. */
    struct hs_map weight_views;
};

static const struct hs_operation *operation_of(struct reader *reader, hs_node node)
{
    const struct hs_operation **known = &reader->operations[reader->heap->graph.nodes.items[node].type];
    if (!*known)
        *known = hs_operation_of(hs_graph_type(&reader->heap->graph, node)->name);
    return *known;
}

/* Graphs share their parameters' AccumulateGrad nodes, so those join nothing. */
static void take_node(struct reader *reader, hs_node node)
{
    if (node == HS_NO_NODE || reader->is_taken[node] ||
        hs_heap_kind(reader->heap, node) != HS_KIND_AUTOGRAD ||
        operation_of(reader, node)->kind == HS_OPERATION_ACCUMULATE)
        return;
    reader->is_taken[node] = true;
    hs_vec_push(&reader->pass,
                (struct hs_forward_operation){node, HS_NO_LAYER, 0, operation_of(reader, node)});
}

static int by_sequence(const void *left, const void *right)
{
    const struct hs_forward_operation *a = left;
    const struct hs_forward_operation *b = right;
    return a->sequence_number != b->sequence_number ? HS_ORDER(a->sequence_number, b->sequence_number)
                                                    : HS_ORDER(a->node, b->node);
}

static void take_graph(struct reader *reader, hs_node seed, struct hs_activation_graph *graph)
{
    const struct hs_heap *heap = reader->heap;
    reader->pass.count = 0;
    take_node(reader, seed);
    for (size_t next = 0; next < reader->pass.count; next++) {
        hs_node node = reader->pass.items[next].node;
        struct hs_autograd_facts facts;
        if (hs_torch_autograd_facts(heap->torch, node, &facts)) {
            reader->pass.items[next].sequence_number = facts.sequence_number;
            graph->saving_nodes += facts.saved_count > 0;
            graph->freed_nodes += !facts.saved_count && facts.freed_count;
        }
        hs_graph_each_edge (edge, &heap->graph, node)
            take_node(reader, hs_heap_content(heap, edge));
        hs_each_referrer (referrer, &heap->referrers, node)
            take_node(reader, referrer->node);
    }
    hs_vec_sort(&reader->pass, by_sequence);
}

/* The parameter that an input of a node stands for, or HS_NO_NODE. */
static hs_node weight_behind(struct reader *reader, hs_node input)
{
    if (operation_of(reader, input)->kind == HS_OPERATION_ACCUMULATE)
        return hs_tensor_impl(reader->heap, hs_attribute(reader->heap, input, "variable"));
    const uint64_t *weight = hs_map_find(&reader->weight_views, input);
    return weight ? (hs_node)*weight : HS_NO_NODE;
}

/* The module in which an operation used a weight, or HS_NO_LAYER if `weight` is none. */
static uint32_t user_of(const struct reader *reader, hs_node weight, const struct hs_operation *operation)
{
    const struct hs_module_tree *tree = reader->charges->tree;
    struct hs_weight_owners owners;
    if (!hs_weight_owners(reader->state, weight, &owners))
        return HS_NO_LAYER;
    if (owners.first == owners.last)
        return owners.first;
    /* Language models tie their embedding to their output layer, and the operation tells the two apart. */
    bool is_first_embedding = strstr(hs_module_type(tree, owners.first), "Embedding");
    bool is_last_embedding = strstr(hs_module_type(tree, owners.last), "Embedding");
    if (is_first_embedding != is_last_embedding)
        return is_first_embedding == (operation->kind == HS_OPERATION_EMBEDDING) ? owners.first : owners.last;
    uint32_t common = hs_common_module(tree, owners.first, owners.last);
    return common == HS_NO_LAYER ? owners.first : common;
}

static void place_by_inputs(struct reader *reader, struct hs_forward_operation *step)
{
    const struct hs_heap *heap = reader->heap;
    hs_node weight = HS_NO_NODE;
    bool takes_only_weights = true;
    hs_graph_each_edge (edge, &heap->graph, step->node) {
        hs_node input = hs_heap_content(heap, edge);
        if (input == HS_NO_NODE || hs_heap_kind(heap, input) != HS_KIND_AUTOGRAD)
            continue;
        weight = weight_behind(reader, input);
        uint32_t module = user_of(reader, weight, step->operation);
        takes_only_weights &= module != HS_NO_LAYER;
        step->module = hs_common_module(reader->charges->tree, step->module, module);
    }
    /* Such a view may be made long before its use, as FSDP does, so it says nothing of the operations near
     * it. */
    if (step->operation->kind == HS_OPERATION_VIEW && weight != HS_NO_NODE && takes_only_weights) {
        hs_map_set(&reader->weight_views, step->node, weight);
        step->module = HS_NO_LAYER;
    }
}

/* A frozen weight has no AccumulateGrad, but it is among the saved tensors. */
static void place_by_saved(struct reader *reader, uint32_t index)
{
    struct hs_forward_operation *step = &reader->pass.items[index];
    struct hs_module_tree *tree = reader->charges->tree;
    hs_saved_find(&reader->finder, step->node);
    uint32_t checkpointed = reader->finder.checkpointed;
    if (checkpointed != HS_NO_LAYER)
        tree->modules.items[checkpointed].notes |= HS_LAYER_CHECKPOINTED;
    uint32_t frozen = HS_NO_LAYER;
    hs_vec_each (saved, &reader->finder.tensors) {
        struct hs_tensor_facts facts;
        if (!hs_heap_tensor_facts(reader->heap, saved->tensor, &facts))
            continue;
        uint32_t module = user_of(reader, saved->tensor, step->operation);
        module = module == HS_NO_LAYER ? user_of(reader, facts.storage, step->operation) : module;
        if (module == HS_NO_LAYER)
            hs_vec_push(
                &reader->unplaced,
                (struct unplaced){*saved, facts, index, saved->is_checkpoints ? checkpointed : HS_NO_LAYER});
        else if (!facts.requires_grad || step->module == HS_NO_LAYER)
            frozen = hs_common_module(tree, frozen, module);
    }
    step->module = hs_common_module(tree, step->module, frozen);
    if (step->module == HS_NO_LAYER)
        step->module = checkpointed;
}

static bool is_weight_copy(const struct reader *reader, const struct hs_tensor_facts *facts,
                           const char *field)
{
    if (facts->grad_fn != HS_NO_NODE)
        return hs_map_find(&reader->weight_views, facts->grad_fn);
    return field && (strcmp(field, "_saved_mat2") == 0 || strcmp(field, "_saved_weight") == 0) &&
           hs_looks_like_cast_weight(reader->state, facts);
}

static int64_t charge_saved(struct reader *reader, const struct unplaced *item)
{
    const struct hs_forward_operation *step = &reader->pass.items[item->operation];
    const struct hs_tensor_facts facts = item->facts;
    struct hs_data_account *account = hs_account_of(reader->charges, facts.storage);
    if (!account || account->role < HS_TENSOR_ACTIVATIONS)
        return 0;
    uint32_t module = item->checkpointed == HS_NO_LAYER ? step->module : item->checkpointed;
    bool is_slice = facts.grad_fn == HS_NO_NODE && facts.viewed_bytes < account->left / LEAST_SHARE_VIEWED;
    uint64_t bytes =
        is_slice ? hs_charge_tensor(reader->charges, item->saved.tensor, module, HS_TENSOR_ACTIVATIONS)
                 : hs_charge(reader->charges, account, UINT64_MAX, module, HS_TENSOR_ACTIVATIONS);
    if (module != HS_NO_LAYER && step->operation->kind == HS_OPERATION_COMPILED)
        reader->charges->tree->modules.items[module].notes |= HS_LAYER_COMPILED;
    hs_vec_push(
        &reader->activations->saved,
        (struct hs_activation){.node = step->node,
                               .tensor = item->saved.tensor,
                               .field = item->saved.field,
                               .bytes = bytes,
                               .viewed_bytes = HS_MIN(facts.viewed_bytes, HS_ADDRESS_LIMIT),
                               .sort = hs_tensor_sort(&facts),
                               .is_float = hs_starts_with(facts.dtype + (*facts.dtype == 'b'), "float"),
                               .module = module,
                               .device = account->device,
                               .is_weight_copy = is_weight_copy(reader, &facts, item->saved.field),
                               .is_checkpoints = item->saved.is_checkpoints});
    return (int64_t)bytes;
}

static void read_graph(struct reader *reader, hs_node seed)
{
    struct hs_activations *activations = reader->activations;
    struct hs_activation_graph graph = {.first = activations->saved.count};
    take_graph(reader, seed, &graph);
    reader->unplaced.count = 0;
    for (uint32_t index = 0; index < reader->pass.count; index++) {
        place_by_inputs(reader, &reader->pass.items[index]);
        if (reader->pass.items[index].operation->kind != HS_OPERATION_INPUT_SAVER)
            place_by_saved(reader, index);
    }
    hs_place_operations(reader->charges->tree, reader->pass.items, reader->pass.count);
    hs_vec_each (item, &reader->unplaced)
        graph.bytes += charge_saved(reader, item);
    hs_map_deinit(&reader->weight_views);
    if (!graph.bytes) {
        activations->saved.count = graph.first;
        return;
    }
    graph.end = activations->saved.count;
    graph.nodes = reader->pass.count;
    graph.last_node = hs_vec_last(&reader->pass)->node;
    hs_vec_push(&activations->graphs, graph);
}

static int by_bytes(const void *left, const void *right)
{
    const struct hs_activation_graph *a = left;
    const struct hs_activation_graph *b = right;
    return a->bytes != b->bytes ? HS_ORDER(b->bytes, a->bytes) : HS_ORDER(a->first, b->first);
}

void hs_activations_init(struct hs_activations *activations, struct hs_charges *charges,
                         const struct hs_model_state *state)
{
    *activations = (struct hs_activations){0};
    const struct hs_heap *heap = charges->heap;
    struct reader reader = {.heap = heap,
                            .charges = charges,
                            .state = state,
                            .activations = activations,
                            .finder.tree = charges->tree,
                            .operations = hs_alloc(heap->graph.types.count, sizeof(*reader.operations)),
                            .is_taken = hs_alloc(heap->graph.nodes.count, sizeof(*reader.is_taken))};
    for (hs_node node = 1; reader.operations && reader.is_taken && node < heap->graph.nodes.count; node++) {
        hs_heap_prefetch(heap, (size_t)node + HS_HEAP_LOOKAHEAD);
        if (hs_heap_kind(heap, node) == HS_KIND_AUTOGRAD && !reader.is_taken[node] &&
            hs_may_have_saved(heap, node))
            read_graph(&reader, node);
    }
    hs_vec_sort(&activations->graphs, by_bytes);

    hs_saved_finder_deinit(&reader.finder);
    hs_vec_deinit(&reader.pass);
    hs_vec_deinit(&reader.unplaced);
    hs_free((void *)reader.operations);
    hs_free(reader.is_taken);
}

void hs_activations_deinit(struct hs_activations *activations)
{
    hs_vec_deinit(&activations->saved);
    hs_vec_deinit(&activations->graphs);
}
