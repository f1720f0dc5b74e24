/* Four GPUs. Process MOCK_PID has 700 MiB on the third, and the first is of model MOCK_FIRST_MODEL. */
#include <stdio.h>
#include <stdlib.h>

struct memory {
    unsigned long long total, free, used;
};

struct process {
    unsigned pid;
    unsigned long long used;
    unsigned gpu_instance, compute_instance;
};

static int indices[] = {0, 1, 2, 3};

int nvmlInit_v2(void)
{
    return 0;
}

int nvmlShutdown(void)
{
    return 0;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = 4;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, int **device)
{
    *device = &indices[index];
    return 0;
}

int nvmlDeviceGetUUID(const int *device, char *uuid, unsigned capacity)
{
    return snprintf(uuid, capacity, "GPU-%04d", *device * 1111) < 0;
}

int nvmlDeviceGetName(const int *device, char *name, unsigned capacity)
{
    return snprintf(name, capacity, "%s", *device ? "same" : getenv("MOCK_FIRST_MODEL")) < 0;
}

int nvmlDeviceGetMemoryInfo(const int *device, struct memory *memory)
{
    unsigned long long total = (*device == 2 ? 8192ULL : 1024ULL) << 20;
    *memory = (struct memory){.total = total, .free = total - (705ULL << 20), .used = 705ULL << 20};
    return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(const int *device, unsigned *count, struct process *processes)
{
    const char *pid = getenv("MOCK_PID");
    processes[0] = (struct process){.pid = 1, .used = 5ULL << 20};
    processes[1] = (struct process){.pid = pid ? (unsigned)strtoul(pid, NULL, 10) : 0, .used = 700ULL << 20};
    *count = *device == 2 ? 2 : 1;
    return 0;
}
