#include "capture/budget.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/parallel.h"
#include "target/memory_limit.h"

/* Far below the timeouts of NCCL, gloo and DataLoader, and time enough for some tens of gigabytes. */
#define DEFAULT_PAUSE_SECONDS 10.0
/* Timers overflow on far more. */
#define LONGEST_PAUSE_SECONDS 86400.0

double hs_pause_limit(double seconds)
{
    return seconds > 0 ? HS_MIN(seconds, LONGEST_PAUSE_SECONDS) : DEFAULT_PAUSE_SECONDS;
}

bool hs_folder_is_in_ram(const char *folder)
{
    struct statfs system;
    return statfs(folder, &system) == 0 && (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

void hs_budget_limit_memory(void)
{
    HS_CLEANUP(hs_memory_limit_deinit) struct hs_memory_limit limit;
    hs_memory_limit_init(&limit, "", getpid());
    struct hs_memory_use use = hs_memory_limit_poll(&limit);
    if (use.limit == HS_UNKNOWN || use.used == HS_UNKNOWN)
        return;
    /* A spool in RAM counts against the same limit, and then it is better to fail. */
    const char *folder = hs_spool_folder();
    hs_alloc_set_default_budget((uint64_t)HS_MAX(use.limit - use.used, 0) / 2 + 1,
                                hs_folder_is_in_ram(folder) ? NULL : folder);
}

void hs_budget_limit_cores(void)
{
    hs_parallel_set_quota(hs_cgroup_cores("", getpid()));
}
