/*
 * The torch walker: TensorImpls, StorageImpls, autograd nodes, and the Python objects that wrap them.
 *
 *     hs_torch_open       finds torch, and a layout that passes its checks
 *     hs_torch_begin      takes over torch's Python types; call it before hs_python_begin
 *     hs_graph_expand     walks
 *     hs_torch_finish     adds what only C++ holds, and fills graph->payloads
 *
 * It never reads a payload or device memory. Bad memory is a counted warning on the target.
 */
#pragma once

#include "python/python.h"

/* One thread's cursor on torch. It owns the names in the graph's labels. */
struct hs_torch;

/* Gives NULL, and no error, if the target has not loaded torch. It works on a running target too. */
struct hs_error *hs_torch_open(struct hs_target *target, struct hs_python *python,
                               const struct hs_progress *progress, struct hs_torch **torch);
/* A cursor for the thread that has `python`, on the same terms as hs_python_clone. */
struct hs_torch *hs_torch_clone(const struct hs_torch *torch, struct hs_python *python);
void hs_torch_destroy(struct hs_torch *torch);

const char *hs_torch_version(const struct hs_torch *torch);
const struct hs_layout *hs_torch_layout(const struct hs_torch *torch);

struct hs_error *hs_torch_begin(struct hs_torch *torch, struct hs_graph *graph);
/*
 * Scans the heap for objects during the walk, on a clone that was made before hs_torch_begin. It cannot know
 * where tensors' data is, so it suits only a source that has left that out.
 */
void hs_torch_scan_early(struct hs_torch *scanner);
/* `scanner` is that clone, or NULL. */
struct hs_error *hs_torch_finish(struct hs_torch *torch, const struct hs_torch *scanner, const struct hs_progress *progress);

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
