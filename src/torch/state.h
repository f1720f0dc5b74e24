/* What the files of the torch walker share. Nothing outside this folder includes it. */
#pragma once

#include "torch/fields.h"
#include "torch/plan.h"
#include "torch/torch.h"

enum {
    HS_MOST_STORAGE_VTABLES = 4,
    /* Of malloc on every 64-bit system. */
    HS_ALLOCATION_ALIGNMENT = 16,
    HS_SMALLEST_ALLOCATION = 32, /* with its header */
    /* Scans prefetch this far ahead, since the processor's own prefetcher stops at each page's end. */
    HS_SCAN_AHEAD = 2048,
};

/* A dynamic type. */
struct hs_class {
    const char *name;     /* qualified and inert */
    struct hs_plan *plan; /* its own, or else its nearest known base's; NULL if it has neither */
    enum hs_kind kind;
    bool is_whole;       /* the plan covers all its bytes */
    bool is_python_node; /* a custom function's */
    bool is_opaque_tensor;
    uint32_t type; /* in the graph; 0 until it has a node */
    uint32_t instances_checked;
};

/* `count` objects in a row that the node being expanded owns alone. */
struct hs_part {
    hs_addr address;
    uint64_t count;
    const struct hs_plan *plan;
    hs_edge_label label;
    bool is_named;
    uint32_t depth;
};

/* A storage's claim to data. Claims may overlap until hs_torch_settle_payloads. */
struct hs_claim {
    struct hs_payload payload;
    hs_node lender;     /* whose memory it turns out to be */
    bool is_allocation; /* torch allocated it for this storage alone */
    bool is_kept;       /* the storage has a deleter's context, so it keeps whatever owns the data */
};

struct hs_tally {
    uint32_t checked, failed;
};

struct hs_torch {
    struct hs_target *target;
    struct hs_memory *memory;
    struct hs_python *python;
    const struct hs_layout *layout; /* a candidate, until one is chosen */
    struct hs_layout *own_layout;
    const char *version;
    struct hs_torch_fields fields;
    struct {
        struct hs_number type, name, size, call;
    } cpython;
    hs_addr tensor_type, storage_type, function_type, undefined_tensor;
    hs_addr storage_vtables[HS_MOST_STORAGE_VTABLES];
    bool has_chunk_headers; /* malloc is glibc's, which records a size before each allocation */
    bool is_layout_exact;   /* it was made for this very version */

    struct hs_arena arena;
    struct hs_plans plans;
    struct hs_map classes;               /* by vtable */
    struct hs_map static_classes;        /* by plan */
    struct hs_tally fits[HS_KIND_COUNT]; /* HS_KIND_NATIVE stands for AutogradMeta */

    struct hs_graph *graph;
    struct hs_map function_types; /* a custom function's Python type, to its nodes' type in the graph */
    struct hs_map controls;       /* the control block of each other node that has one */
    uint64_t items_left;          /* bounds the walk of vectors that overlap, as only corrupt ones do */
    uint32_t buffer_type;
    uint32_t last_device_key, last_device;
    hs_ranges early_runs; /* of nodes that were expanded before their turn */
    size_t next_run;
    HS_VEC(struct hs_part) parts;
    struct hs_map parts_seen; /* only long and deep ones: enough to bound the work on corrupt memory */
    HS_VEC(struct hs_claim) claims;
    hs_ranges large_data;         /* which the census leaves out */
    struct hs_range data_in_hand; /* of the storage that is being expanded */
};

static inline bool hs_mapping_is_heap(const struct hs_mapping *mapping)
{
    unsigned others = HS_MAPPING_SHARED | HS_MAPPING_FILE | HS_MAPPING_DEVICE;
    return (mapping->flags & HS_MAPPING_WRITE) && (mapping->flags & HS_MAPPING_READ) &&
           !(mapping->flags & others);
}

/* classes.c */

/* The class of the objects with that vtable, or NULL. */
struct hs_class *hs_torch_class(struct hs_torch *torch, hs_addr vtable);
struct hs_class *hs_torch_class_at(struct hs_torch *torch, hs_addr object);
/* The class of objects that have no vtable. */
struct hs_class *hs_torch_static_class(struct hs_torch *torch, struct hs_plan *plan);
/* The class that all tensors, all storages or all autograd nodes derive from. */
const struct hs_shape *hs_torch_base_shape(const struct hs_torch_fields *fields, enum hs_kind kind);
/* The graph's type for the object's node. */
uint32_t hs_torch_node_type(struct hs_torch *torch, struct hs_class *class, hs_addr object);

/* objects.c */

struct hs_counts {
    uint32_t strong, weak; /* both 0 unless the object is alive */
    bool has_wrapper;      /* known only where the counts are combined */
};

