#include "allocator/cuda/counters.h"

#include "allocator/cuda/containers.h"
#include "target/modules.h"
#include "target/rtti.h"

/* How far into NativeCachingAllocator its vector of devices may be. It is at 22 KiB in torch 2.16. */
#define ROOT_REACH (64 * HS_KIB)

enum {
    MOST_DEVICES = 128,
    MUTEX_KIND = 16, /* the offset of pthread_mutex_t's kind */
    RECURSIVE = 1,
    SMALLEST_BLOCK = 512,
    LEADING_ARRAYS = 6, /* four that count blocks and segments, then the allocated and the reserved bytes */
};

/* c10's StatArray: one Stat for both pools together, and one for each. */
struct stat_array {
    struct {
        uint64_t current, peak, added, removed;
    } all, small, large;
};
#define ARRAY_BYTES sizeof(struct stat_array)

static hs_addr find_root(struct hs_target *target)
{
    static const char *const libraries[] = {"libc10_cuda.so", "libc10_hip.so"};
    static const char *const symbols[] = {"_ZN3c104cuda20CUDACachingAllocator9allocatorE",
                                          "_ZN3c103hip19HIPCachingAllocator9allocatorE"};
    for (size_t library = 0; library < HS_COUNT(libraries); library++) {
        const struct hs_module *module = hs_module_named(target, libraries[library]);
        for (size_t index = 0; module && index < HS_COUNT(symbols); index++) {
            hs_addr symbol = hs_module_symbol(target, module, symbols[index]);
            if (symbol)
                return hs_word_or_zero(target, symbol);
        }
    }
    return 0;
}

/* A core may lack the type's name. The native allocator is then still known by what it holds. */
static enum hs_cuda_backend backend_of(struct hs_target *target, hs_addr root)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    hs_addr type = hs_rtti_type(target, hs_word_or_zero(target, root));
    if (!type || !hs_rtti_append_name(target, type, &name) ||
        strstr(hs_text_string(&name), "NativeCachingAllocator"))
        return HS_CUDA_NATIVE;
    return strstr(hs_text_string(&name), "MallocAsync") ? HS_CUDA_MALLOC_ASYNC : HS_CUDA_PLUGGABLE;
}

/* A DeviceCachingAllocator starts with a recursive mutex. */
static bool is_device(struct hs_target *target, hs_addr allocator)
{
    uint32_t kind = 0;
    return allocator && allocator % HS_WORD == 0 &&
           hs_read_u32(&target->memory, allocator + MUTEX_KIND, &kind) && kind == RECURSIVE;
}

static bool adds_up(struct hs_target *target, hs_addr address)
{
    struct stat_array stat;
    return hs_read(&target->memory, address, &stat, sizeof(stat)) && stat.all.peak &&
           stat.all.peak >= stat.all.current && stat.all.current == stat.small.current + stat.large.current &&
           stat.all.added == stat.small.added + stat.large.added &&
           stat.all.removed == stat.small.removed + stat.large.removed;
}

/*
 * DeviceStats follows the mutex, after a few words in some releases. It is where the most arrays add up: a
 * thread may be halfway through one. While all are zeros, the table that follows the sixth shows the place.
 */
static uint64_t find_stats(struct hs_target *target, const hs_addresses *allocators)
{
    uint64_t first = hs_mutex_bytes(target);
    uint64_t best = first;
    uint64_t best_score = 0;
    for (uint64_t offset = first; offset < first + ARRAY_BYTES; offset += HS_WORD) {
        hs_addr table = allocators->items[0] + offset + LEADING_ARRAYS * ARRAY_BYTES;
        uint64_t score =
            offset == first ? hs_flat_table_from(target, table) != 0 : hs_is_flat_table(target, table);
        hs_vec_each (allocator, allocators)
            for (uint64_t index = 0; index < LEADING_ARRAYS; index++)
                score += adds_up(target, *allocator + offset + index * ARRAY_BYTES) ? 2 : 0;
        if (score > best_score) {
            best = offset;
            best_score = score;
        }
    }
    return best;
}

/* This holds at every instant, so it can be checked while the process runs. */
static bool counts_block_bytes(struct hs_target *target, hs_addr address)
{
    struct stat_array stat;
    return hs_read(&target->memory, address, &stat, sizeof(stat)) && stat.all.peak < HS_ADDRESS_LIMIT &&
           (stat.all.current | stat.all.peak | stat.small.current | stat.large.current) % SMALLEST_BLOCK == 0;
}

static bool find_in_device(struct hs_target *target, hs_addr allocator, hs_addr stats,
                           struct hs_cuda_counters *counters)
{
    /* Later releases count each private pool's bytes in a table, between the sixth array and the seventh. */
    hs_addr table = hs_flat_table_from(target, stats + LEADING_ARRAYS * ARRAY_BYTES);
    hs_addr rest = table ? table + HS_FLAT_TABLE_BYTES : stats + LEADING_ARRAYS * ARRAY_BYTES;
    *counters = (struct hs_cuda_counters){
        .allocator = allocator,
        .lock = allocator,
        .allocated_blocks = stats,
        .active_blocks = stats + 2 * ARRAY_BYTES,
        .allocated_bytes = stats + 4 * ARRAY_BYTES,
        .reserved_bytes = stats + 5 * ARRAY_BYTES,
        .active_bytes = rest,
        .requested_bytes = rest + 2 * ARRAY_BYTES,
        .retries = rest + 3 * ARRAY_BYTES,
        .ooms = rest + 3 * ARRAY_BYTES + HS_WORD,
    };
    return counts_block_bytes(target, counters->allocated_bytes) &&
           counts_block_bytes(target, counters->reserved_bytes) &&
           counts_block_bytes(target, counters->active_bytes);
}

static bool find_in_vector(struct hs_target *target, hs_addr vector, hs_cuda_counters_list *devices)
{
    struct hs_range used;
    uint64_t capacity = 0;
    if (!hs_vector_at(target, vector, &used, &capacity) || capacity > MOST_DEVICES * HS_WORD)
        return false;
    HS_AUTO_VEC hs_addresses allocators = {0};
    for (hs_addr at = used.start; at < used.end; at += HS_WORD) {
        hs_addr allocator = hs_word_or_zero(target, at);
        if (!is_device(target, allocator) || !hs_vec_push(&allocators, allocator))
            return false;
    }
    uint64_t stats = allocators.count ? find_stats(target, &allocators) : 0;
    size_t before = devices->count;
    hs_vec_each (allocator, &allocators) {
        struct hs_cuda_counters counters;
        if (!find_in_device(target, *allocator, *allocator + stats, &counters) ||
            !hs_vec_push(devices, counters)) {
            devices->count = before;
            return false;
        }
    }
    return true;
}

enum hs_cuda_backend hs_cuda_find_counters(struct hs_target *target, hs_cuda_counters_list *devices)
{
    hs_addr root = find_root(target);
    if (!root)
        return HS_CUDA_NO_BACKEND;
    enum hs_cuda_backend backend = backend_of(target, root);
    const struct hs_module *module = hs_module_at(target, root);
    if (backend != HS_CUDA_NATIVE || !module)
        return backend;
    hs_addr end = HS_MIN(root + ROOT_REACH, module->range.end - 3 * HS_WORD);
    for (hs_addr at = root; at <= end && !find_in_vector(target, at, devices);)
        at += HS_WORD;
    return backend;
}
