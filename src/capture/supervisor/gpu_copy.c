/*
 * A copy of a process at the instant when its CUDA allocator gave up. Nobody knows yet whether the job will
 * catch the error, so the copy is only kept. It becomes the exception's dump if the error ends the process.
 */
#include "capture/supervisor/state.h"

/* An error that has not ended the process after this long was caught. Frameworks take seconds to shut down.
 */
#define KEPT_SECONDS 120.0

static void drop_copy(struct hs_job_process *process)
{
    hs_target_destroy(process->gpu.copy);
    process->gpu.copy = NULL;
}

void hs_gpu_copy_request(struct hs_supervisor *supervisor, struct hs_job_process *process,
                         const struct hs_hook_message *message, int connection)
{
    drop_copy(process);
    hs_hook_hang_up(&process->gpu.connection);
    process->gpu.connection = connection;
    process->gpu.requested_at = supervisor->now;
    if (hs_schedule_request(supervisor, process, HS_TASK_GPU_COPY, ""))
        process->next.gpu_request = message->gpu_request;
}

void hs_gpu_copy_tend(const struct hs_supervisor *supervisor, struct hs_job_process *process)
{
    if (process->next.kind != HS_TASK_GPU_COPY && process->task.request.kind != HS_TASK_GPU_COPY)
        hs_hook_hang_up(&process->gpu.connection);
    if (process->gpu.copy && !process->next.uses_gpu_copy &&
        (process->is_gone || supervisor->now - process->gpu.requested_at > KEPT_SECONDS))
        drop_copy(process);
}
