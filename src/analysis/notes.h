/* What a supervisor attaches to a target (target/target.h) for the analysis. Dumps store these: never rename
 * one. */
#pragma once

#include <string.h>

#include "base/text.h"

/* A sentence on why the capture was made. */
#define HS_NOTE_TRIGGER "supervisor/trigger"
/* The address, in 8 little-endian bytes, of the exception that ended the job. Its frames count as running. */
#define HS_NOTE_EXCEPTION "supervisor/exception"
/* The process's resident memory over time: see timeline.h. */
#define HS_NOTE_TIMELINE "supervisor/timeline"
/* A struct hs_gpu_request. The dump was copied while the CUDA allocator was giving up on that request. */
#define HS_NOTE_GPU_REQUEST "supervisor/gpu-request"

struct hs_gpu_request {
    uint64_t device, bytes;
    uint64_t limit; /* the device's memory, or the part of it that the job allows itself */
    uint64_t free_bytes;
};

/* Whether a frame is the start-up hook's, where it waits for that copy. It and those inside it are not the
 * job's. */
static inline bool hs_is_gpu_observer(const char *function, const char *file)
{
    return function && file && strcmp(function, "_observe_gpu") == 0 && hs_ends_with(file, "/hook.py");
}
