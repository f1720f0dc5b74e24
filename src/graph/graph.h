/*
 * The heap as a graph: nodes are objects, edges are owning references. Walkers fill it; nothing here reads
 * a target or knows a Python or torch type. Nodes are 32-bit indices into flat arrays.
 *
 * Walking never recurses: hs_graph_add_node queues a node, and hs_graph_expand (expand.h) later hands it to
 * the visitor of its kind, which adds its edges and blocks. A visitor may be given a draft (draft.h) in place
 * of the whole graph. It adds to both in the same way.
 *
 * Out of memory, additions are dropped and counted (base/alloc.h), and each function here accepts HS_NO_NODE.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/vec.h"
#include "graph/edge.h"
#include "graph/index.h"

typedef uint32_t hs_node;
typedef HS_VEC(hs_node) hs_nodes;
#define HS_NO_NODE UINT32_MAX
/* The node above all roots. */
#define HS_TOP_NODE UINT32_C(0)
#define HS_MOST_EDGES (UINT32_MAX - 16)

/* Which walker visits a node. */
enum hs_kind {
    HS_KIND_SYNTHETIC, /* never visited: whoever makes it adds its edges */
    HS_KIND_OBJECT,    /* a Python object */
    HS_KIND_FRAME,     /* a running frame that is no object */
    HS_KIND_TENSOR,    /* a TensorImpl */
    HS_KIND_STORAGE,   /* a StorageImpl */
    HS_KIND_AUTOGRAD,  /* an autograd node: the report's "graph nodes" */
    HS_KIND_NATIVE,    /* any other shared C++ object on the way to those */
    HS_KIND_SCANNED,   /* native blocks that objects share, or that no object keeps; never expanded */
    HS_KIND_COUNT,
};

/* What a type is to someone who looks for a variable to edit. */
enum hs_role {
    HS_ROLE_OTHER, /* leaves, and types with no better role: iterators, capsules, unknown C types */
    HS_ROLE_MODULE,
    HS_ROLE_FRAME,     /* running frames and frame objects */
    HS_ROLE_GENERATOR, /* also coroutines; its locals are its own edges */
    HS_ROLE_CLASS,
    HS_ROLE_FUNCTION, /* functions, methods, partials, descriptors, lru_cache wrappers */
    HS_ROLE_CELL,
    HS_ROLE_INSTANCE,  /* anything with named attributes: SimpleNamespace and thread-locals too */
    HS_ROLE_EXCEPTION, /* exceptions and tracebacks */
    HS_ROLE_MAPPING,   /* dict and its subclasses */
    HS_ROLE_SEQUENCE,  /* list, tuple, deque, set, SimpleQueue, and their subclasses */
    HS_ROLE_ARRAY,     /* numpy arrays */
    HS_ROLE_TENSOR,    /* Python tensors and storages, and their C++ halves */
};

enum hs_type_flags {
    HS_TYPE_MODEL = 1 << 0,     /* derives from torch.nn.Module */
    HS_TYPE_OPTIMIZER = 1 << 1, /* derives from torch.optim.Optimizer */
    HS_TYPE_INDEXED = 1 << 2,   /* a model whose parts are reached by [], such as Sequential */
    HS_TYPE_BUILTIN = 1 << 3,   /* defined in C */
};

struct hs_type {
    const char *name; /* inert and short: "list", "ResNet", "MulBackward0" */
    enum hs_kind kind;
    enum hs_role role;
    unsigned flags;
    hs_addr address;  /* of a Python type object, or 0 */
    const void *info; /* what its walker knows of it, and owns */
};

/* Why a node is alive, strongest first. Modules and frames rank alike. */
enum hs_root {
    HS_ROOT_MODULE,
    HS_ROOT_FRAME,
    HS_ROOT_INTERPRETER,
    HS_ROOT_NATIVE,
    HS_ROOT_GARBAGE,
};

/* A node whose count is unknown, or who is immortal: it is never taken for natively held on that account. */
#define HS_UNCOUNTED UINT32_MAX

struct hs_node_info {
    hs_addr address; /* 0 for a synthetic node */
    uint32_t type : 31;
    uint32_t is_expanded : 1; /* it has been visited, or handed out for that */
    uint32_t references;      /* the strong count that the object itself records */
    uint32_t first_edge, edge_count;
};

enum hs_block_class {
    HS_BLOCK_PYTHON, /* objects, and their item arrays and hash tables */
    HS_BLOCK_ARRAY,  /* numpy buffers */
    HS_BLOCK_TORCH,  /* tensor and graph bookkeeping */
    HS_BLOCK_NATIVE, /* what an extension allocated; a scan found its owner */
    HS_BLOCK_MAPPED, /* the same, of what an extension mapped outside any malloc */
};

/* Host memory that a node owns. A node's host bytes are the sum of its blocks. */
struct hs_block {
    hs_addr address : 56; /* where the allocation starts, any header before the object included */
    uint64_t class : 8;
    uint32_t size; /* a larger allocation is several blocks, end to end */
    hs_node owner;
};

