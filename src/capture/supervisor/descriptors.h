/* A pipe ends only when all who have it close it, so heapscope must not keep the job's descriptors. */
#pragma once

#include "base/common.h"

/* Opens /dev/null, closed on exec, in place of any standard stream that is closed, so that no file lands
 * there. */
void hs_fill_standard_streams(void);
/* Closes all but standard error and `kept`. Standard input and output become /dev/null. */
void hs_close_descriptors(const int *kept, size_t count);
