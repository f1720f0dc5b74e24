/* What the native scan learns besides the nodes, edges and blocks that it adds. Strings are inert, and live
 * as the graph does. */
#pragma once

#include "native/scan/census.h"

enum hs_native_keeper {
    HS_KEPT_BY_OBJECTS,
    HS_KEPT_BY_LIBRARY, /* its globals; or a thread, if the blocks have a C++ type */
    HS_KEPT_BY_THREAD,
    HS_KEPT_DOUBTFULLY, /* only pointers that are probably stale lead there */
    HS_KEPT_BY_NOTHING,
};

/* A root that owns native blocks which no object keeps. */
struct hs_native_root {
    hs_node node;
    enum hs_native_keeper keeper;
    const char *library; /* the file's name, or NULL */
    const char *type;    /* the C++ class that the blocks are or belong to, or NULL */
};

/* One node's native blocks of one kind. */
struct hs_native_kind {
    hs_node owner;
    const char *type;    /* their C++ class, or NULL */
    uint64_t block_size; /* lost blocks with no class are told apart by size; else 0 */
    uint64_t count, bytes;
};

/* An Arrow buffer of which all arrays together use less than half. */
struct hs_sliced_buffer {
    hs_node owner;
    uint64_t bytes, viewed_bytes;
};

struct hs_native {
    struct hs_allocations allocations;
    struct hs_native_scan *scan; /* while it is under way */
    hs_warnings warnings;        /* about those, until the scan passes them on */
    /* The source has all the memory that may hold a pointer, and every allocator's blocks are known. */
    bool is_complete;
    /* Even the objects that the walkers understand were scanned. If not, the few blocks left over have no
     * owner. */
    bool is_swept;
    HS_VEC(struct hs_native_root) roots; /* in the order of their nodes */
    HS_VEC(struct hs_native_kind) kinds;
    HS_VEC(struct hs_sliced_buffer) sliced_buffers;
    uint8_t *is_pointed_to; /* for each of the first `walked_nodes`: native memory has a pointer to it */
    size_t walked_nodes;
};
