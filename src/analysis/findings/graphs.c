/* Autograd graphs that outlive their step: many in a collection, or one that chains the steps together. */
#include "analysis/findings/graph_shape.h"
#include "analysis/holders/source.h"

enum {
    FEWEST_NODES = 24,
    NOTABLE_NODES = 500,
    /* More separate graphs than micro-batches or a model's several outputs account for. */
    MANY_GRAPHS = 16,
    VERY_MANY_GRAPHS = 64,
    FEW_GRAPHS = 3,
    FEW_STEPS = 5,
    NODES_IN_A_MODEL = 8,
    MANY_STEPS = 8,
    MANY_PASSES = 50,
    MANY_TERMS = 32,
    /* No sequence is unrolled this far for one backward pass. */
    ENDLESS_PASSES = 4096,
    LONGEST_EPISODE = 16384,
};
#define NOTABLE_BYTES (16 * (int64_t)HS_MIB)
#define HUGE_BYTES (512 * (int64_t)HS_MIB)
/* Nothing tells an evaluation from a step whose backward pass is still to come, which detaching would break.
 */
#define BACKWARD_ADVICE "If they are meant for training, call backward() on each in turn."

static bool has_backward_run(const struct hs_inquiry *inquiry)
{
    const struct hs_heap *heap = inquiry->heap;
    for (hs_node node = 0; node < heap->graph.nodes.count; node++) {
        struct hs_tensor_facts tensor;
        struct hs_autograd_facts autograd;
        enum hs_kind kind = hs_heap_kind(heap, node);
        if (kind == HS_KIND_TENSOR && hs_heap_tensor_facts(heap, node, &tensor) && tensor.grad != HS_NO_NODE)
            return true;
        if (kind == HS_KIND_AUTOGRAD && hs_torch_autograd_facts(heap->torch, node, &autograd) &&
            autograd.freed_count)
            return true;
    }
    return false;
}

static bool code_retains_graphs(const struct hs_inquiry *inquiry, const struct hs_suspect *suspect)
{
    const struct hs_heap *heap = inquiry->heap;
    hs_node code =
        hs_source_of(heap, &inquiry->holders->places, suspect->place, &inquiry->report->arena).code;
    return code != HS_NO_NODE && (hs_python_passes_keyword(heap->python, code, "retain_graph") ||
                                  hs_python_passes_keyword(heap->python, code, "create_graph"));
}

/* Whether the graphs still have what they saved for a backward pass, and that is most of their size. */
static bool keeps_activations(const struct hs_suspect *suspect, const struct hs_graph_shape *shape)
{
    return shape->saved > shape->freed && suspect->tensor_bytes > suspect->host_bytes;
}

/* One step of a job that is under way makes a small share of all the nodes that the job has made. */
static bool goes_back_to_the_start(const struct hs_graph_shape *shape)
{
    return shape->oldest < shape->newest / 4;
}

/*
 * Whether so many graphs are of several optimizer steps. A fused optimizer leaves the versions as they were,
 * and then spent graphs tell, unless they are one step's micro-batches or went into one loss together.
 */
static bool are_of_many_steps(const struct hs_graph_shape *shape, int64_t graphs)
{
    return shape->weight_versions >= MANY_STEPS ||
           (shape->freed > 0 && shape->combined_heads <= graphs / 2 && graphs > VERY_MANY_GRAPHS) ||
           (shape->freed > 0 && graphs >= MANY_GRAPHS && goes_back_to_the_start(shape));
}

/* A large model's first steps: each graph is spent, and saw its own version of the weights. */
static bool are_each_of_a_step(const struct hs_graph_shape *shape, int64_t graphs)
{
    return graphs >= FEW_STEPS && shape->freed > shape->saved && shape->weight_versions > graphs &&
           shape->parameter_uses >= graphs;
}

/* Every tensor is new and its history old, as in a moving average of a model's weights. */
static bool are_heads_renewed(const struct hs_graph_shape *shape)
{
    return shape->newest - shape->oldest_head_number < (shape->newest - shape->oldest) / MANY_STEPS;
}

/* A policy's log-probabilities wait, on purpose, for the backward pass at the end of their episode. */
static bool is_an_episode(const struct hs_heap *heap, const struct hs_graph_shape *shape)
{
    return shape->weight_versions < MANY_STEPS && !shape->freed && shape->heads < LONGEST_EPISODE &&
           hs_is_log_probability(heap, shape->newest_head);
}

static bool are_many_graphs_kept(const struct hs_suspect *suspect, const struct hs_graph_shape *shape)
{
    int64_t bytes = hs_suspect_bytes(suspect);
    int64_t capacity = suspect->holder->capacity;
    /* Several graphs of one step use different parameters; those of several steps use the same ones. */
    bool repeats_a_model =
        shape->parameter_uses >= shape->heads / 2 || shape->heads >= (int64_t)VERY_MANY_GRAPHS * 4;
    if (!repeats_a_model || (capacity != HS_UNKNOWN && capacity <= NOTABLE_NODES && bytes < NOTABLE_BYTES))
        return false;
    if ((shape->heads >= MANY_GRAPHS && are_of_many_steps(shape, shape->heads)) ||
        are_each_of_a_step(shape, shape->heads))
        return suspect->graph_nodes >= NOTABLE_NODES || bytes >= NOTABLE_BYTES;
    if (shape->heads >= MANY_GRAPHS)
        return bytes >= NOTABLE_BYTES * (shape->heads >= VERY_MANY_GRAPHS ? 1 : 2);
    return shape->heads >= FEW_GRAPHS && bytes >= HUGE_BYTES &&
           suspect->graph_nodes / shape->heads >= NODES_IN_A_MODEL;
}

