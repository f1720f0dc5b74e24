#include "analysis/layers/summaries.h"

#include "analysis/inspect/histograms.h"
#include "analysis/layers/backward.h"
#include "analysis/layers/operations.h"
#include "base/hash.h"

enum {
    MOST_GROUPS = 20,
    MOST_GRAPHS = 10,
    /* Once backward has freed one node in this many, what is left no longer stands for a whole step. */
    FREED_NODES_IN_PARTIAL = 10,
};

struct group {
    const struct hs_activation *example;
    uint32_t fold;
    int64_t count, bytes;
};

/* The activations of one graph in one row, with its submodules'. */
struct block {
    int64_t activations;
    int64_t input; /* the largest tensor that its first saving node saved */
    hs_node first_node;
    bool is_checkpointed;
};

static uint32_t row_of(const struct hs_layer_rows *rows, uint32_t module)
{
    return module == HS_NO_LAYER ? HS_NO_LAYER : rows->row_of[module];
}

static uint64_t group_key(const struct hs_heap *heap, const struct hs_activation *activation, uint32_t fold)
{
    uint64_t key = hs_hash_u64(fold) ^ heap->graph.nodes.items[activation->node].type;
    key = hs_hash_u64(hs_hash_u64(key) ^ (uintptr_t)activation->field) ^ activation->sort;
    key = hs_hash_u64(key) ^ (uint64_t)activation->device << 1 ^ activation->is_weight_copy;
    return hs_hash_u64(key) >> 1;
}

static int by_bytes(const void *left, const void *right)
{
    const struct group *a = left;
    const struct group *b = right;
    return a->bytes != b->bytes ? HS_ORDER(b->bytes, a->bytes) : HS_ORDER(a->example, b->example);
}

static struct hs_activation_group describe_group(const struct hs_heap *heap, const struct group *group,
                                                 const struct hs_model_memory *memory, struct hs_arena *arena)
{
    const struct hs_activation *example = group->example;
    HS_AUTO_TEXT struct hs_text what = {0};
    HS_AUTO_TEXT struct hs_text tensor = {0};
    if (example->is_weight_copy || example->is_checkpoints)
        hs_text_append(&what, example->is_weight_copy ? "cast copy of a weight" : "kept by a checkpoint");
    else
        hs_describe_saved(hs_graph_type(&heap->graph, example->node)->name, example->field, &what);
    struct hs_tensor_facts facts;
    if (hs_heap_tensor_facts(heap, example->tensor, &facts))
        hs_tensor_spell(&facts, &tensor);
    return (struct hs_activation_group){
        .what = hs_arena_string(arena, hs_text_string(&what)),
        .tensor = hs_arena_string(arena, hs_text_string(&tensor)),
        .path = group->fold == HS_NO_LAYER ? "" : memory->folded.items[group->fold].path,
        .device = example->device,
        .count = group->count,
        .bytes = group->bytes,
    };
}

void hs_summarise_activations(const struct hs_activations *activations, const struct hs_layer_rows *rows,
                              struct hs_model_memory *memory, struct hs_arena *arena)
{
    const struct hs_heap *heap = rows->charges->heap;
    bool is_whole = rows->end - rows->first == rows->charges->tree->modules.count;
    HS_CLEANUP(hs_map_deinit) struct hs_map numbers = {0};
    HS_AUTO_VEC HS_VEC(struct group) groups = {0};
    hs_vec_each (activation, &activations->saved) {
        uint32_t row = row_of(rows, activation->module);
        if (!activation->bytes || (row == HS_NO_LAYER && !is_whole))
            continue;
        uint32_t fold = row == HS_NO_LAYER ? row : rows->fold_of[row];
        uint64_t *number = hs_map_insert(&numbers, group_key(heap, activation, fold));
        if (!number || (!*number && !hs_vec_push(&groups, (struct group){activation, fold, 0, 0})) ||
            !groups.items)
            return;
        *number = *number ? *number : groups.count;
        groups.items[*number - 1].count++;
        groups.items[*number - 1].bytes += (int64_t)activation->bytes;
    }
    hs_vec_sort(&groups, by_bytes);
    HS_AUTO_VEC HS_VEC(struct hs_activation_group) largest = {0};
    for (size_t index = 0; index < HS_MIN(groups.count, MOST_GROUPS); index++)
        hs_vec_push(&largest, describe_group(heap, &groups.items[index], memory, arena));
    hs_list_copy(arena, &memory->activations, &largest);
}

