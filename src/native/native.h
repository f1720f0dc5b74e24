/*
 * The native scan: finds an owner for each live allocation that no exact walker accounts for. It runs after
 * those walkers and before the roots are settled, and it knows no library by name. In scan/:
 *
 *     claims.c    which allocations the walkers account for
 *     census.c    lists the others; those that are Python objects become nodes
 *     pointers.c  the pointers between them, each graded by how likely it is to be stale
 *     sources.c   the pointers into them from objects, globals and threads
 *     owners.c    the nearest source of each
 *     sharing.c   those that several objects keep
 *     rows.c      those that a library or a thread keeps, and the lost; labels.c finds their C++ types
 *     publish.c   adds it all to the graph, as blocks of class HS_BLOCK_NATIVE
 *
 * An owner that is found in this way is evidence and not proof, so a scanned edge counts only for what no
 * exact edge keeps alive (HS_EDGE_SCANNED).
 */
#pragma once

#include "native/scan/result.h"
#include "python/python.h"

/* A dump has this attachment if it holds every page of libraries' globals that points into the heap. */
#define HS_NOTE_ALL_GLOBALS "all-globals"

/* The first step, on a zeroed `native`. Another thread may meanwhile queue the walk's roots. */
void hs_native_list_allocations(struct hs_native *native, struct hs_target *target,
                                const struct hs_layout *python_layout);
/* The other steps, in order. Call deinit whatever they give. This one completes the walk, and reads the
 * pointers in the blocks that are left. */
struct hs_error *hs_native_take_census(struct hs_native *native, struct hs_target *target,
                                       struct hs_python *python, struct hs_graph *graph,
                                       const struct hs_progress *progress);
/* Finds the owners. It leaves the graph's blocks alone, so another thread may read those. */
struct hs_error *hs_native_trace(struct hs_native *native);
void hs_native_publish(struct hs_native *native);
void hs_native_deinit(struct hs_native *native);

/* NULL if `node` is none of the scan's roots. */
const struct hs_native_root *hs_native_root_at(const struct hs_native *native, hs_node node);
