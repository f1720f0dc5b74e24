/* What surrounds a live process: the processes below it, its memory limit, and its share of each GPU. */
#pragma once

#include "target/target.h"

/*
 * Fills the target's children, open files and GPUs, and the process's memory_limit and memory_used. It pauses
 * nothing, so call it after the pause. What cannot be learnt stays unknown.
 */
void hs_job_survey(struct hs_target *target);
