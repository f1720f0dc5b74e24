/* Makes the graph's nodes for C++ objects. */
#pragma once

#include "torch/classes.h"

/* What the thread that builds the graph keeps between objects. */
struct hs_torch_walk {
    struct hs_map function_types; /* from a custom function's name to its nodes' type in the graph */
    struct hs_map controls;       /* the control block of each HS_KIND_NATIVE node that has one */
    uint64_t items_left;          /* bounds the walk of vectors that overlap, as only corrupt ones do */
    uint32_t buffer_type, last_device_key, last_device;
    hs_ranges early_runs; /* of nodes that were visited before their turn */
    size_t next_run;
    HS_VEC(struct hs_owned) worklist;
    struct hs_map seen; /* only long or deep owned arrays: enough to bound the work on corrupt memory */
    HS_VEC(struct hs_buffer) buffers;
    hs_ranges large_data;         /* which the heap scan skips */
    struct hs_range current_data; /* of the storage that is being visited */
};

/* The object's node, queued if new. HS_NO_NODE if it is not alive. */
hs_node hs_torch_node(struct hs_torch *torch, struct hs_class *class, hs_addr object);
/* The graph's type for the object's node. */
uint32_t hs_torch_node_type(struct hs_torch *torch, struct hs_class *class, hs_addr object);