void hs_summarise_graphs(const struct hs_activations *activations, const struct hs_heap *heap,
                         struct hs_model_memory *memory, struct hs_report *report)
{
    HS_AUTO_VEC HS_VEC(struct hs_live_graph) largest = {0};
    for (size_t index = 0; index < HS_MIN(activations->graphs.count, MOST_GRAPHS); index++) {
        const struct hs_activation_graph *graph = &activations->graphs.items[index];
        uint32_t holder = heap->holder_of[graph->last_node];
        const char *path = holder < report->holders.count ? report->holders.items[holder].path : "";
        hs_vec_push(&largest, (struct hs_live_graph){path, (int64_t)graph->nodes, graph->bytes});
    }
    hs_list_copy(&report->arena, &memory->graphs, &largest);
    memory->graph_count = (int64_t)activations->graphs.count;
}

static uint32_t busiest_device(const struct hs_activation *saved, size_t count, size_t devices)
{
    HS_AUTO_FREE uint64_t *bytes = hs_alloc(devices, sizeof(*bytes));
    uint32_t busiest = 0;
    for (size_t index = 0; bytes && index < count; index++) {
        bytes[saved[index].device] += saved[index].bytes;
        if (bytes[saved[index].device] > bytes[busiest])
            busiest = saved[index].device;
    }
    return busiest;
}

static void add_to_blocks(const struct hs_activation *activation, const struct hs_layer_rows *rows,
                          const hs_layer_list *layers, struct block *blocks)
{
    for (uint32_t row = row_of(rows, activation->module); row != HS_NO_LAYER;
         row = layers->items[row].parent) {
        struct block *block = &blocks[row];
        block->activations += (int64_t)activation->bytes;
        block->is_checkpointed |= activation->is_checkpoints;
        if (activation->is_weight_copy || (block->first_node && block->first_node != activation->node))
            continue;
        block->first_node = activation->node;
        block->input = HS_MAX(block->input, (int64_t)activation->viewed_bytes);
    }
}

static int64_t beyond_inputs(const struct hs_repeated_blocks *blocks)
{
    return blocks->activations - blocks->inputs - blocks->largest;
}

/* A repeated block is a module with submodules, in a list of its like. */
static struct hs_repeated_blocks choose_blocks(const struct block *blocks, const struct hs_layer_rows *rows,
                                               const struct hs_model_memory *memory)
{
    struct hs_repeated_blocks best = {0};
    HS_AUTO_FREE struct hs_repeated_blocks *sums = hs_alloc(memory->folded.count + 1, sizeof(*sums));
    for (uint32_t row = 0; sums && row + 1 < memory->layers.count; row++) {
        const struct hs_layer *layer = &memory->layers.items[row];
        const struct hs_layer *fold = &memory->folded.items[rows->fold_of[row]];
        bool is_repeated = layer->parent != HS_NO_LAYER && strcmp(layer->step, fold->step) != 0;
        if (!is_repeated || layer[1].parent != row || blocks[row].is_checkpointed || !blocks[row].activations)
            continue;
        struct hs_repeated_blocks *sum = &sums[rows->fold_of[row]];
        sum->path = fold->path;
        sum->count++;
        sum->activations += blocks[row].activations;
        sum->inputs += blocks[row].input;
        sum->largest = HS_MAX(sum->largest, blocks[row].activations);
    }
    for (size_t fold = 0; sums && fold < memory->folded.count; fold++)
        if (beyond_inputs(&sums[fold]) > beyond_inputs(&best))
            best = sums[fold];
    return best;
}

void hs_summarise_step(const struct hs_activations *activations, const struct hs_layer_rows *rows,
                       struct hs_model_memory *memory)
{
    HS_AUTO_FREE struct block *blocks = hs_alloc(memory->layers.count + 1, sizeof(*blocks));
    if (!activations->graphs.count || !blocks)
        return;
    const struct hs_activation_graph *graph = &activations->graphs.items[0];
    const struct hs_activation *saved = &activations->saved.items[graph->first];
    size_t count = graph->end - graph->first;
    struct hs_step_memory *step = &memory->step;
    step->device = busiest_device(saved, count, rows->charges->heap->graph.devices.count);
    step->is_partial = graph->freed_nodes * FREED_NODES_IN_PARTIAL > graph->freed_nodes + graph->saving_nodes;
    for (const struct hs_activation *activation = saved; activation < saved + count; activation++) {
        if (activation->device != step->device)
            continue;
        step->activations += (int64_t)activation->bytes;
        add_to_blocks(activation, rows, &memory->layers, blocks);
    }
    step->half_batch_saving = hs_backward_half_batch_saving(rows->charges, saved, count, step->device);
    step->blocks = choose_blocks(blocks, rows, memory);
}
