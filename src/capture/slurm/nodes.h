/* Asks Slurm which nodes a job runs on. */
#pragma once

#include "capture/slurm/job.h"

/* `id` is as squeue prints it: 4242, 4242_7 for a task of an array, or 4242+1. It fills job->nodes. */
struct hs_error *hs_slurm_find_nodes(struct hs_slurm_job *job, const char *id);