/* Bytes of a node that no walker understands. They may point to native blocks. */
struct hs_opaque {
    hs_addr address;
    uint32_t size;
    hs_node owner;
};

/* Tensor data that a node owns. Payloads never overlap. */
struct hs_payload {
    hs_addr address;
    uint64_t size;
    hs_node owner;
    uint32_t device; /* an index into `devices` */
};

/* Containers of one type that are parts of a node, and no nodes themselves. Their bytes are among the node's.
 */
struct hs_folded {
    hs_node owner;
    uint32_t type;
    uint32_t count, bytes;
};

/* An edge that is to be added later, if at all. */
struct hs_late_edge {
    hs_node from;
    hs_addr to;
    hs_edge_label label;
};

struct hs_root_entry {
    hs_node node;
    enum hs_root root;
    const char *name; /* inert: "__main__", "train()"; NULL for native and garbage roots */
};

struct hs_graph;

/* Some items of a long container, which can be linked apart from the rest. */
struct hs_part {
    hs_node node;
    hs_addr address; /* whatever `visit` needs to find them */
    uint64_t first, count;
    uint64_t end; /* of all the container's items */
    void (*visit)(void *context, const struct hs_part *part);
};

enum {
    HS_NOTE_BYTES = 40,
    HS_RECENT_NODES = 1 << 12,
};

/* What a visitor has learnt of a node, for its walker to keep. */
struct hs_node_note {
    hs_node node;
    _Alignas(uint64_t) uint8_t bytes[HS_NOTE_BYTES];
};

typedef void hs_node_visitor(void *context, hs_node node);

struct hs_walker {
    hs_node_visitor *visit;
    void *context;
    void (*take_note)(void *context, hs_node node, const void *bytes); /* or NULL; never called for a draft */
};

struct hs_graph {
    HS_VEC(struct hs_node_info) nodes;
    /* For each node, its type's kind and role again. A pass that picks nodes by these stays in the cache. */
    HS_VEC(uint8_t) sorts;
    /* For each node, the bytes of those of its blocks that are only summed, and are not in `blocks`. */
    HS_VEC(uint64_t) unlisted_bytes;
    HS_VEC(hs_node) edge_targets;
    HS_VEC(hs_edge_label) edge_labels;
    HS_VEC(struct hs_type) types; /* in the arena, so that a draft can go on reading the array as it was */
    HS_VEC(struct hs_block) blocks;
    HS_VEC(struct hs_payload) payloads;
    HS_VEC(struct hs_opaque) opaque;
    HS_VEC(struct hs_folded) folded;
    HS_VEC(struct hs_late_edge) late_edges;
    HS_VEC(struct hs_root_entry) roots;
    hs_strings devices;
    uint64_t
        folded_objects; /* leaves with one owner, which are blocks of that owner and no nodes; and `folded` */
    struct hs_arena arena;

    struct hs_node_index *index;
    size_t expanded;     /* the nodes before this have all been handed out */
    uint64_t items_left; /* bounds the walk of containers that overlap, as only corrupt ones do */
    struct hs_walker walkers[HS_KIND_COUNT];
    HS_VEC(struct hs_part) parts;    /* that wait for a visit */
    HS_VEC(struct hs_graph *) desks; /* one for each thread of the walk; without any, it takes one thread */

    /* Only of a draft. */
    bool is_draft, is_deferred;
    hs_node horizon; /* the whole graph's nodes from this one on are newer than the draft, and it sees none of
                        them */
    HS_VEC(struct hs_node_note) notes;
    hs_node *recent; /* HS_RECENT_NODES of its own nodes, by a hash of their addresses; any may be stale */
};

/* In a draft, this bit marks the number of a node of the whole graph. It can only be the target of an edge.
 */
#define HS_OUTER_NODE (UINT32_C(1) << 31)

struct hs_error *hs_graph_init(struct hs_graph *graph);
void hs_graph_deinit(struct hs_graph *graph);

/* Copies the name. Type 0 is the synthetic one, which is also what this gives when out of memory. */
uint32_t hs_graph_add_type(struct hs_graph *graph, struct hs_type type);
/* The index of "cpu", "cuda:1" and so on, added if new. */
uint32_t hs_graph_device(struct hs_graph *graph, const char *name);

static inline hs_node *hs_graph_recent(const struct hs_graph *draft, hs_addr address)
{
    return &draft->recent[address / (2 * sizeof(address)) % HS_RECENT_NODES];
}

/* The node at exactly `address`, or HS_NO_NODE. */
static inline hs_node hs_graph_find(const struct hs_graph *graph, hs_addr address)
{
    hs_node node = hs_index_find(graph->index, address);
    if (!graph->is_draft)
        return node ? node : HS_NO_NODE;
    if (node && node < graph->horizon)
        return node | HS_OUTER_NODE;
    node = *hs_graph_recent(graph, address);
    return node < graph->nodes.count && graph->nodes.items[node].address == address ? node : HS_NO_NODE;
}

