/* Words for what the native scan found (native/native.h). */
#pragma once

#include "analysis/heap.h"

/* What a library's blocks are for, where their C++ namespace tells. It never decides who owns them. */
enum hs_native_purpose {
    HS_PURPOSE_UNKNOWN,
    HS_PURPOSE_PROFILER,
    HS_PURPOSE_TORCHSCRIPT,
    HS_PURPOSE_ONEDNN,
    HS_PURPOSE_HDF5,
};

enum hs_native_purpose hs_native_purpose_of(const struct hs_native_root *root);
/* A few words for the row of one of the scan's roots. */
const char *hs_native_root_summary(const struct hs_native_root *root);
/* "arrow::PoolBuffer", "blocks of ImagingCore" or "blocks of 4,104 bytes". */
const char *hs_native_kind_name(const struct hs_heap *heap, const struct hs_native_kind *kind,
                                struct hs_arena *arena);
