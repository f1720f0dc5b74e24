/*
 * The pointers between native blocks, and into them from outside. Any aligned word whose value lies in a
 * block may be one. Each is graded by how likely it is to own that block, since reused memory is full of
 * stale ones.
 */
#pragma once

#include "graph/graph.h"
#include "native/scan/blocks.h"
#include "target/target.h"

/* The likeliest first. */
enum hs_pointer_grade {
    HS_POINTER_LINK,     /* from a list node's first word to the next node, which has the same size */
    HS_POINTER_START,    /* to the first byte, or to a place that the block's own contents confirm */
    HS_POINTER_HEADER,   /* just past a header, such as an array's length or another allocator's own */
    HS_POINTER_INTERIOR, /* past padding for alignment, or to a member of a small block */
    HS_POINTER_DOUBTFUL, /* into the depth of a large block, or from a vector's spare capacity */
};

struct hs_pointer {
    uint32_t block : 29;
    uint32_t grade : 3;
};

/* A run of the list of pointers. */
struct hs_pointer_run {
    uint32_t first, count;
};

/* A pointer to a node of the graph. */
struct hs_node_pointer {
    uint32_t from; /* a block, or HS_NO_NATIVE */
    hs_node node;
};

/* The elements of a vector: what follows them in their block is stale. */
struct hs_vector_use {
    uint32_t block;
    uint32_t bytes;
    enum hs_pointer_grade rest; /* the best that a pointer after them can be */
};

/* Set the first three, and zero the rest. */
struct hs_pointers {
    struct hs_target *target;
    const struct hs_graph *graph;
    const struct hs_native_blocks *blocks;
    HS_VEC(struct hs_pointer) list;
    HS_VEC(struct hs_node_pointer) to_nodes;
    HS_VEC(struct hs_vector_use) vectors;
    struct hs_pointer_run *of_block;
};

/* Fills `of_block`, on all cores. A large block is skipped if samples of it hold no pointer. */
bool hs_pointers_scan_blocks(struct hs_pointers *pointers);
/* Adds the pointers in `range`, which is no native block. Those to nodes are added only `with_nodes`. */
struct hs_pointer_run hs_pointers_scan(struct hs_pointers *pointers, struct hs_range range, bool with_nodes);
/* Lowers the grades of the pointers in the spare capacity of every vector that the scans so far have met. */
void hs_pointers_discount_spare_capacity(struct hs_pointers *pointers);
void hs_pointers_deinit(struct hs_pointers *pointers);

#define hs_each_pointer(pointer, pointers, run)                                                        \
    for (const struct hs_pointer *pointer = (run).count ? (pointers)->list.items + (run).first : NULL, \
                                 *pointer##_end = (pointer) ? (pointer) + (run).count : NULL;          \
         (pointer) != pointer##_end; (pointer)++)
