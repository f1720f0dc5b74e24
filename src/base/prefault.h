/* Faults fresh memory in on an idle core. The first touch of a page costs more than filling it, and many
 * times more in a virtual machine whose host takes free pages back. */
#pragma once

#include "base/parallel.h"

/* Runs `job` on this thread, while another faults in the large blocks that it allocates or enlarges. It suits
 * a job that fills all it asks for. One runs at a time. */
void hs_prefault_during(hs_job *job, void *context);

/* For base/alloc.c. Faulting changes no byte, so it does no harm if the pages have been freed by then. */
void hs_prefault_offer(char *start, size_t length);
