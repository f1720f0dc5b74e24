/*
 * The measures that the rules in findings/ read. They are plain values in the report's arena, so they outlive
 * the heap, and a test can make them up. Nothing here says whether a figure is good or bad.
 */
#pragma once

#include "analysis/native_rows.h"
#include "analysis/report.h"
#include "graph/graph.h"

/* The autograd nodes that one variable keeps. An output is a grad_fn that no other of these nodes uses. */
struct hs_kept_graphs {
    int64_t outputs;
    int64_t combined_outputs; /* those that another variable's graph uses, as a loss made of them does */
    int64_t saved, freed;     /* saved tensors that are still kept, and that a backward pass has released */
    int64_t parameter_uses;   /* the most times that one leaf tensor is used */
    int64_t weight_versions;  /* distinct versions of saved tensors: each optimizer step makes a new one */
    int64_t sum_terms;        /* if the newest output is a running sum of separate graphs, its terms; or 0 */
    uint64_t oldest, newest, oldest_output; /* sequence numbers, which count the nodes a thread has made */
    bool are_separate;                      /* the newest output uses little of the oldest one's graph */
    bool follows_one_parameter;             /* the newest output depends on two leaf tensors at most */
    bool ends_in_log_probability;           /* its last operations pick a probability or take a logarithm */
    bool is_sampled;                        /* the code that makes them samples actions, as a policy does */
    bool are_gradients;                     /* the newest output is the grad_fn of some tensor's .grad */
    bool is_retained_by_code;               /* the variable's function passes retain_graph or create_graph */
};

/* Reference cycles that nothing reaches. The largest one is described. */
struct hs_garbage_cycles {
    int64_t count;
    const char *route;        /* "Node.parent.child", which leads back to its start; or NULL */
    bool passes_through_grad; /* a tensor's .grad has a graph that leads back to the tensor */
    bool is_hidden_from_gc;   /* part of it is in the autograd graph, where Python's collector cannot see */
};

/* Buffers of which Python code can see only a small part. */
struct hs_pinned_buffers {
    int64_t count, arrays; /* all of them, and those that numpy arrays view */
    int64_t of_arrow;
    int64_t bytes, viewed_bytes;
};

/* A row of native blocks that no object keeps. A variable's own is all zeros. */
struct hs_native_row {
    enum hs_native_keeper keeper;
    enum hs_native_purpose purpose;
    int64_t blocks; /* counted only for the lost and the possibly lost, as is `commonest` */
    struct hs_subtotal commonest;
};

/* Objects of one type that are alive, though no object refers to them and no native memory points to them. */
struct hs_leaked_objects {
    const struct hs_holder *holder; /* the largest row that has some */
    struct hs_subtotal objects;     /* with the bytes that only they keep */
};

/* How a class bears on a variable, or on the process. */
enum hs_relation {
    HS_ATTRIBUTE_OF, /* the variable, or the bulk of it, is an attribute of an instance */
    HS_HOLDS,        /* its items are instances */
    HS_MULTIPLIES,   /* the process had more instances at each look */
};

/* A variable has one trait for the class, and one for each of its ancestors. */
struct hs_trait {
    enum hs_relation relation;
    const char *name;      /* "logging.Logger" */
    const char *attribute; /* "handlers", or the type of an object with no name; NULL for HS_HOLDS */
};

struct hs_class_count {
    const char *name;
    int64_t count;
    bool rises; /* from look to look */
};

/* One variable of some size: the sum of the holders that bear its name. */
struct hs_variable {
    const struct hs_holder *holder; /* the largest of them */
    enum hs_root root;
    enum hs_role role;
    int64_t tensor_bytes, host_bytes, graph_nodes;
    bool is_users;       /* the user's code leads to it, and not a library's alone */
    const char *package; /* the installed package that its path starts in, or NULL */
    bool is_model, is_in_optimizer;
    struct hs_kept_graphs graphs;
    struct hs_garbage_cycles cycles;
    struct hs_pinned_buffers pinned;
    struct hs_native_row native;
    HS_LIST(struct hs_trait) traits;
    struct hs_subtotal finished_frames;
    struct hs_subtotal stale_parameters; /* keys of an optimizer's state that nothing else refers to */
};

/* Holes are malloc's free chunks that contain whole resident pages. */
struct hs_malloc_holes {
    int64_t free_bytes; /* all that is free and resident, in holes or not */
    struct hs_subtotal all;
    double even_count; /* how many there would be if all were alike: a few large ones keep it low */
    const struct hs_holder *splitter; /* the holder whose small blocks separate the most of them, or NULL */
    struct hs_subtotal split;         /* the holes that it separates */
    int64_t kernels;                  /* the most that oneDNN has cached for one operation: one per shape */
    int64_t weight_shapes;            /* distinct shapes among the tensors that could be weights */
};

/* A holder's Python objects, and how much of them forked workers have copied between them. */
struct hs_copied_objects {
    const struct hs_holder *holder;
    int64_t object_bytes, copied_bytes;
};

struct hs_evidence {
    HS_LIST(struct hs_variable) variables;  /* largest first */
    HS_LIST(struct hs_class_count) classes; /* those with several instances */
    bool is_gc_enabled;
    bool has_backward_run; /* looked for only if some graph uses a parameter more than once */
    struct hs_malloc_holes holes;
    int64_t copying_workers;
    HS_LIST(struct hs_copied_objects) copied;
    HS_LIST(struct hs_leaked_objects) leaked;
};

static inline int64_t hs_variable_bytes(const struct hs_variable *variable)
{
    return variable->tensor_bytes + variable->host_bytes;
}
