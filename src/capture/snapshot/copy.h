/*
 * The steps of a snapshot, for whoever holds the process still in their own way. snapshot.c shows their use.
 *
 *     hs_copy_prepare   while it runs: opens its files, and faults the buffer in
 *     hs_copy_take      while no thread of it runs: in a pause, or stopped at its exit
 *     hs_copy_finish    afterwards; the process may be gone
 *
 * Memory that the kernel takes from a killed process looks as if it had never been touched. So a caller that
 * copies a dying process must check afterwards that the copy came first.
 */
#pragma once

#include "capture/snapshot/pages.h"
#include "capture/snapshot/plan.h"
#include "capture/snapshot/store.h"

/* The state of a snapshot's target, which owns it. */
struct hs_copy {
    struct hs_live live; /* live.target is the snapshot */
    struct hs_store store;
    struct hs_pages before; /* of what the pause does not look at, just before it */
    struct hs_pages pages;  /* in the pause */
    hs_ranges examined;     /* where `pages` is complete */
    hs_ranges withheld;     /* not copied, and not in any file: payloads, and what could not be read */
    bool is_taking;
};

/* On success, the caller must destroy copy->live.target, finished or not. */
struct hs_error *hs_copy_prepare(const struct hs_copy_plan *plan, struct hs_copy **copy);
/* `threads` are those that are held (one at least), and `deadline` is on the monotonic clock. Call it once.
 */
struct hs_error *hs_copy_take(struct hs_copy *copy, const struct hs_copy_plan *plan,
                              const hs_threads *threads, double deadline);
struct hs_error *hs_copy_finish(struct hs_copy *copy);

/* Internal: the part of hs_copy_finish that says what was in RAM. */
void hs_copy_count_resident(struct hs_copy *copy);
