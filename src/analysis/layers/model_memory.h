/*
 * The part of a report that splits tensor memory by role and by layer. A layer is a torch.nn.Module. Like the
 * rest of the report it is a plain value in the report's arena, and its strings are inert.
 */
#pragma once

#include "analysis/report.h"

/* What tensor data is for. Each byte has one role. */
enum hs_tensor_role {
    HS_TENSOR_PARAMETERS,
    HS_TENSOR_BUFFERS,
    HS_TENSOR_GRADIENTS,
    HS_TENSOR_OPTIMIZER,
    HS_TENSOR_ACTIVATIONS, /* saved for a backward pass */
    HS_TENSOR_OTHER,       /* no layer has any */
    HS_TENSOR_ROLES,
};

/* The bytes of each role on one device. A pointer to these is an array with one for each report device. */
struct hs_role_bytes {
    int64_t of[HS_TENSOR_ROLES];
};

static inline int64_t hs_role_bytes_sum(const struct hs_role_bytes *bytes)
{
    int64_t sum = 0;
    for (int role = 0; role < HS_TENSOR_ROLES; role++)
        sum += bytes->of[role];
    return sum;
}

#define HS_NO_LAYER UINT32_MAX

/* One module, or several like ones that are folded into one row. */
struct hs_layer {
    const char *path; /* "train().model.blocks[2].mlp", or "train().model.blocks[*].mlp" */
    const char *step; /* what it adds to its parent's path; a model's whole path */
    const char *type;
    const char *note;                  /* why its bytes are not split further, or NULL */
    uint32_t parent;                   /* an earlier row of the same list, or HS_NO_LAYER for a model */
    uint32_t count;                    /* of the modules in the row */
    struct hs_role_bytes *own, *total; /* without and with its submodules */

    /* Folded rows only. */
    const char *largest_path; /* the member that is far above the others, or NULL */
    int64_t largest_bytes;
};
typedef HS_LIST(struct hs_layer) hs_layer_list;

/* Saved tensors of one operation and shape, in like layers. */
struct hs_activation_group {
    const char *what;   /* "output of softmax" */
    const char *tensor; /* "float32[16, 256, 256]" */
    const char *path;   /* of the folded layer, or "" */
    uint32_t device;
    int64_t count, bytes;
};

/* An autograd graph that still has saved tensors. Two forward passes that share only weights are two. */
struct hs_live_graph {
    const char *path; /* of its holder */
    int64_t nodes, bytes;
};

/* The like blocks of a model, such as a transformer's. */
struct hs_repeated_blocks {
    const char *path; /* "model.blocks[*]", or NULL if there are none */
    int64_t count;
    int64_t activations, largest; /* of all the blocks, and of the largest one */
    int64_t inputs;               /* of all the blocks: what checkpointing would still keep */
};

/* What the estimates rest on: the largest live graph, on the device where it has the most. */
struct hs_step_memory {
    uint32_t device;
    int64_t activations;       /* 0 if there is no live graph */
    int64_t half_batch_saving; /* how much lower its backward pass would peak with half the batch */
    bool is_partial;           /* the forward pass is not over, or the backward pass has freed much of it */
    struct hs_repeated_blocks blocks; /* those, not checkpointed yet, for which checkpointing would do most */
};

/* The optimizer that has the most state. */
struct hs_optimizer_memory {
    const char *type; /* "AdamW", or NULL if none has state */
    uint32_t device;
    int64_t state;
    int64_t parameters; /* the bytes of those that it has state for */
    int64_t factored;   /* the bytes of one value for each row and each column of those */
};

/* A change that would lower a step's memory. findings/savings.c estimates these. */
struct hs_saving {
    const char *kind;   /* "smaller-batch", "checkpoint", "optimizer-sgd" or "optimizer-adafactor" */
    const char *path;   /* the layers to change, or "" */
    const char *advice; /* a sentence without the figure */
    uint32_t device;
    int64_t bytes;
};

struct hs_model_memory {
    struct hs_role_bytes *devices; /* all tensor data; for `show`, that of the module */
    hs_layer_list layers;          /* depth first: each module that has bytes, or whose submodules do */
    hs_layer_list folded;          /* the same with like layers folded, the largest sibling first */
    HS_LIST(uint32_t) outline;     /* the rows of `folded` for a short table; none if models hardly matter */
    HS_LIST(struct hs_activation_group) activations; /* the largest few */
    HS_LIST(struct hs_live_graph) graphs;            /* the largest few */
    int64_t graph_count;                             /* HS_UNKNOWN for `show` */
    struct hs_step_memory step;
    struct hs_optimizer_memory optimizer;
    HS_LIST(struct hs_saving) savings; /* the largest first */
};
