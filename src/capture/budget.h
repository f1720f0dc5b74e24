/* What a capture may cost the job, in memory and in time. */
#pragma once

#include "base/common.h"

/*
 * Limits this process to half of the free memory in its cgroup or on the machine, unless a budget is already
 * set; the rest is spooled. The other half is for the job, whose use swings with each step.
 */
void hs_budget_limit_memory(void);
/* Whether files in `folder` take memory, as they do on a tmpfs. */
bool hs_folder_is_in_ram(const char *folder);
/* The longest pause, given what the user asked for, which is 0 for the default. */
double hs_pause_limit(double seconds);
/* Keeps the threads within the processor quota of this process's cgroup, which the job may share. */
void hs_budget_limit_cores(void);
