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
    NODES_IN_A_MODEL = 8,
    MANY_STEPS = 8,
    MANY_PASSES = 50,
    MANY_TERMS = 32,
};
#define NOTABLE_BYTES (16 * (int64_t)HS_MIB)
#define HUGE_BYTES (512 * (int64_t)HS_MIB)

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

static bool are_many_graphs_kept(const struct hs_suspect *suspect, const struct hs_graph_shape *shape)
{
    int64_t bytes = hs_suspect_bytes(suspect);
    int64_t capacity = suspect->holder->capacity;
    /* Several graphs of one step use different parameters; those of several steps use the same ones. */
    bool repeats_a_model =
        shape->parameter_uses >= shape->heads / 2 || shape->heads >= (int64_t)VERY_MANY_GRAPHS * 4;
    if (!repeats_a_model || (capacity != HS_UNKNOWN && capacity <= NOTABLE_NODES && bytes < NOTABLE_BYTES))
        return false;
    /* Graphs that wait for one backward pass, as an episode's log-probabilities do, are all of one step. */
    bool spans_steps = shape->freed > 0 || shape->weight_versions >= MANY_STEPS;
    if (shape->heads >= MANY_GRAPHS && spans_steps)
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
        fix = "Run evaluation under torch.no_grad(), and store loss.item() or output.detach().";
    }
    hs_accuse(inquiry, suspect, "graph-kept", hs_suspect_bytes(suspect), fix,
              "%s keeps %s tensors with their autograd graphs (%s nodes, %s).%s", suspect->holder->path,
              hs_count_label(shape->heads).text, hs_count_label(suspect->graph_nodes).text,
              hs_bytes_label(hs_suspect_bytes(suspect)).text, evidence);
}

/* One step of a job that is under way makes a small share of all the nodes that the job has made. */
static bool spans_most_of_the_job(const struct hs_inquiry *inquiry, const struct hs_graph_shape *shape)
{
    return shape->parameter_uses >= MANY_PASSES && shape->oldest < shape->newest / 4 &&
           has_backward_run(inquiry);
}

static void accuse_of_chaining(struct hs_inquiry *inquiry, struct hs_suspect *suspect,
                               const struct hs_graph_shape *shape)
{
    int64_t bytes = hs_suspect_bytes(suspect);
    if (shape->newest_head == HS_NO_NODE || (suspect->graph_nodes < NOTABLE_NODES && bytes < NOTABLE_BYTES))
        return;
    bool spans_steps = shape->weight_versions >= MANY_STEPS && shape->parameter_uses >= MANY_STEPS;
    int64_t terms = hs_count_separate_terms(inquiry, suspect, shape->newest_head);
    bool is_running_total = terms >= FEW_GRAPHS && shape->parameter_uses >= terms / 2 &&
                            (spans_steps || (terms >= MANY_TERMS && bytes >= NOTABLE_BYTES) ||
                             (terms >= MANY_STEPS && bytes >= HUGE_BYTES * 2));
    if (is_running_total) {
        bool is_evaluation = keeps_activations(suspect, shape);
        hs_accuse(inquiry, suspect, "graph-chain", bytes,
                  is_evaluation
                      ? "Add loss.item() or output.detach(), and run evaluation under torch.no_grad()."
                      : "Add loss.item() or loss.detach() to it instead.",
                  "%s is a running total that keeps the autograd graphs of all its %s terms (%s nodes, %s).",
                  suspect->holder->path, hs_count_label(terms).text,
                  hs_count_label(suspect->graph_nodes).text, hs_bytes_label(bytes).text);
    } else if (spans_steps || spans_most_of_the_job(inquiry, shape)) {
        hs_accuse(
            inquiry, suspect, "graph-chain", bytes,
            "Cut its history each step, as in hidden = hidden.detach(), or update it under torch.no_grad().",
            "%s carries its autograd history from step to step: one graph that goes through the same "
            "parameters %s times (%s nodes, %s).",
            suspect->holder->path, hs_count_label(shape->parameter_uses).text,
            hs_count_label(suspect->graph_nodes).text, hs_bytes_label(bytes).text);
    }
}

void hs_find_kept_graphs(struct hs_inquiry *inquiry)
{
    hs_vec_each (suspect, &inquiry->suspects) {
        /* A native root is a step under way: the engine holds the graph while it runs backward. */
        if (suspect->is_explained || suspect->graph_nodes < FEWEST_NODES || suspect->root >= HS_ROOT_NATIVE)
            continue;
        struct hs_graph_shape shape = hs_graph_shape_of(inquiry, suspect);
        bool is_tensor = hs_heap_role(inquiry->heap, suspect->head) == HS_ROLE_TENSOR;
        if (!is_tensor && are_many_graphs_kept(suspect, &shape) &&
            (shape.weight_versions >= MANY_STEPS ||
             hs_graphs_are_separate(inquiry->heap, shape.oldest_head, shape.newest_head)))
            accuse_of_keeping(inquiry, suspect, &shape);
        else
            accuse_of_chaining(inquiry, suspect, &shape);
    }
}
