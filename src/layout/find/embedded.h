/* The files of layouts/, built into the library so that it needs no path at run time. */
#pragma once

#include "base/common.h"

struct hs_embedded_file {
    const char *name;  /* "probes/torch.cpp" */
    const char *bytes; /* a NUL follows the last */
    const char *end;
};

/* Ends with an entry whose name is NULL. embed.sh generates it. */
extern const struct hs_embedded_file hs_embedded_files[];
