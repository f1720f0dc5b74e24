/* The events that the CUDA allocator records once a job calls torch.cuda.memory._record_memory_history(). */
#pragma once

#include "allocator/cuda/cuda.h"

struct hs_cuda_event {
    const char *action; /* as torch's snapshot spells it: "alloc", "segment_free", "oom" */
    hs_addr address;    /* for "oom", the bytes that were free on the device */
    uint64_t size, stream;
    hs_addr traceback; /* or 0 */
};

/* A Python frame, as the allocator keeps it. */
struct hs_cuda_frame {
    hs_addr code;
    int32_t instruction; /* the frame's f_lasti */
};

typedef HS_VEC(struct hs_cuda_event) hs_cuda_events;
typedef HS_VEC(struct hs_cuda_frame) hs_cuda_frames;

/* Fills an empty vector, oldest first. It stays empty if nothing was recorded or nothing is recognised. */
void hs_cuda_read_history(struct hs_target *target, const struct hs_cuda_device *device,
                          hs_cuda_events *events);
/* Appends the frames of an event's traceback, innermost first. */
void hs_cuda_read_traceback(struct hs_target *target, hs_addr traceback, hs_cuda_frames *frames);
