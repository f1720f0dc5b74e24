/* Closes inherited descriptors. A reader of the job's pipe would see no end of file while we kept it open. */
#pragma once

#include "base/common.h"

/* Opens /dev/null (close-on-exec) for each closed standard stream, so that no other file gets its number. */
void hs_fill_standard_streams(void);
/* Closes all but standard error and `kept`. Standard input and output become /dev/null. */
void hs_close_descriptors(const int *kept, size_t count);
