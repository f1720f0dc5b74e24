/*
 * What the rules on a GPU that ran out of memory share: the device as it was at the failure. Every cause is
 * measured in bytes of that device, so that verdict.c can put the one that matters most first.
 */
#pragma once

#include "analysis/gpu/gpu_memory.h"
#include "findings/gpu/rules.h"

/* A cause with less than this share of the device is not why it filled: the next request would fail too. */
#define HS_GPU_NOTABLE_SHARE 0.1

struct hs_shortage {
    const struct hs_gpu *gpu;
    const struct hs_gpu_failure *failure;
    int64_t limit;     /* the device's memory, or as much of it as the job has allowed itself */
    int64_t requested; /* 0 if it is not known */
    int64_t missing;   /* how much more would have had to be free */
    int64_t cached;    /* free in the allocator's common pools; HS_UNKNOWN if it cannot be told */
    int64_t unwound;   /* what the exception had freed by the time of the capture */
};

/* False unless the job ran out of memory on a device of which enough is known. */
bool hs_shortage_of(const struct hs_report *report, struct hs_shortage *shortage);
/* Whether `bytes` are a notable share of the device, and the request would have fitted in their place. */
bool hs_shortage_is_explained_by(const struct hs_shortage *shortage, int64_t bytes);
/* Whether the request would fail even if torch had nothing else on the device. */
bool hs_shortage_is_hopeless(const struct hs_shortage *shortage);

/* "5.2 GiB (65%)". */
struct hs_share_label {
    char text[48];
} hs_share_label(int64_t bytes, int64_t whole);

/* 0 for a part that is not known. */
static inline int64_t hs_gpu_part(const struct hs_gpu *gpu, int part)
{
    return HS_MAX(gpu->parts[part], 0);
}

/* How much of the device the finding's cause takes; 0 for one that has nothing to do with it. */
int64_t hs_shortage_stake(const struct hs_judge *judge, const struct hs_shortage *shortage,
                          const struct hs_finding *finding);
/* Whether a finding is on what a step needs, as opposed to memory that is wasted or kept by mistake. */
bool hs_is_on_step_memory(const struct hs_finding *finding);
