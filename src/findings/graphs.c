/* Rules on autograd graphs that outlive their step: many in a collection, or one that chains the steps. */
#include "findings/rules.h"

enum {
    FEWEST_NODES = 24,      /* the graph of a few layers: anything less is no model's */
    NOTABLE_NODES = 500,    /* about half a mebibyte of nodes, even when they have saved nothing */
    FEW_GRAPHS = 3,         /* two may be this step's and the one before */
    MANY_GRAPHS = 16,       /* more than a model's several outputs, or the usual micro-batches */
    VERY_MANY_GRAPHS = 64,  /* more than gradient accumulation is commonly set to */
    COUNTLESS_GRAPHS = 256, /* more than any model has layers, so they need share no parameter */
    NODES_IN_A_MODEL = 8,   /* a graph with fewer is one layer's */
    FEW_STEPS = 5,          /* enough to see that each graph had its own version of the weights */
    MANY_STEPS = 8,        /* in-place operations give one step's tensors a few versions, but not this many */
    MANY_TERMS = 32,       /* more than the terms of any composite loss */
    MANY_PASSES = 50,      /* tied weights are used a few times in a pass, and not this often */
    ENDLESS_PASSES = 4096, /* no sequence is unrolled this far for one backward pass */
    LOOKS_AT_A_CHAIN = 5,  /* four rises in a row are no chance among the steps of a training loop */
    LONGEST_UNROLLING_SECONDS = 15, /* the forward pass over one sequence, even on a CPU */
    LONGEST_EPISODE = 16384,        /* environments cut their episodes off well before this */
};
/* Less than this is not worth a change to the code, unless it is of many steps. */
#define NOTABLE_BYTES HS_MEBIBYTES(16)
/* So much is worth a word even if it may be one step's. */
#define HUGE_BYTES HS_MEBIBYTES(512)
/* Evaluation looks like a step whose backward pass is still to come, and detaching would break that step. */
#define BACKWARD_ADVICE "If they are meant for training, call backward() on each in turn."

/* A native root is a step under way: the engine holds the graph while it runs backward. */
static bool has_graphs(const struct hs_variable *variable)
{
    return variable->graph_nodes >= FEWEST_NODES && variable->graphs.outputs &&
           variable->root < HS_ROOT_NATIVE;
}

static bool is_notable(const struct hs_variable *variable)
{
    const struct hs_kept_graphs *graphs = &variable->graphs;
    /* Graphs from this many optimizer steps are kept by mistake, however small the model is. */
    return variable->graph_nodes >= NOTABLE_NODES || hs_variable_bytes(variable) >= NOTABLE_BYTES ||
           HS_MIN(graphs->weight_versions, HS_MAX(graphs->outputs, graphs->sum_terms)) >= MANY_TERMS;
}

/* Whether the graphs still have what they saved for a backward pass, and that is most of their size. */
static bool keeps_activations(const struct hs_variable *variable)
{
    return variable->graphs.saved > variable->graphs.freed && variable->tensor_bytes > variable->host_bytes;
}

/* One step of a job that is under way makes a small share of all the nodes that the job has made. */
static bool goes_back_to_the_start(const struct hs_kept_graphs *graphs)
{
    return graphs->oldest < graphs->newest / 4;
}

static bool is_of_one_step(const struct hs_kept_graphs *graphs)
{
    return graphs->weight_versions < MANY_STEPS;
}

/*
 * Whether `count` graphs are of several optimizer steps. A fused optimizer leaves the versions as they were.
 * Then finished backward passes tell, unless the graphs are micro-batches or went into one loss together.
 */
static bool are_of_many_steps(const struct hs_kept_graphs *graphs, int64_t count)
{
    return !is_of_one_step(graphs) ||
           (graphs->freed > 0 && graphs->combined_outputs <= count / 2 && count > VERY_MANY_GRAPHS) ||
           (graphs->freed > 0 && count >= MANY_GRAPHS && goes_back_to_the_start(graphs));
}

/* A large model's first steps: backward has run on each graph, and each saw different weights. */
static bool are_each_of_a_step(const struct hs_kept_graphs *graphs, int64_t count)
{
    return count >= FEW_STEPS && graphs->freed > graphs->saved && graphs->weight_versions > count &&
           graphs->parameter_uses >= count;
}

/* Every tensor is new and its history old, as in a moving average of a model's weights. */
static bool are_outputs_renewed(const struct hs_kept_graphs *graphs)
{
    return graphs->newest - graphs->oldest_output < (graphs->newest - graphs->oldest) / MANY_STEPS;
}

static bool is_one_graph(const struct hs_variable *variable)
{
    return variable->role == HS_ROLE_TENSOR || are_outputs_renewed(&variable->graphs) ||
           (is_of_one_step(&variable->graphs) && !variable->graphs.are_separate);
}

