#include "target/job_gpu.h"

#include <dlfcn.h>
#include <string.h>

#include "target/modules.h"
#include "target/proc/proc.h"

#define MOST_BYTES (UINT64_C(1) << 50)

enum {
    NVML_SUCCESS = 0,
    UUID_BYTES = 96,
    NAME_BYTES = 96,
    MOST_GPUS = 64,
    MOST_PROCESSES = 512,
};

struct nvml_memory {
    unsigned long long total, free, used;
};

struct nvml_process {
    unsigned pid;
    unsigned long long used; /* all ones if the driver does not know */
    unsigned gpu_instance, compute_instance;
};

struct nvml {
    int (*init)(void);
    int (*shutdown)(void);
    int (*count)(unsigned *count);
    int (*device)(unsigned index, void **device);
    int (*uuid)(void *device, char *uuid, unsigned capacity);
    int (*name)(void *device, char *name, unsigned capacity);
    int (*memory)(void *device, struct nvml_memory *memory);
    int (*processes)(void *device, unsigned *count, void *processes);
    size_t process_bytes; /* of each record */
};

struct gpu {
    char uuid[UUID_BYTES], name[NAME_BYTES];
    struct hs_gpu_use use;
};

/* In NVML's order, which is that of the PCI bus. */
typedef HS_VEC(struct gpu) gpu_list;

static bool bind(void *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);
    memcpy(function, (const void *)&symbol, sizeof(symbol));
    return symbol;
}

static bool bind_all(void *library, struct nvml *nvml)
{
    /* The first r535 drivers added a field to the record, and later ones took it out again. */
    bool is_padded = dlsym(library, "nvmlDeviceGetConfComputeMemSizeInfo") &&
                     !dlsym(library, "nvmlDeviceGetRunningProcessDetailList");
    nvml->process_bytes = sizeof(struct nvml_process) + (is_padded ? sizeof(unsigned long long) : 0);
    return bind(library, "nvmlInit_v2", (void *)&nvml->init) &&
           bind(library, "nvmlShutdown", (void *)&nvml->shutdown) &&
           bind(library, "nvmlDeviceGetCount_v2", (void *)&nvml->count) &&
           bind(library, "nvmlDeviceGetHandleByIndex_v2", (void *)&nvml->device) &&
           bind(library, "nvmlDeviceGetUUID", (void *)&nvml->uuid) &&
           bind(library, "nvmlDeviceGetName", (void *)&nvml->name) &&
           bind(library, "nvmlDeviceGetMemoryInfo", (void *)&nvml->memory) &&
           (bind(library, "nvmlDeviceGetComputeRunningProcesses_v3", (void *)&nvml->processes) ||
            bind(library, "nvmlDeviceGetComputeRunningProcesses_v2", (void *)&nvml->processes));
}

static int by_use(const void *left, const void *right)
{
    return HS_ORDER(((const struct nvml_process *)right)->used, ((const struct nvml_process *)left)->used);
}

static const char *name_of(struct hs_arena *arena, int64_t pid)
{
    struct hs_proc_status status;
    return hs_proc_status(pid, &status) ? hs_arena_string(arena, status.name) : NULL;
}

/*
 * Older drivers give pids as the host numbers them, which a container cannot translate. Then none matches,
 * and any of them may be the target.
 */
static void list_processes(const struct nvml *nvml, void *device, struct hs_target *target,
                           struct hs_gpu_use *use)
{
    struct nvml_process processes[2 * MOST_PROCESSES];
    unsigned count = MOST_PROCESSES;
    if (nvml->processes(device, &count, processes) != NVML_SUCCESS)
        return;
    count = HS_MIN(count, MOST_PROCESSES);
    for (unsigned index = 1; index < count; index++)
        memmove(&processes[index], (const char *)processes + index * nvml->process_bytes, sizeof(*processes));
    qsort(processes, count, sizeof(*processes), by_use);
    for (const struct nvml_process *each = processes; each < processes + count; each++)
        if (each->pid == target->process.pid && each->used < MOST_BYTES)
            use->process_bytes = (int64_t)each->used;
    if (use->process_bytes == HS_UNKNOWN)
        return;
    use->others_bytes = 0;
    for (const struct nvml_process *each = processes; each < processes + count; each++) {
        if (each->pid == target->process.pid || each->used >= MOST_BYTES)
            continue;
        use->others_bytes += (int64_t)each->used;
        if (use->neighbours.count < HS_MOST_GPU_NEIGHBOURS)
            use->neighbours.items[use->neighbours.count++] =
                (struct hs_gpu_neighbour){each->pid, (int64_t)each->used, name_of(&target->arena, each->pid)};
    }
}