struct hs_counts hs_counts_in(const struct hs_torch_fields *fields, const uint8_t *bytes);
struct hs_counts hs_torch_intrusive_counts(struct hs_torch *torch, hs_addr object);
uint32_t hs_torch_shared_count(struct hs_torch *torch, hs_addr control);
/* The strong count of a tensor, storage or autograd node, however its class is counted. */
uint32_t hs_torch_references(struct hs_torch *torch, const struct hs_class *class, hs_addr object);
/* The control block of a node that is counted by one, else 0. */
hs_addr hs_torch_node_control(struct hs_torch *torch, const struct hs_class *class, hs_addr object);
/* Where the allocation that holds a shared object starts. `control` may be 0. */
hs_addr hs_shared_allocation(hs_addr object, hs_addr control);
/* Adds the blocks of an object, and of its control block if it has one. */
void hs_torch_add_object_blocks(struct hs_torch *torch, hs_node owner, hs_addr object, uint64_t size,
                                hs_addr control);
/* The usable bytes of a small allocation, or 0 if malloc does not tell. */
uint64_t hs_torch_allocation_size(struct hs_torch *torch, hs_addr allocation);
/* What the elements of a tensor would take, laid end to end. */
uint64_t hs_torch_viewed_bytes(struct hs_torch *torch, hs_addr tensor);
/* The address of a tensor's sizes. */
hs_addr hs_tensor_sizes(const struct hs_torch_fields *fields, hs_addr tensor, const uint8_t *bytes);

/* check.c */

/* Whether a live tensor, storage or autograd node looks as its layout says. */
bool hs_torch_object_fits(struct hs_torch *torch, const struct hs_class *class, hs_addr object);
bool hs_torch_storage_fits(const struct hs_torch *torch, const uint8_t *bytes);
/* Tests the layout on the first few objects of each class, and stops trusting it for a subclass that fails.
 */
void hs_torch_sample(struct hs_torch *torch, struct hs_class *class, hs_addr object);
/* Why the samples so far rule the layout out, or NULL. */
struct hs_error *hs_torch_judge_samples(const struct hs_torch *torch);
/* Tests torch->fields against the target. It needs no graph. */
struct hs_error *hs_torch_check_layout(struct hs_torch *torch);

/* walk.c */

/* The object's node, queued if new. HS_NO_NODE if it is not alive. */
hs_node hs_torch_node(struct hs_torch *torch, struct hs_class *class, hs_addr object);
/* Adds to `node` the edges and blocks of the object, and of all that it alone owns. */
void hs_torch_walk(struct hs_torch *torch, hs_node node, hs_addr object, const struct hs_plan *plan);
/* Adds an object's blocks, and scans the bytes that its class's plan leaves out. `control` may be 0. */
void hs_torch_add_object(struct hs_torch *torch, hs_node node, const struct hs_class *class, hs_addr object,
                         hs_addr control, hs_edge_label label);

/* expand.c */

void hs_torch_expand(void *context, hs_node node);

/* guess.c */

/* Scans bytes that no layout explains, and `depth` levels of what they point to, for references. */
void hs_torch_guess(struct hs_torch *torch, hs_node node, struct hs_range range, unsigned depth,
                    hs_edge_label label);
/* The same for the allocation at `address`, or for the object there if it is a tensor or storage. */
void hs_torch_guess_at(struct hs_torch *torch, hs_node node, hs_addr address, unsigned depth,
                       hs_edge_label label);

/* The same for a whole object of unknown size, and its vectors. */
void hs_torch_guess_object(struct hs_torch *torch, hs_node node, hs_addr object);

/* storages.c and aliases.c */

/* Empty for a storage with no data: a meta or fake one, or one whose size is symbolic. */
struct hs_range hs_storage_data(const struct hs_torch_fields *fields, const uint8_t *bytes);
void hs_torch_expand_storage(struct hs_torch *torch, hs_node node, hs_addr storage);
void hs_torch_expand_opaque_tensor(struct hs_torch *torch, hs_node node, hs_addr tensor);
/* Turns the claims into payloads, which overlap neither each other nor any block. */
void hs_torch_settle_payloads(struct hs_torch *torch);

/* census.c */

/* Keeps the census from reading a range of data. */
void hs_torch_leave_out(struct hs_torch *torch, struct hs_range data);
/* Tests the layout on objects found in the first part of the heap. */
void hs_torch_sample_heap(struct hs_torch *torch);
struct hs_error *hs_torch_census(struct hs_torch *torch, const struct hs_progress *progress);

/* wrappers.c */

void hs_torch_claim_python_types(struct hs_torch *torch);
