#include "target/scan.h"

#include "base/prefetch.h"

enum {
    GROUP_BYTES = 8 * HS_SCAN_OBJECT_STRIDE,
    /* The processor's own prefetcher stops at the end of each page. */
    PREFETCH_DISTANCE = 2048,
};

void hs_scan_filter_add(struct hs_scan_filter *filter, struct hs_range range)
{
    uint64_t first = range.start >> HS_SCAN_FILTER_SHIFT;
    for (uint64_t slot = first;
         slot <= range.end >> HS_SCAN_FILTER_SHIFT && slot - first < HS_SCAN_FILTER_SIZE; slot++)
        filter->admits[slot % HS_SCAN_FILTER_SIZE] = 1;
}

/* The baseline vector instructions of every machine can compare 32-bit lanes. */
typedef uint32_t lanes __attribute__((vector_size(HS_SCAN_OBJECT_STRIDE)));

/* Tests the low half of each word in a group. Those are the lanes 0 and, with a stride of 8, 2. */
static bool group_may_match(const uint8_t *group, size_t stride, uint32_t lowest, uint32_t span)
{
    lanes hits = {0};
#pragma GCC unroll 8
    for (size_t offset = 0; offset < GROUP_BYTES; offset += sizeof(lanes)) {
        lanes step;
        memcpy(&step, group + offset, sizeof(step));
        hits |= (lanes)(step - lowest < span);
    }
    return hits[0] || (stride < sizeof(lanes) && hits[2]);
}

/* The offset of the first word in `bytes` that matches, or else `size` or more. */
static size_t search(const struct hs_scan *scan, const uint8_t *bytes, size_t size)
{
    const uint8_t *admits = scan->filter ? scan->filter->admits : NULL;
    uint64_t lowest = scan->values.start;
    uint64_t span = scan->values.end > lowest ? scan->values.end - lowest : 0;
    size_t stride = scan->stride;
    size_t offset = 0;
    while (offset < size) {
        for (; span <= UINT32_MAX && offset + GROUP_BYTES <= size &&
               !group_may_match(bytes + offset, stride, (uint32_t)lowest, (uint32_t)span);
             offset += GROUP_BYTES) {
            __builtin_prefetch(bytes + offset + PREFETCH_DISTANCE);
            __builtin_prefetch(bytes + offset + PREFETCH_DISTANCE + HS_CACHE_LINE);
        }
        size_t end = span <= UINT32_MAX ? HS_MIN(offset + GROUP_BYTES, size) : size;
        for (; !admits && offset < end; offset += stride)
            if (hs_word(bytes, offset) - lowest < span)
                return offset;
        for (; admits && offset < end; offset += stride) {
            __builtin_prefetch(bytes + offset + PREFETCH_DISTANCE);
            uint64_t word = hs_word(bytes, offset);
            if (!HS_LIKELY(!admits[(word >> HS_SCAN_FILTER_SHIFT) % HS_SCAN_FILTER_SIZE]) &&
                word - lowest < span)
                return offset;
        }
    }
    return offset;
}

bool hs_scan_next(struct hs_scan *scan)
{
    hs_addr end = hs_align_down(HS_MIN(scan->rest.end, HS_ADDRESS_LIMIT), sizeof(scan->word));
    while (scan->rest.start < end) {
        hs_addr at = scan->rest.start + ((scan->phase - scan->rest.start) & (scan->stride - 1));
        scan->rest.start = scan->memory ? HS_MIN(end, hs_align_down(at, HS_GRANULE) + HS_GRANULE) : end;
        if (at >= end)
            break;
        const uint8_t *bytes = !scan->memory          ? scan->bytes + (at - scan->base)
                               : scan->is_loaded_only ? hs_memory_loaded(scan->memory, at)
                                                      : hs_memory_at(scan->memory, at);
        size_t size = bytes ? scan->rest.start - at : 0;
        size_t offset = search(scan, bytes, size);
        if (offset < size) {
            scan->address = at + offset;
            scan->word = hs_word(bytes, offset);
            scan->rest.start = scan->address + sizeof(scan->word);
            return true;
        }
    }
    return false;
}
