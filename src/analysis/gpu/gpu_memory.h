/*
 * The part of a report that accounts for GPU memory and pinned host memory. Like the rest of the report it is
 * a plain value in the report's arena, its strings are inert, and an untold figure is HS_UNKNOWN.
 */
#pragma once

#include "allocator/cuda/cuda.h"
#include "analysis/layers/model_memory.h"

/* What a device's memory goes to. The first are the roles of tensors (enum hs_tensor_role). */
enum hs_gpu_part {
    HS_GPU_ROUNDING = HS_TENSOR_ROLES, /* of tensors' blocks beyond their data */
    HS_GPU_WORKSPACES,
    HS_GPU_NO_TENSOR,
    HS_GPU_PENDING,
    HS_GPU_CACHED,
    HS_GPU_PRIVATE_CACHED,    /* free, but only for the CUDA graph or MemPool whose pool it is in */
    HS_GPU_CONTEXT,           /* the rest of this process's: the context, and libraries that bypass torch */
    HS_GPU_CACHE_AND_CONTEXT, /* in place of all those since the roles, if the allocator was not read */
    HS_GPU_OTHER_PROCESSES,
    HS_GPU_DRIVER,       /* in use, but by no process that the driver lists */
    HS_GPU_UNATTRIBUTED, /* all else in use, if the driver does not say what this process has */
    HS_GPU_FREE,
    HS_GPU_PARTS,
};

const char *hs_gpu_part_key(int part);   /* the JSON name: "pending_free" */
const char *hs_gpu_part_title(int part); /* "freed, but still in use on another stream" */

#define HS_NO_HOLDER UINT32_MAX

struct hs_gpu_block {
    hs_addr address;
    int64_t size, requested;
    uint32_t holder; /* of its tensor: a row of the report's holders, or HS_NO_HOLDER */
    uint8_t state;   /* enum hs_cuda_block_state */
    uint8_t part;
};

/* What one of the report's holders has on one device. */
struct hs_gpu_holding {
    const struct hs_holder *holder;
    struct hs_role_bytes roles;
    int64_t bytes, storages;
    int64_t all_parameter_bytes; /* on every device and the host */
    /* The free bytes of the segments in which it has the most. They cannot go back to the driver. */
    int64_t stranded;
    /* After a failure: the innermost frame of that thread whose variables lead to it, from 1; or 0. */
    uint32_t frame_depth;
    bool is_temporary; /* after a failure: only the running forward, backward or optimizer call has it */
};

typedef HS_LIST(struct hs_stack_frame) hs_frame_list;

struct hs_gpu_event {
    const char *action;
    uint64_t address, size, stream;
    uint32_t traceback; /* an index into `tracebacks` */
};

struct hs_gpu {
    const char *device; /* "cuda:0", or its UUID if its number in the job is not known */
    int index;          /* 0, or -1 */
    int64_t total_bytes, free_bytes, process_bytes;
    int64_t tensor_bytes;
    int64_t foreign_tensor_bytes; /* those that are not in the allocator's blocks, and so in no role below */
    int64_t parts[HS_GPU_PARTS];  /* the known ones add up to `total_bytes`, if the last is known */
    HS_LIST(struct hs_gpu_neighbour) neighbours; /* the largest few */
    HS_LIST(struct hs_gpu_holding) holdings;     /* those that have or strand the most, the largest first */

    const struct hs_cuda_figures *allocator; /* or NULL */
    const char *unread;                      /* then a sentence on why, unless torch has nothing there */
    HS_LIST(struct hs_cuda_segment) segments;
    HS_LIST(struct hs_gpu_block) blocks;
    HS_LIST(struct hs_gpu_event) history;
    int64_t nearly_empty_bytes; /* free in segments that little else is in */
    bool peak_rises;            /* after several looks: the peak is that of the recent steps */
    bool uses_expandable_segments, has_expandable_segments;
};

/* The request that the job failed on. */
struct hs_gpu_failure {
    const struct hs_gpu *gpu; /* NULL if the error does not say which of several it was */
    /* The job was captured before the exception unwound. If not, the figures are torch's rounded ones. */
    bool is_instant;
    int64_t requested; /* unknown if it was the driver or a library that failed, and not torch's allocator */
    int64_t free_bytes, total_bytes;
    int64_t allowed; /* what set_per_process_memory_fraction lets the allocator reserve */
    int64_t allocated, reserved;
    uint32_t step_depth; /* the frame at which forward, backward or the optimizer starts, from 1; or 0 */
    const char *summary; /* the findings stage's sentence on where it happened, or NULL */
};

struct hs_pinned_memory {
    int64_t reserved, allocated; /* the second counts what a stream is still copying */
    int64_t blocks;
    int64_t cached_by_size[64]; /* the free bytes in blocks of up to 2 ** index bytes */
};

struct hs_gpu_memory {
    HS_LIST(struct hs_gpu) gpus;
    struct hs_gpu_failure *failure;    /* or NULL */
    struct hs_pinned_memory *pinned;   /* NULL if there is none, or it cannot be told */
    HS_LIST(hs_frame_list) tracebacks; /* of the history, each innermost first */
};

/* NULL unless the job ran out of GPU memory. */
static inline const struct hs_gpu_failure *hs_gpu_failure_of(const struct hs_report *report)
{
    return report->gpu_memory ? report->gpu_memory->failure : NULL;
}

/* How many more bytes of tensors the job could keep on the device before a step fails; or HS_UNKNOWN. */
int64_t hs_gpu_room(const struct hs_gpu *gpu);
