/* How a report is to be printed. */
#pragma once

#include "base/common.h"

enum hs_format {
    HS_FORMAT_TEXT,
    HS_FORMAT_JSON,
    HS_FORMAT_HTML,
    HS_FORMAT_PPROF,
    HS_FORMAT_SNAPSHOT, /* of the CUDA allocator, for PyTorch's memory_viz */
};

static inline bool hs_format_is_binary(enum hs_format format)
{
    return format == HS_FORMAT_PPROF || format == HS_FORMAT_SNAPSHOT;
}

struct hs_render_options {
    enum hs_format format;
    size_t top;         /* rows for each measure; 0 is all */
    const char *device; /* count tensor bytes on this device alone ("cuda" is every GPU); NULL for all */
    bool explain;       /* the text also lists what was excused */
    bool colour;
    size_t width;     /* of the terminal; 0 if there is none */
    const char *file; /* the core or dump that was read, for the command that the text suggests; or NULL */
};
