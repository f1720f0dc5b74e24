/* Keeps a snapshot's figures on the CUDA allocator true to one instant. Both read a few words of the process.
 */
#pragma once

#include "capture/snapshot/plan.h"

/* How often a pause is begun again to get out of the allocator. A busy job is in it at one stop in 25. */
#define HS_MOST_PAUSES_FOR_ALLOCATOR 8
/* How long the process runs in between. */
#define HS_ALLOCATOR_WAIT_MICROSECONDS 5000
/* How long the process runs in between. */
#define HS_ALLOCATOR_WAIT_MICROSECONDS 5000
/* How long the process runs in between. */
#define HS_ALLOCATOR_WAIT_MICROSECONDS 5000

/*
 * Whether a thread is inside the allocator, whose lists may then be half changed. The thread may also be
 * waiting for the driver with the lock held, so a caller must not insist.
 */
bool hs_gpu_allocator_is_locked(const struct hs_copy_plan *plan);
/* Marks the driver's figures as outdated for each device where torch has taken or returned memory since the
 * copy. */
void hs_gpu_mark_outdated(struct hs_target *snapshot, const struct hs_remote *remote);
