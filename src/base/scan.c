#include "base/scan.h"

#include <string.h>

#include "base/prefetch.h"

enum {
    GROUP_BYTES = 8 * HS_SCAN_STRIDE,
    PREFETCH_DISTANCE = 2048,
};

/* Every machine's plainest vectors can compare 32-bit lanes. */
typedef uint32_t lanes __attribute__((vector_size(HS_SCAN_STRIDE)));

/* Tests each word's low half, which is the first lane of its step. */
static bool group_may_match(const uint8_t *group, uint32_t lowest, uint32_t span)
{
    lanes hits = {0};
#pragma GCC unroll 8
    for (size_t offset = 0; offset < GROUP_BYTES; offset += sizeof(lanes)) {
        lanes step;
        memcpy(&step, group + offset, sizeof(step));
        hits |= (lanes)(step - lowest < span);
    }
    return hits[0];
}

size_t hs_scan_words(const uint8_t *bytes, size_t size, size_t offset, struct hs_range values)
{
    uint64_t span = values.end > values.start ? values.end - values.start : 0;
    for (uint64_t word = 0; offset + sizeof(word) <= size;) {
        for (; span <= UINT32_MAX && offset + GROUP_BYTES <= size &&
               !group_may_match(bytes + offset, (uint32_t)values.start, (uint32_t)span);
             offset += GROUP_BYTES) {
            __builtin_prefetch(bytes + offset + PREFETCH_DISTANCE);
            __builtin_prefetch(bytes + offset + PREFETCH_DISTANCE + HS_CACHE_LINE);
        }
        for (size_t end = HS_MIN(offset + GROUP_BYTES, size); offset + sizeof(word) <= end;
             offset += HS_SCAN_STRIDE) {
            memcpy(&word, bytes + offset, sizeof(word));
            if (word - values.start < span)
                return offset;
        }
    }
    return size;
}
