/*
 * Gives each native block to the nearest source that leads to it.
 *
 * Reachability alone would not do. One stale pointer joins a variable's blocks to a library's, and a
 * library's registry points to blocks that it does not own. But a block's true owner is nearly always the
 * nearer one, so this is a shortest-path search in which the more likely pointers cost less.
 *
 * Of equally near sources the first wins. Objects come in the order of their addresses, since the numbers of
 * their nodes depend on whether records are folded.
 */
#pragma once

#include "native/scan/packages.h"
#include "native/scan/pointers.h"

enum hs_source_kind {
    HS_FROM_GLOBALS,      /* a library's */
    HS_FROM_INTERPRETER,  /* its globals */
    HS_FROM_THREAD_LOCAL, /* a thread's own variables */
    HS_FROM_OBJECT,       /* a node of the graph */
    HS_FROM_STACK,
    HS_FROM_MAPPING, /* anonymous memory that no known allocator manages */
    HS_FROM_DOUBT,   /* the doubtful pointers */
};

/* Memory outside the native blocks that points into them. */
struct hs_pointer_source {
    enum hs_source_kind kind;
    union {
        hs_node node;    /* HS_FROM_OBJECT */
        uint32_t module; /* of globals: an index into the target's modules */
    };
    struct hs_pointer_run run;
    bool is_often_unset; /* a field that most objects of the type leave as they found it */
    bool is_understood;  /* a walker knows the object, so what it did not follow is seldom a reference */
};

#define HS_NO_SOURCE UINT32_MAX

/* How the search got to a block. */
struct hs_route {
    uint32_t source; /* HS_NO_SOURCE if it has not */
    uint32_t parent; /* HS_NO_NATIVE if the source itself points to it */
    uint32_t distance : 23;
    uint32_t is_linked_to : 1; /* it follows another in a list */
    uint32_t is_settled : 1;
    uint32_t start_pointers : 7; /* how many point to its first byte, up to HS_MOST_COUNTED_POINTERS */
};

struct hs_block_owners {
    struct hs_pointers *pointers;
    HS_VEC(struct hs_pointer_source) sources;
    size_t sources_spread;
    uint32_t pointers_noted;
    struct hs_route *routes; /* for each block */
    /* Filled before the first spread. A block without a package gets that of the route to it. */
    struct hs_packages packages;
    HS_VEC(uint32_t) order; /* the blocks that were reached, each after its parent */
};

/* Call deinit whatever this gives. The blocks' own pointers have been scanned. */
bool hs_block_owners_init(struct hs_block_owners *owners, struct hs_pointers *pointers);
void hs_block_owners_deinit(struct hs_block_owners *owners);
/* Spreads from the sources that were added since the last call, to the blocks that have no owner yet. */
void hs_block_owners_spread(struct hs_block_owners *owners);
/* Adds a source for all that only doubtful pointers lead to, and spreads from it. */
void hs_block_owners_spread_doubt(struct hs_block_owners *owners);

enum {
    HS_MOST_COUNTED_POINTERS = 127,
    HS_COST_OF_A_STEP = 2, /* along a pointer to a block's start, from a block that an object owns */
};

/* The source of a block that was reached. */
static inline const struct hs_pointer_source *hs_block_source(const struct hs_block_owners *owners,
                                                              uint32_t block)
{
    return &owners->sources.items[owners->routes[block].source];
}
