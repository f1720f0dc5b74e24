/* Which part of a training step a thread is in, as its Python frames tell. */
#pragma once

#include "analysis/report.h"

/*
 * Where calls nest, the later one here counts: an optimizer's closure runs a forward pass, and a checkpoint
 * runs one again in the backward pass.
 */
enum hs_phase {
    HS_PHASE_NONE,
    HS_PHASE_OPTIMIZER,
    HS_PHASE_FORWARD,
    HS_PHASE_BACKWARD,
};

/* The phase that a call of this function starts. Either argument may be NULL. */
enum hs_phase hs_phase_of_call(const char *function, const char *file);
/* "forward", "backward", "optimizer", or NULL for none. */
const char *hs_phase_name(enum hs_phase phase);

struct hs_step_position {
    enum hs_phase phase;
    /* The innermost frame of the user's own code on that thread, or else of any library but torch; or NULL.
     */
    const struct hs_stack_frame *frame;
};

/* Of the thread that ran out of memory, or else the one that is furthest into a step, or else the main one.
 */
struct hs_step_position hs_step_position(const struct hs_report *report);
