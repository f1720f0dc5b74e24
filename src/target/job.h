/* What surrounds a live process: the processes below it, its memory limit, and its share of each GPU. */
#pragma once

#include "target/target.h"

/* None of these pauses anything, so call them outside the pause. What cannot be learnt stays unknown. */

/* Fills the target's children, open files and GPUs. */
void hs_job_survey(struct hs_target *target);
/* Fills memory_limit and memory_used. */
void hs_job_survey_limit(struct hs_process *process);

struct hs_process_usage {
    int64_t rss, pss, uss;
};

/* The kernel walks every page for this, which takes about 10 ms a gigabyte. */
struct hs_process_usage hs_job_usage(int64_t pid);
