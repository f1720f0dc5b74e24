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

#include "allocator/blocks.h"
#include "python/python.h"
#include "torch/facts.h"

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
/* Makes a clone the walker of torch's objects at `desk`. */
void hs_torch_join_walk(struct hs_torch *clone, struct hs_graph *desk);
/* The ordered set `pools` has Python's own objects, and is not searched. */
struct hs_error *hs_torch_finish(struct hs_torch *torch, const struct hs_block_list *blocks,
                                 const hs_ranges *pools, const struct hs_progress *progress);
