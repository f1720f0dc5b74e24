#include "torch/payloads.h"

#include "target/scan.h"
#include "torch/check.h"
#include "torch/objects.h"

size_t hs_torch_storage_size(const struct hs_torch *torch)
{
    return torch->fields->storage.shape->size;
}

static bool is_storage_vtable(const struct hs_torch *torch, hs_addr word)
{
    for (size_t index = 0; index < HS_MOST_STORAGE_VTABLES; index++)
        if (word == torch->library->storage_vtables[index])
            return true;
    return false;
}

/* Without a context the storage owns nothing, and its data may since have become part of the heap. */
static bool keeps_cpu_data(const struct hs_torch *torch, const uint8_t *bytes)
{
    const struct hs_torch_fields *fields = torch->fields;
    return hs_counts_in(fields, bytes).strong && hs_torch_storage_fits(torch, bytes) &&
           (int64_t)hs_get_in(bytes, fields->storage.device_type) == fields->cpu_device &&
           hs_get_in(bytes, fields->storage.context);
}

void hs_torch_scan_payloads(const struct hs_torch *torch, hs_addr address, const uint8_t *bytes, size_t size,
                            uint64_t smallest, hs_found_payloads *found)
{
    hs_addr lowest = UINT64_MAX;
    hs_addr highest = 0;
    for (size_t index = 0; index < HS_MOST_STORAGE_VTABLES && torch->library->storage_vtables[index];
         index++) {
        lowest = HS_MIN(lowest, torch->library->storage_vtables[index]);
        highest = HS_MAX(highest, torch->library->storage_vtables[index]);
    }
    size_t storage_size = hs_torch_storage_size(torch);
    struct hs_scan scan = hs_scan_copy(address, bytes, size, (struct hs_range){lowest, highest + 1});
    while (hs_scan_next(&scan) && scan.address - address + storage_size <= size) {
        size_t offset = scan.address - address;
        if (!is_storage_vtable(torch, scan.word) || !keeps_cpu_data(torch, bytes + offset))
            continue;
        struct hs_range data = hs_storage_data(torch->fields, bytes + offset);
        if (data.end - data.start >= HS_MAX(smallest, 1))
            hs_vec_push(found, (struct hs_found_payload){address + offset, data});
    }
}