/* A policy's log-probabilities wait, on purpose, for the backward pass at the end of their episode. */
static bool is_an_episode(const struct hs_variable *variable)
{
    const struct hs_kept_graphs *graphs = &variable->graphs;
    return !is_one_graph(variable) && is_of_one_step(graphs) && !graphs->freed &&
           graphs->outputs < LONGEST_EPISODE && graphs->is_sampled;
}

bool hs_is_working_set(const struct hs_variable *variable)
{
    return variable && (variable->is_model || variable->is_in_optimizer ||
                        (has_graphs(variable) && is_of_one_step(&variable->graphs) &&
                         (is_one_graph(variable) || is_an_episode(variable))));
}

/* Why several separate graphs may be kept with no harm, or NULL. */
static const char *excuse_for_keeping(const struct hs_variable *variable)
{
    const struct hs_kept_graphs *graphs = &variable->graphs;
    int64_t bytes = hs_variable_bytes(variable);
    int64_t capacity = variable->holder->capacity;
    if (is_an_episode(variable))
        return "The code that makes them samples actions, and a policy's log-probabilities must be kept "
               "until "
               "their episode's backward pass. If this is evaluation, run it under torch.no_grad().";
    if (graphs->parameter_uses < graphs->outputs / 2 && graphs->outputs < COUNTLESS_GRAPHS)
        return "They use different parameters, as the parts of one step do.";
    if (capacity != HS_UNKNOWN && capacity <= NOTABLE_NODES && bytes < NOTABLE_BYTES)
        return "The container is bounded, and small.";
    if ((graphs->outputs >= MANY_GRAPHS && are_of_many_steps(graphs, graphs->outputs)) ||
        are_each_of_a_step(graphs, graphs->outputs))
        return is_notable(variable) ? NULL : "That is too little to matter yet.";
    bool is_too_much = graphs->outputs >= MANY_GRAPHS
                           ? bytes >= NOTABLE_BYTES * (graphs->outputs >= VERY_MANY_GRAPHS ? 1 : 2)
                           : graphs->outputs >= FEW_GRAPHS && bytes >= HUGE_BYTES &&
                                 variable->graph_nodes / graphs->outputs >= NODES_IN_A_MODEL;
    return is_too_much ? NULL : "So few and so small, they may be the micro-batches or outputs of one step.";
}

void hs_rule_kept_graphs(struct hs_judge *judge, const struct hs_variable *variable)
{
    if (!has_graphs(variable) || is_one_graph(variable))
        return;
    const char *seen = hs_arena_printf(
        &judge->report->arena, "keeps %s tensors with their autograd graphs (%s nodes, %s).",
        hs_count_label(variable->graphs.outputs).text, hs_count_label(variable->graph_nodes).text,
        hs_bytes_label(hs_variable_bytes(variable)).text);
    const char *excuse = excuse_for_keeping(variable);
    if (excuse) {
        hs_excuse(judge, variable->holder, "It %s %s", seen, excuse);
        return;
    }
    const char *detail = "";
    const char *fix = "Store loss.item() or loss.detach() instead.";
    if (keeps_activations(variable) && variable->graphs.is_retained_by_code) {
        detail =
            " They still have their saved activations, and this code passes retain_graph or create_graph.";
        fix = "Store loss.item() or loss.detach() instead, and leave retain_graph=True off the last "
              "backward().";
    } else if (keeps_activations(variable)) {
        detail = " No backward pass has released their saved activations.";
        fix = is_of_one_step(&variable->graphs)
                  ? "Run evaluation under torch.no_grad(), and store loss.item() or "
                    "output.detach(). " BACKWARD_ADVICE
                  : "Compute them under torch.no_grad(), or store loss.item() or output.detach().";
    }
    hs_accuse(judge, variable->holder, hs_variable_bytes(variable), fix, "%s %s%s", variable->holder->path,
              seen, detail);
}

static bool spans_steps(const struct hs_kept_graphs *graphs)
{
    return !is_of_one_step(graphs) && graphs->parameter_uses >= MANY_STEPS;
}

static bool is_running_total(const struct hs_variable *variable)
{
    const struct hs_kept_graphs *graphs = &variable->graphs;
    int64_t terms = graphs->sum_terms;
    int64_t bytes = hs_variable_bytes(variable);
    return terms >= FEW_GRAPHS && graphs->parameter_uses >= terms / 2 &&
           (spans_steps(graphs) || are_of_many_steps(graphs, terms) || are_each_of_a_step(graphs, terms) ||
            (terms >= MANY_TERMS && bytes >= NOTABLE_BYTES) ||
            (terms >= MANY_STEPS && bytes >= HUGE_BYTES * 2));
}

