/*
 * The process that the user started. To the shell or scheduler above it is the job: it takes the job's
 * signals, stops when the job does, and gets its exit status. It allocates nothing and reads no target.
 */
#pragma once

#include <sys/types.h>

/*
 * Gives the job's wait status, once the supervisor has ended too. The caller is a subreaper with every signal
 * blocked, `signals` is a signalfd for them all, and `socket` leads to the supervisor (relay.h).
 */
int hs_proxy_run(pid_t supervisor, int signals, int socket);
