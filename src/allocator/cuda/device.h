/* What is read of the CUDA allocator: plain values. cuda.h has the terms. */
#pragma once

#include "target/target.h"

enum hs_cuda_block_state {
    HS_CUDA_FREE,
    HS_CUDA_ALLOCATED,
    HS_CUDA_PENDING, /* freed, but not reusable until another stream has finished with it */
};

struct hs_cuda_block {
    hs_addr address;
    uint64_t size, requested; /* `requested` is the size before rounding; stale in a free block */
    enum hs_cuda_block_state state;
};

struct hs_cuda_segment {
    hs_addr address;
    uint64_t size, stream;
    uint64_t pool[2]; /* the private pool of a CUDA graph or a MemPool; zeros for the common one */
    bool is_small;    /* it serves requests of up to 1 MiB */
    bool is_expandable;
    uint32_t first_block, block_count;
};

/* reserved = allocated + pending_free + cached */
struct hs_cuda_figures {
    int64_t reserved, allocated, requested, pending_free, cached, largest_free_block;
    int64_t peak_allocated, peak_reserved;
    int64_t segments, retries, ooms;
};

enum hs_cuda_outcome {
    HS_CUDA_READ,
    HS_CUDA_BUSY,       /* a thread was changing it */
    HS_CUDA_UNREADABLE, /* an unknown release, or damaged or missing memory */
};

struct hs_cuda_device {
    int index;
    enum hs_cuda_outcome outcome; /* unless it is HS_CUDA_READ, the rest is empty */
    struct hs_cuda_figures figures;
    HS_VEC(struct hs_cuda_segment) segments; /* by address */
    HS_VEC(struct hs_cuda_block) blocks;     /* by address */
    struct hs_range fields;                  /* its DeviceCachingAllocator, and perhaps more */
    bool has_expandable_segments;            /* this release of torch can make them */
};

enum hs_cuda_backend {
    HS_CUDA_NO_BACKEND, /* this torch was built without CUDA */
    HS_CUDA_NATIVE,
    HS_CUDA_MALLOC_ASYNC,
    HS_CUDA_PLUGGABLE,
};

static inline bool hs_cuda_is_private(const struct hs_cuda_segment *segment)
{
    return segment->pool[0] || segment->pool[1];
}
