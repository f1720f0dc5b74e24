#include "analysis/gpu/failure.h"

#include "analysis/gpu/message.h"
#include "analysis/notes.h"

#define MOST_BYTES (INT64_C(1) << 50)

static bool read_note(const struct hs_target *target, struct hs_gpu_request *request)
{
    const struct hs_attachment *note = hs_target_attachment(target, HS_NOTE_GPU_REQUEST);
    if (!note || note->size < sizeof(*request))
        return false;
    memcpy(request, note->bytes, sizeof(*request));
    return (request->device | request->bytes | request->limit | request->free_bytes) < MOST_BYTES;
}

struct hs_gpu_failure *hs_gpu_failure_read(const struct hs_target *target, struct hs_report *report,
                                           int64_t *device)
{
    struct hs_oom_message message;
    if (!report->process.trigger || !hs_oom_message_parse(report->process.trigger, &message))
        return NULL;
    struct hs_gpu_failure failure = {.requested = message.requested,
                                     .free_bytes = message.free,
                                     .total_bytes = message.total,
                                     .allowed = message.allowed,
                                     .allocated = message.allocated,
                                     .reserved = message.reserved};
    struct hs_gpu_request request;
    *device = message.device;
    if (read_note(target, &request)) {
        *device = (int64_t)request.device;
        failure.is_instant = true;
        failure.requested = (int64_t)request.bytes;
        failure.free_bytes = (int64_t)request.free_bytes;
        *(message.allowed == HS_UNKNOWN ? &failure.total_bytes : &failure.allowed) = (int64_t)request.limit;
    }
    return hs_arena_copy(&report->arena, &failure, 1, sizeof(failure));
}