static void accuse_of_keeping(struct hs_inquiry *inquiry, struct hs_suspect *suspect,
                              const struct hs_graph_shape *shape)
{
    const char *evidence = "";
    const char *fix = "Store loss.item() or loss.detach() instead.";
    if (keeps_activations(suspect, shape) && code_retains_graphs(inquiry, suspect)) {
        evidence =
            " They still have their saved activations, and this code passes retain_graph or create_graph.";
        fix = "Store loss.item() or loss.detach() instead, and leave retain_graph=True off the last "
              "backward().";
    } else if (keeps_activations(suspect, shape)) {
        evidence = " No backward pass has released their saved activations.";
        fix = shape->weight_versions >= MANY_STEPS
                  ? "Compute them under torch.no_grad(), or store loss.item() or output.detach()."
                  : "Run evaluation under torch.no_grad(), and store loss.item() or "
                    "output.detach(). " BACKWARD_ADVICE;
    }
    hs_accuse(inquiry, suspect, "graph-kept", hs_suspect_bytes(suspect), fix,
              "%s keeps %s tensors with their autograd graphs (%s nodes, %s).%s", suspect->holder->path,
              hs_count_label(shape->heads).text, hs_count_label(suspect->graph_nodes).text,
              hs_bytes_label(hs_suspect_bytes(suspect)).text, evidence);
}

static bool spans_most_of_the_job(const struct hs_inquiry *inquiry, const struct hs_graph_shape *shape)
{
    return shape->parameter_uses >= MANY_PASSES && goes_back_to_the_start(shape) && has_backward_run(inquiry);
}

/* Several tensors that each take in one parameter over and over. No model's forward pass does that. */
static bool is_a_moving_average(const struct hs_heap *heap, const struct hs_graph_shape *shape)
{
    return shape->heads >= FEW_GRAPHS && shape->parameter_uses >= MANY_PASSES && are_heads_renewed(shape) &&
           hs_follows_one_parameter(heap, shape->newest_head);
}

static void accuse_of_chaining(struct hs_inquiry *inquiry, struct hs_suspect *suspect,
                               const struct hs_graph_shape *shape, bool is_one_graph)
{
    int64_t bytes = hs_suspect_bytes(suspect);
    if (suspect->graph_nodes < NOTABLE_NODES && bytes < NOTABLE_BYTES)
        return;
    bool spans_steps = shape->weight_versions >= MANY_STEPS && shape->parameter_uses >= MANY_STEPS;
    int64_t terms = hs_count_separate_terms(inquiry, suspect, shape->newest_head);
    bool is_running_total =
        terms >= FEW_GRAPHS && shape->parameter_uses >= terms / 2 &&
        (spans_steps || are_of_many_steps(shape, terms) || are_each_of_a_step(shape, terms) ||
         (terms >= MANY_TERMS && bytes >= NOTABLE_BYTES) || (terms >= MANY_STEPS && bytes >= HUGE_BYTES * 2));
    if (is_running_total) {
        bool is_evaluation = keeps_activations(suspect, shape);
        hs_accuse(inquiry, suspect, "graph-chain", bytes,
                  is_evaluation ? "Add loss.item() or output.detach(), and run evaluation under "
                                  "torch.no_grad(). " BACKWARD_ADVICE
                                : "Add loss.item() or loss.detach() to it instead.",
                  "%s is a running total that keeps the autograd graphs of all its %s terms (%s nodes, %s).",
                  suspect->holder->path, hs_count_label(terms).text,
                  hs_count_label(suspect->graph_nodes).text, hs_bytes_label(bytes).text);
    } else if (spans_steps || (is_one_graph && shape->parameter_uses >= ENDLESS_PASSES) ||
               spans_most_of_the_job(inquiry, shape) || is_a_moving_average(inquiry->heap, shape)) {
        hs_accuse(inquiry, suspect, "graph-chain", bytes,
                  "Update it with detached values (loss.item(), hidden.detach()), or under torch.no_grad().",
                  "%s carries its autograd history from step to step: one graph that goes through the same "
                  "parameters %s times (%s nodes, %s).",
                  suspect->holder->path, hs_count_label(shape->parameter_uses).text,
                  hs_count_label(suspect->graph_nodes).text, hs_bytes_label(bytes).text);
    }
}

static void judge(struct hs_inquiry *inquiry, struct hs_suspect *suspect)
{
    const struct hs_heap *heap = inquiry->heap;
    struct hs_graph_shape shape = hs_graph_shape_of(inquiry, suspect);
    if (!shape.heads)
        return;
    bool is_one_step = shape.weight_versions < MANY_STEPS;
    bool is_one_graph = hs_heap_role(heap, suspect->head) == HS_ROLE_TENSOR || are_heads_renewed(&shape) ||
                        (is_one_step && !hs_graphs_are_separate(heap, shape.oldest_head, shape.newest_head));
    bool is_episode = !is_one_graph && is_an_episode(heap, &shape);
    suspect->holder->is_working_set = is_one_step && (is_one_graph || is_episode);
    if (is_episode)
        return;
    if (!is_one_graph && are_many_graphs_kept(suspect, &shape))
        accuse_of_keeping(inquiry, suspect, &shape);
    else
        accuse_of_chaining(inquiry, suspect, &shape, is_one_graph);
}

void hs_find_kept_graphs(struct hs_inquiry *inquiry)
{
    /* A native root is a step under way: the engine holds the graph while it runs backward. */
    hs_vec_each (suspect, &inquiry->suspects)
        if (!suspect->is_explained && suspect->graph_nodes >= FEWEST_NODES && suspect->root < HS_ROOT_NATIVE)
            judge(inquiry, suspect);
}
