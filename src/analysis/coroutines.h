/* Suspended coroutines, which are to an event loop what frames are to a thread. */
#pragma once

#include "analysis/heap.h"

/*
 * Makes roots of the user's coroutines, so that a task's variable is worker().results, and not a part of
 * whichever timer or future it waits for. Where one function has many, their number is the leak, and they
 * stay with the container that holds them. Call it between the walk and the settling of roots.
 */
void hs_root_coroutines(struct hs_heap *heap);
