/* What the analysis asks about one tensor, storage or autograd node of the graph. */
#pragma once

#include "graph/graph.h"

struct hs_torch;

enum {
    HS_MOST_DIMENSIONS = 8
};

struct hs_tensor_facts {
    const char *dtype; /* "float32" */
    uint32_t dimensions;
    int64_t sizes[HS_MOST_DIMENSIONS]; /* the first ones */
    uint64_t viewed_bytes;          /* what its own elements take, which may be far less than its storage */
    hs_node storage, grad_fn, grad; /* or HS_NO_NODE */
    bool requires_grad;
};

/* For a node of HS_KIND_TENSOR, or a Python tensor. */
bool hs_torch_tensor_facts(struct hs_torch *torch, hs_node node, struct hs_tensor_facts *facts);

/* The same without what autograd knows of it, which is quicker. */
bool hs_torch_tensor_shape(struct hs_torch *torch, hs_node node, struct hs_tensor_facts *facts);
/* Only its storage, or HS_NO_NODE. The graph tells that, so this reads nothing of the target. */
hs_node hs_torch_storage_of(const struct hs_graph *graph, hs_node tensor);

struct hs_storage_facts {
    char device[32]; /* "cpu", "cuda:1", "meta" */
    uint64_t bytes;  /* of its data, even if another storage or an array owns that */
};

/* For a node of HS_KIND_STORAGE. */
bool hs_torch_storage_facts(struct hs_torch *torch, hs_node node, struct hs_storage_facts *facts);

struct hs_autograd_facts {
    uint64_t sequence_number;
    bool is_accumulator;  /* AccumulateGrad */
    uint32_t saved_count; /* the saved tensors that it still keeps */
    uint32_t freed_count; /* those that a backward pass has released */
    /* The highest version at which it saved a tensor, released or not. Optimizer steps raise a weight's. */
    uint32_t newest_saved_version;
};

/* For a node of HS_KIND_AUTOGRAD. */
bool hs_torch_autograd_facts(struct hs_torch *torch, hs_node node, struct hs_autograd_facts *facts);
