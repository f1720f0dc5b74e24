#include "capture/room.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "target/memory_limit.h"

static bool is_kept_in_ram(const char *folder)
{
    struct statfs system;
    return statfs(folder, &system) == 0 && (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

void hs_room_leave_for_job(void)
{
    HS_CLEANUP(hs_memory_limit_deinit) struct hs_memory_limit limit;
    hs_memory_limit_init(&limit, "", getpid());
    struct hs_memory_use use = hs_memory_limit_poll(&limit);
    if (use.limit == HS_UNKNOWN || use.used == HS_UNKNOWN)
        return;
    /* A spool in RAM counts against the same limit, and then it is better to fail. */
    const char *folder = hs_spool_folder();
    hs_alloc_set_default_budget((uint64_t)HS_MAX(use.limit - use.used, 0) / 2 + 1,
                                is_kept_in_ram(folder) ? NULL : folder);
}
