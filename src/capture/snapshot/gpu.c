#include "capture/snapshot/gpu.h"

#include <stdio.h>

bool hs_gpu_allocator_is_locked(const struct hs_copy_plan *plan)
{
    const struct hs_live *live = plan->target->state;
    hs_vec_each (device, &plan->cuda_devices) {
        uint32_t lock = 0;
        if (hs_remote_read(&live->remote, device->lock, &lock, sizeof(lock)) == sizeof(lock) && lock)
            return true;
    }
    return false;
}

void hs_gpu_mark_outdated(struct hs_target *snapshot, const struct hs_remote *remote)
{
    HS_AUTO_VEC hs_cuda_counters_list devices = {0};
    if (snapshot->gpus.count)
        hs_cuda_find_counters(snapshot, &devices);
    hs_vec_each (device, &devices) {
        /* The bytes now, at the peak, ever added and ever removed. */
        uint64_t then[4];
        uint64_t now[4];
        if (!hs_read(&snapshot->memory, device->reserved_bytes, then, sizeof(then)) ||
            hs_remote_read(remote, device->reserved_bytes, now, sizeof(now)) != sizeof(now) ||
            memcmp(then, now, sizeof(now)) == 0)
            continue;
        char name[32];
        snprintf(name, sizeof(name), "cuda:%td", device - devices.items);
        hs_vec_each (use, &snapshot->gpus)
            use->is_outdated |= strcmp(use->device, name) == 0;
    }
}