static void list_gpus(const struct nvml *nvml, struct hs_target *target, gpu_list *gpus)
{
    unsigned count = 0;
    if (nvml->count(&count) != NVML_SUCCESS)
        return;
    for (unsigned index = 0; index < HS_MIN(count, MOST_GPUS); index++) {
        /* A device that a cgroup forbids gives no handle, and CUDA does not number it either. */
        void *device = NULL;
        struct gpu gpu = {.use = HS_UNKNOWN_GPU_USE};
        struct nvml_memory memory;
        if (nvml->device(index, &device) != NVML_SUCCESS)
            continue;
        nvml->uuid(device, gpu.uuid, sizeof(gpu.uuid) - 1);
        nvml->name(device, gpu.name, sizeof(gpu.name) - 1);
        if (nvml->memory(device, &memory) == NVML_SUCCESS && memory.total < MOST_BYTES &&
            memory.free <= memory.total) {
            gpu.use.total_bytes = (int64_t)memory.total;
            gpu.use.free_bytes = (int64_t)memory.free;
        }
        list_processes(nvml, device, target, &gpu.use);
        hs_vec_push(gpus, gpu);
    }
}

/*
 * A variable as the process has it now. Scripts often set CUDA_VISIBLE_DEVICES themselves, and /proc shows
 * only the environment that they started with.
 */
static bool current_variable(struct hs_target *target, const char *name, struct hs_text *value)
{
    enum {
        MOST_VARIABLES = 1 << 14,
        LONGEST = 4096
    };
    hs_addr symbol = hs_target_symbol(target, "__environ", NULL);
    hs_addr table = 0;
    size_t length = strlen(name);
    if (!symbol || !hs_read_u64(&target->memory, symbol, &table))
        return false;
    hs_addr entry = 0;
    for (size_t index = 0; index < MOST_VARIABLES &&
                           hs_read_u64(&target->memory, table + index * sizeof(entry), &entry) && entry;
         index++) {
        char text[LONGEST];
        if (hs_read_string(&target->memory, entry, text, sizeof(text)) && strncmp(text, name, length) == 0 &&
            text[length] == '=') {
            hs_text_append(value, text + length + 1);
            return true;
        }
    }
    return false;
}

/* Unless told otherwise CUDA puts the fastest first, which is the bus order only among equals. */
static bool is_in_bus_order(struct hs_target *target, const gpu_list *gpus)
{
    HS_AUTO_TEXT struct hs_text order = {0};
    current_variable(target, "CUDA_DEVICE_ORDER", &order);
    hs_vec_each (gpu, gpus)
        if (strcmp(gpu->name, gpus->items->name) != 0)
            return strcmp(hs_text_string(&order), "PCI_BUS_ID") == 0;
    return true;
}

/* The device's number in the target, or -1. `visible` lists indices, or the starts of UUIDs; NULL is all. */
static int number_in_target(const char *visible, const struct gpu *gpu, int index)
{
    if (!visible)
        return index;
    for (int number = 0;; number++) {
        visible += strspn(visible, " ");
        const char *end = visible + strcspn(visible, ",");
        const char *digits = visible;
        uint64_t listed = 0;
        if (hs_starts_with(visible, "GPU-")
                ? strncmp(gpu->uuid, visible, (size_t)(end - visible)) == 0
                : hs_proc_take_number(&digits, end, 10, &listed) && listed == (uint64_t)index)
            return number;
        if (!*end)
            return -1;
        visible = end + 1;
    }
}

static void record_use(struct hs_target *target, const gpu_list *gpus)
{
    HS_AUTO_TEXT struct hs_text visible = {0};
    bool is_limited = current_variable(target, "CUDA_VISIBLE_DEVICES", &visible);
    bool is_ordered = is_in_bus_order(target, gpus);
    hs_vec_each (gpu, gpus) {
        int number = number_in_target(is_limited ? hs_text_string(&visible) : NULL, gpu,
                                      is_ordered ? (int)(gpu - gpus->items) : -1);
        struct hs_gpu_use use = gpu->use;
        /* A job that fails to make its context is listed on no device, so those that it can see are all kept.
         */
        if (use.process_bytes == HS_UNKNOWN && number < 0)
            continue;
        if (use.process_bytes != HS_UNKNOWN && is_limited && !strchr(hs_text_string(&visible), ','))
            number = 0;
        /* The driver's totals are the whole card's, of which a MIG instance is one slice. */
        if (hs_starts_with(hs_text_string(&visible), "MIG-")) {
            use.total_bytes = use.free_bytes = use.others_bytes = HS_UNKNOWN;
            use.neighbours.count = 0;
        }
        use.device = number < 0 ? hs_arena_string(&target->arena, gpu->uuid)
                                : hs_arena_printf(&target->arena, "cuda:%d", number);
        hs_vec_push(&target->gpus, use);
    }
}

void hs_job_survey_gpus(struct hs_target *target)
{
    if (!hs_module_named(target, "libcuda.so"))
        return;
    /* It is never unloaded, as it may leave threads behind. */
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return;
    struct nvml nvml;
    if (bind_all(library, &nvml) && nvml.init() == NVML_SUCCESS) {
        HS_AUTO_VEC gpu_list gpus = {0};
        list_gpus(&nvml, target, &gpus);
        nvml.shutdown();
        record_use(target, &gpus);
    }
    dlclose(library);
}