/* One sequence is unrolled in less time than a watch takes, and only a job that trains has a use for it. */
static bool lengthens_without_end(const struct hs_judge *judge, const struct hs_variable *variable)
{
    const struct hs_growth *growth = judge->report->growth;
    if (!growth || growth->looks < LOOKS_AT_A_CHAIN || variable->graphs.parameter_uses < MANY_PASSES ||
        (judge->evidence->has_backward_run && growth->seconds < LONGEST_UNROLLING_SECONDS))
        return false;
    hs_vec_each (row, &growth->rows)
        if (strcmp(row->path, variable->holder->path) == 0)
            return row->trends.was_there_first && row->trends.graph_nodes.rises;
    return false;
}

static bool carries_history(const struct hs_judge *judge, const struct hs_variable *variable)
{
    const struct hs_kept_graphs *graphs = &variable->graphs;
    if (!is_one_graph(variable) && graphs->are_separate)
        return false;
    bool spans_the_job = goes_back_to_the_start(graphs) && judge->evidence->has_backward_run;
    /* Several tensors each take in one parameter over and over. No model's forward pass does that. */
    bool is_moving_average =
        graphs->outputs >= FEW_GRAPHS && are_outputs_renewed(graphs) && graphs->follows_one_parameter;
    return spans_steps(graphs) || lengthens_without_end(judge, variable) ||
           (is_one_graph(variable) && graphs->parameter_uses >= ENDLESS_PASSES) ||
           (graphs->parameter_uses >= MANY_PASSES && (spans_the_job || is_moving_average));
}

/* backward(create_graph=True) adds each step's graph to that of the .grad before it. */
void hs_rule_gradient_graph(struct hs_judge *judge, const struct hs_variable *variable)
{
    const struct hs_kept_graphs *graphs = &variable->graphs;
    if (!has_graphs(variable) || !graphs->are_gradients)
        return;
    const char *seen = hs_arena_printf(
        &judge->report->arena,
        "has a .grad that keeps an autograd graph (%s nodes, %s), as backward(create_graph=True) leaves it.",
        hs_count_label(variable->graph_nodes).text, hs_bytes_label(hs_variable_bytes(variable)).text);
    if (is_notable(variable) &&
        (spans_steps(graphs) || HS_MAX(graphs->sum_terms, graphs->parameter_uses) >= MANY_TERMS))
        hs_accuse(judge, variable->holder, hs_variable_bytes(variable),
                  "Set .grad to None after each step, as zero_grad(set_to_none=True) does, or use "
                  "torch.autograd.grad(..., create_graph=True).",
                  "%s %s Each backward pass adds its graph to the last.", variable->holder->path, seen);
    else
        hs_excuse(judge, variable->holder, "It %s It may be of one step.", seen);
}

void hs_rule_chained_graph(struct hs_judge *judge, const struct hs_variable *variable)
{
    if (!has_graphs(variable) || is_an_episode(variable) || variable->graphs.are_gradients)
        return;
    const struct hs_holder *holder = variable->holder;
    int64_t bytes = hs_variable_bytes(variable);
    struct hs_label uses = hs_count_label(variable->graphs.parameter_uses);
    const char *size =
        hs_arena_printf(&judge->report->arena, "%s nodes, %s", hs_count_label(variable->graph_nodes).text,
                        hs_bytes_label(bytes).text);
    if (is_notable(variable) && is_running_total(variable))
        hs_accuse(judge, holder, bytes,
                  keeps_activations(variable) ? "Add loss.item() or output.detach(), and run evaluation "
                                                "under torch.no_grad(). " BACKWARD_ADVICE
                                              : "Add loss.item() or loss.detach() to it instead.",
                  "%s is a running total that keeps the autograd graphs of all its %s terms (%s).",
                  holder->path, hs_count_label(variable->graphs.sum_terms).text, size);
    else if (is_notable(variable) && carries_history(judge, variable))
        hs_accuse(judge, holder, bytes,
                  "Update it with detached values (loss.item(), hidden.detach()), or under torch.no_grad().",
                  "%s carries its autograd history from step to step: one graph that goes through the same "
                  "parameters %s times (%s).",
                  holder->path, uses.text, size);
    else if (is_one_graph(variable) && variable->graphs.parameter_uses >= FEW_GRAPHS)
        hs_excuse(judge, holder, "Its autograd graph goes through the same parameters %s times (%s). %s",
                  uses.text, size,
                  is_notable(variable) ? "Nothing shows an optimizer step in between, so it may be one "
                                         "unrolled sequence or one step's loss."
                                       : "That is too little to matter yet.");
}
