/* Keeps heapscope's own memory from being what gets a job killed. */
#pragma once

/*
 * Limits this process to half of what is left in its cgroup or on the machine, whichever is less, unless a
 * budget has been chosen; the rest is spooled. The other half is for the job, whose use swings with each
 * step.
 */
void hs_room_leave_for_job(void);
