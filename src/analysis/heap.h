/* A target's heap, walked and measured: what every part of the analysis reads. */
#pragma once

#include "analysis/report.h"
#include "analysis/resources/find.h"
#include "base/map.h"
#include "graph/dominators.h"
#include "native/native.h"
#include "native/numpy.h"
#include "torch/torch.h"

struct hs_heap {
    struct hs_target *target; /* borrowed */
    struct hs_python *python;
    struct hs_torch *torch; /* or NULL */
    struct hs_numpy *numpy; /* or NULL */
    struct hs_graph graph;
    bool is_folded; /* see hs_python_fold_records */
    struct hs_native native;
    struct hs_referrers referrers;
    struct hs_dominators dominators;
    hs_node failure;        /* the exception that a supervisor caught, or HS_NO_NODE */
    hs_nodes failed_frames; /* its frames, outermost first */

    /* For each node. */
    uint64_t *host_bytes; /* the graph's `unlisted_bytes`, with its blocks added */
    uint64_t *retained;   /* host and tensor bytes of all that it dominates */
    uint32_t *holder_of;  /* its row in the report's holders; set by hs_holders_find */
    uint32_t *payload_of; /* an index into `payload_bytes`, whose first item is 0 */

    uint64_t *payload_bytes;
    /* The part of `host_bytes` that is in native blocks. Few nodes have any, and one may be listed again. */
    HS_VEC(struct hs_native_share {
        hs_node node;
        uint64_t bytes;
    }) native_shares;
    HS_VEC(struct hs_untouched_share {
        hs_node node;
        struct hs_untouched bytes;
    }) untouched_shares;
    /* Open files, child processes and threads. Files in memory are in `host_bytes` too. */
    hs_resources resources;
};

enum hs_heap_use {
    HS_HEAP_FOR_QUESTIONS,
    HS_HEAP_FOR_REPORT, /* it takes less time and memory, but lacks the way to most small objects */
};

/* Walks the heap. The two steps that follow complete it. */
struct hs_error *hs_heap_create(struct hs_target *target, enum hs_heap_use use,
                                const struct hs_progress *progress, struct hs_heap **heap);
/* Comes next. Another thread may meanwhile read the target, and the graph's blocks, payloads and devices. */
struct hs_error *hs_heap_trace_native(struct hs_heap *heap);
/* Settles the roots and measures what keeps what. A folded heap then frees the graph's blocks. */
struct hs_error *hs_heap_settle(struct hs_heap *heap);
void hs_heap_destroy(struct hs_heap *heap);
/* The same settled heap for another thread, with cursors of its own. Call deinit before the heap is
 * destroyed. */
struct hs_error *hs_heap_init_clone(struct hs_heap *clone, const struct hs_heap *heap);
void hs_heap_deinit_clone(struct hs_heap *clone);

static inline enum hs_role hs_heap_role(const struct hs_heap *heap, hs_node node)
{
    return hs_graph_role(&heap->graph, node);
}

static inline enum hs_kind hs_heap_kind(const struct hs_heap *heap, hs_node node)
{
    return hs_graph_kind(&heap->graph, node);
}

/* The type's name as Python has it: a TensorImpl is a Tensor, and a StorageImpl an UntypedStorage. */
static inline const char *hs_heap_type_name(const struct hs_heap *heap, hs_node node)
{
    const struct hs_type *type = hs_graph_type(&heap->graph, node);
    return type->kind == HS_KIND_TENSOR    ? "Tensor"
           : type->kind == HS_KIND_STORAGE ? "UntypedStorage"
                                           : type->name;
}

static inline bool hs_heap_has_flag(const struct hs_heap *heap, hs_node node, enum hs_type_flags flag)
{
    return hs_graph_type(&heap->graph, node)->flags & flag;
}

static inline bool hs_heap_is_collection(const struct hs_heap *heap, hs_node node)
{
    return hs_heap_role(heap, node) == HS_ROLE_SEQUENCE || hs_heap_role(heap, node) == HS_ROLE_MAPPING;
}

static inline bool hs_heap_is_running_code(const struct hs_heap *heap, hs_node node)
{
    return hs_heap_role(heap, node) == HS_ROLE_FRAME || hs_heap_role(heap, node) == HS_ROLE_GENERATOR;
}

/* Where `edge` leads, or HS_NO_NODE if it is dropped or only context. */
static inline hs_node hs_heap_content(const struct hs_heap *heap, uint32_t edge)
{
    bool is_content = !(heap->graph.edge_labels.items[edge] & (HS_EDGE_DROPPED | HS_EDGE_INTERNAL));
    return is_content ? heap->graph.edge_targets.items[edge] : HS_NO_NODE;
}

static inline uint64_t hs_heap_payload(const struct hs_heap *heap, hs_node node)
{
    return node == HS_NO_NODE ? 0 : heap->payload_bytes[heap->payload_of[node]];
}

enum {
    HS_HEAP_LOOKAHEAD = 32
};

/* Asks for the TensorImpl that `node` is, if it is one. A loop calls it HS_HEAP_LOOKAHEAD turns ahead. */
void hs_heap_prefetch(const struct hs_heap *heap, size_t node);

/* False for anything but a tensor, in Python or in C++. */
bool hs_heap_tensor_facts(const struct hs_heap *heap, hs_node node, struct hs_tensor_facts *facts);
/* Whether `node` is a tensor with a grad_fn. */
bool hs_heap_has_history(const struct hs_heap *heap, hs_node node);
/* len() and the most that it can be; HS_UNKNOWN where there is none. */
int64_t hs_heap_length(const struct hs_heap *heap, hs_node node);
int64_t hs_heap_capacity(const struct hs_heap *heap, hs_node node);
/* The first node that `node` leads to by an edge of that spelling, or HS_NO_NODE. */
hs_node hs_heap_follow(const struct hs_heap *heap, hs_node node, enum hs_spelling spelling);
