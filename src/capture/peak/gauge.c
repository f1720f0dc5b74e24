#include "capture/peak/gauge.h"

#include "allocator/cuda/counters.h"
#include "base/ranges.h"
#include "target/live.h"

/* A job that has less than this on its GPUs has only touched them. */
#define LEAST_CUDA_BYTES ((int64_t)HS_MIB)
#define SCANNED_AT_ONCE HS_MIB

static int64_t read_cuda(const struct hs_gauge *gauge, struct hs_target *target)
{
    int64_t sum = 0;
    hs_vec_each (counter, &gauge->cuda_counters) {
        uint64_t bytes = 0;
        if (!hs_read_now(target, *counter, &bytes, sizeof(bytes)) || bytes >= HS_ADDRESS_LIMIT)
            return HS_UNKNOWN;
        sum += (int64_t)bytes;
    }
    return sum;
}

/* Some builds of torch take their tensors' data from an allocator of their own, which malloc never sees. */
static bool do_tensors_use_malloc(struct hs_target *target)
{
    const struct hs_allocators *allocators = hs_allocators_of(target);
    for (size_t index = 0; index < allocators->count; index++)
        if (allocators->items[index].library &&
            hs_starts_with(hs_base_name(allocators->items[index].library), "libc10."))
            return false;
    return true;
}

void hs_gauge_init(struct hs_gauge *gauge, struct hs_target *target)
{
    *gauge = (struct hs_gauge){.kind = HS_GAUGE_NONE};
    HS_AUTO_VEC hs_cuda_counters_list devices = {0};
    hs_cuda_find_counters(target, &devices);
    hs_vec_each (device, &devices)
        hs_vec_push(&gauge->cuda_counters, device->allocated_bytes);
    if (read_cuda(gauge, target) >= LEAST_CUDA_BYTES)
        gauge->kind = HS_GAUGE_CUDA;
    else if (do_tensors_use_malloc(target) && hs_glibc_usage_init(&gauge->malloc, target))
        gauge->kind = HS_GAUGE_MALLOC;
}

void hs_gauge_deinit(struct hs_gauge *gauge)
{
    hs_vec_deinit(&gauge->cuda_counters);
    hs_glibc_usage_deinit(&gauge->malloc);
}

int64_t hs_gauge_read(const struct hs_gauge *gauge, struct hs_target *target)
{
    if (gauge->kind == HS_GAUGE_CUDA)
        return read_cuda(gauge, target);
    return gauge->kind == HS_GAUGE_MALLOC ? hs_glibc_usage_read(&gauge->malloc, target) : HS_UNKNOWN;
}

static int64_t host_tensor_bytes(const struct hs_torch *torch, struct hs_target *snapshot)
{
    size_t overlap = hs_torch_storage_size(torch);
    HS_AUTO_FREE uint8_t *bytes = hs_alloc(SCANNED_AT_ONCE + overlap, 1);
    HS_AUTO_VEC hs_found_payloads found = {0};
    hs_vec_each (range, &snapshot->copied) {
        for (hs_addr at = range->start; bytes && at < range->end; at += SCANNED_AT_ONCE) {
            size_t size = HS_MIN(range->end - at, SCANNED_AT_ONCE + overlap);
            if (hs_read(&snapshot->memory, at, bytes, size))
                hs_torch_scan_payloads(torch, at, bytes, size, 1, &found);
        }
    }
    HS_AUTO_VEC hs_ranges data = {0};
    hs_vec_each (payload, &found)
        if (hs_target_is_mapped(snapshot, payload->data))
            hs_vec_push(&data, payload->data);
    hs_ranges_order(&data);
    return (int64_t)hs_ranges_size(&data);
}

int64_t hs_gauge_tensor_bytes(const struct hs_gauge *gauge, const struct hs_copy_plan *plan,
                              struct hs_target *snapshot)
{
    int64_t bytes = gauge->kind == HS_GAUGE_CUDA ? read_cuda(gauge, snapshot)
                                                 : host_tensor_bytes(plan->kinds.torch, snapshot);
    return HS_MAX(bytes, 0);
}