/* Hints that hs_graph_find will soon be asked for `address`. */
static inline void hs_graph_prefetch(const struct hs_graph *graph, hs_addr address)
{
    __builtin_prefetch(hs_index_entry_at(graph->index, address));
}

/* Adds and queues a node. HS_NO_NODE if another starts in the same 16 bytes, as no two real objects do. */
hs_node hs_graph_add_node(struct hs_graph *graph, hs_addr address, uint32_t type, uint32_t references);
/* Gives `from` another `count` edges for the caller to fill in. They are the graph's last. False when out of
 * memory. */
bool hs_graph_open_edges(struct hs_graph *graph, hs_node from, size_t count);

/* Quick while one node's edges are added in a row. Coming back to an earlier node moves its edges. */
static inline void hs_graph_add_edge(struct hs_graph *graph, hs_node from, hs_node to, hs_edge_label label)
{
    if (from == HS_NO_NODE || to == HS_NO_NODE)
        return;
    struct hs_node_info *info = &graph->nodes.items[from];
    size_t end = graph->edge_targets.count;
    if (!info->edge_count)
        info->first_edge = (uint32_t)end;
    if (HS_LIKELY(info->first_edge + info->edge_count == end && end < graph->edge_targets.capacity &&
                  end < graph->edge_labels.capacity && end < HS_MOST_EDGES)) {
        info->edge_count++;
        graph->edge_targets.count = graph->edge_labels.count = end + 1;
    } else if (!hs_graph_open_edges(graph, from, 1)) {
        return;
    }
    *hs_vec_last(&graph->edge_targets) = to;
    *hs_vec_last(&graph->edge_labels) = label;
}

void hs_graph_add_any_block(struct hs_graph *graph, hs_node owner, hs_addr address, uint64_t size,
                            enum hs_block_class class);

/* A walk adds millions, so the common case is inline. */
static inline void hs_graph_add_block(struct hs_graph *graph, hs_node owner, hs_addr address, uint64_t size,
                                      enum hs_block_class class)
{
    if (HS_LIKELY(owner != HS_NO_NODE && size - 1 < HS_GIB && graph->blocks.count < graph->blocks.capacity))
        graph->blocks.items[graph->blocks.count++] =
            (struct hs_block){.address = address, .class = class, .size = (uint32_t)size, .owner = owner};
    else
        hs_graph_add_any_block(graph, owner, address, size, class);
}

void hs_graph_add_opaque(struct hs_graph *graph, hs_node owner, struct hs_range range);
/* Copies the name, though a draft only borrows it. A root is not one of the node's counted references. Frames
 * are added outermost first. */
void hs_graph_add_root(struct hs_graph *graph, hs_node node, enum hs_root root, const char *name);

/*
 * For a visitor that is about to warn, or to use what its walker shares between nodes. True in a draft: the
 * visitor must then leave that undone. What it has added is dropped, and it is run again on the whole graph.
 */
static inline bool hs_graph_defer(struct hs_graph *graph)
{
    graph->is_deferred = graph->is_draft;
    return graph->is_draft;
}

/* Passes `size` bytes to the `take_note` of the node's walker, once the node is in the whole graph. */
void hs_graph_add_note(struct hs_graph *graph, hs_node node, const void *bytes, size_t size);
/* Queues a long container's items, to be linked in parts on all cores. False if the caller is to link them.
 */
bool hs_graph_split(struct hs_graph *graph, struct hs_part items);
/* Takes `count` from `items_left`. False if no real heap has that many more. */
static inline bool hs_graph_admit_items(struct hs_graph *graph, uint64_t count)
{
    bool fits = count <= graph->items_left;
    graph->items_left -= fits ? count : 0;
    return fits;
}

/* Frees the arrays that a draft has of its own too. */
void hs_graph_deinit_arrays(struct hs_graph *graph);
/* Gives back the room that was set aside for more. */
void hs_graph_trim(struct hs_graph *graph);

static inline const struct hs_type *hs_graph_type(const struct hs_graph *graph, hs_node node)
{
    return &graph->types.items[graph->nodes.items[node].type];
}

static inline enum hs_kind hs_graph_kind(const struct hs_graph *graph, hs_node node)
{
    return (enum hs_kind)(graph->sorts.items[node] % HS_KIND_COUNT);
}

static inline enum hs_role hs_graph_role(const struct hs_graph *graph, hs_node node)
{
    return (enum hs_role)(graph->sorts.items[node] / HS_KIND_COUNT);
}

static inline hs_addr hs_graph_address(const struct hs_graph *graph, hs_node node)
{
    return graph->nodes.items[node].address;
}

/* `edge` indexes edge_targets and edge_labels. */
#define hs_graph_each_edge(edge, graph, node)                                  \
    for (uint32_t edge = (graph)->nodes.items[node].first_edge,                \
                  edge##_end = (edge) + (graph)->nodes.items[node].edge_count; \
         (edge) < edge##_end; (edge)++)
