/* Which holders the code that failed was working with. Frames are counted from 1, at the outermost. */
#pragma once

#include "analysis/holders/holders.h"

struct hs_frame_use {
    uint32_t depth;    /* the innermost frame whose variables lead to its tensors, or 0 */
    bool is_temporary; /* it is a variable of the running forward, backward or optimizer call */
};

/*
 * One for each holder, which the caller frees; NULL when out of memory. `step_depth` gets the frame at which
 * forward, backward or the optimizer starts, or 0.
 */
struct hs_frame_use *hs_frame_uses(const struct hs_heap *heap, const struct hs_holders *holders,
                                   uint32_t *step_depth);
/* How many of a thread's frames are the job's own: the rest wait in the start-up hook for the capture. */
size_t hs_frames_before_observer(const struct hs_heap *heap, const hs_nodes *frames);
