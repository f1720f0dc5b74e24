/* Makes the graph's nodes for C++ objects. */
#pragma once

#include "torch/classes.h"

/* What the walk keeps between objects. A visitor that needs any of it defers its visit, or leaves a note. */
struct hs_torch_walk {
    struct hs_map function_types; /* from a custom function's name to its nodes' type in the graph */
    struct hs_map controls;       /* the control block of each HS_KIND_NATIVE node that has one */
    uint32_t buffer_type, last_device_key, last_device;
    struct hs_map seen; /* only long or deep owned arrays: enough to bound the work on corrupt memory */
    HS_VEC(struct hs_buffer) buffers;
    hs_ranges large_data; /* which the heap scan skips */
};

/* The object's node, queued if new. HS_NO_NODE if it is not alive. */
hs_node hs_torch_node(struct hs_torch *torch, struct hs_class *class, hs_addr object);
/* Queues a node for an object that has none. */
hs_node hs_torch_add_node(struct hs_torch *torch, struct hs_class *class, hs_addr object,
                          uint32_t references);
/* Whether the cursor may make and visit nodes of `class`. A draft may, once sampling can no longer change the
 * class. */
bool hs_torch_can_use_class(const struct hs_torch *torch, const struct hs_class *class);
