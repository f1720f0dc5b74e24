#include "findings/gpu/shortage.h"

#include <stdio.h>

bool hs_shortage_of(const struct hs_report *report, struct hs_shortage *shortage)
{
    const struct hs_gpu_failure *failure = hs_gpu_failure_of(report);
    if (!failure || !failure->gpu || failure->total_bytes <= 0)
        return false;
    const struct hs_gpu *gpu = failure->gpu;
    *shortage = (struct hs_shortage){.gpu = gpu,
                                     .failure = failure,
                                     .limit = failure->allowed > 0 ? failure->allowed : failure->total_bytes,
                                     .requested = HS_MAX(failure->requested, 0),
                                     .cached = gpu->parts[HS_GPU_CACHED]};
    int64_t room = HS_MAX(failure->free_bytes, 0);
    if (failure->allowed > 0 && failure->reserved != HS_UNKNOWN)
        room = HS_MIN(room, HS_MAX(failure->allowed - failure->reserved, 0));
    shortage->missing = HS_MAX(shortage->requested - room, 0);
    if (failure->is_instant)
        return true;
    /* The cache now has what the exception freed as it unwound, so only torch's message can tell. */
    shortage->cached = HS_UNKNOWN;
    if (failure->allocated == HS_UNKNOWN || failure->reserved == HS_UNKNOWN)
        return true;
    shortage->cached = HS_MAX(failure->reserved - failure->allocated - hs_gpu_part(gpu, HS_GPU_PENDING) -
                                  hs_gpu_part(gpu, HS_GPU_PRIVATE_CACHED),
                              0);
    if (gpu->allocator)
        shortage->unwound = HS_MAX(failure->allocated - gpu->allocator->allocated, 0);
    return true;
}

bool hs_shortage_is_explained_by(const struct hs_shortage *shortage, int64_t bytes)
{
    return bytes >= shortage->missing && (double)bytes >= HS_GPU_NOTABLE_SHARE * (double)shortage->limit;
}

bool hs_shortage_is_hopeless(const struct hs_shortage *shortage)
{
    return shortage->requested > shortage->limit;
}

struct hs_share_label hs_share_label(int64_t bytes, int64_t whole)
{
    struct hs_share_label label;
    snprintf(label.text, sizeof(label.text), "%s (%.0f%%)", hs_bytes_label(bytes).text,
             whole > 0 ? 100 * (double)bytes / (double)whole : 0);
    return label;
}

int64_t hs_shortage_stake(const struct hs_judge *judge, const struct hs_shortage *shortage,
                          const struct hs_finding *finding)
{
    if (hs_starts_with(finding->kind, "gpu-"))
        return finding->bytes;
    int64_t bytes = 0;
    hs_vec_each (holder, &judge->report->holders)
        if (*finding->path && strcmp(holder->path, finding->path) == 0)
            bytes += hs_holder_bytes_on(judge->report, holder, shortage->gpu->device);
    return bytes;
}

bool hs_is_on_step_memory(const struct hs_finding *finding)
{
    static const char *const kinds[] = {"gpu-activations", "gpu-model-state", "gpu-huge-request",
                                        "gpu-large-tensors"};
    for (size_t index = 0; index < HS_COUNT(kinds); index++)
        if (strcmp(finding->kind, kinds[index]) == 0)
            return true;
    return false;
}
