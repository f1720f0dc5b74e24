#include "base/ranges.h"

#include <string.h>

void hs_ranges_append(hs_ranges *set, struct hs_range range)
{
    if (!hs_range_size(range))
        return;
    if (set->count && hs_vec_last(set)->end >= range.start)
        hs_vec_last(set)->end = HS_MAX(hs_vec_last(set)->end, range.end);
    else
        hs_vec_push(set, range);
}

static int compare_starts(const void *a, const void *b)
{
    return HS_ORDER(((const struct hs_range *)a)->start, ((const struct hs_range *)b)->start);
}

void hs_ranges_order(hs_ranges *set)
{
    hs_vec_sort(set, compare_starts);
    size_t count = set->count;
    set->count = 0;
    for (size_t index = 0; index < count; index++)
        hs_ranges_append(set, set->items[index]);
}

static size_t first_after(const hs_ranges *set, hs_addr address)
{
    return hs_range_search(set->items, set->count, sizeof(*set->items), 0, address);
}

static void split(hs_ranges *set, const hs_ranges *other, bool keep_inside)
{
    hs_ranges kept = {0};
    hs_vec_each (range, set) {
        hs_addr next = range->start;
        for (size_t index = first_after(other, next);
             index < other->count && other->items[index].start < range->end; index++) {
            struct hs_range inside = hs_range_common(*range, other->items[index]);
            hs_ranges_append(&kept, keep_inside ? inside : (struct hs_range){next, inside.start});
            next = inside.end;
        }
        if (!keep_inside)
            hs_ranges_append(&kept, (struct hs_range){next, range->end});
    }
    hs_vec_deinit(set);
    *set = kept;
}

void hs_ranges_subtract(hs_ranges *set, const hs_ranges *other)
{
    split(set, other, false);
}

void hs_ranges_intersect(hs_ranges *set, const hs_ranges *other)
{
    split(set, other, true);
}

void hs_ranges_unite(hs_ranges *set, const hs_ranges *other)
{
    hs_vec_each (range, other)
        hs_vec_push(set, *range);
    if (other->count)
        hs_ranges_order(set);
}

uint64_t hs_ranges_size(const hs_ranges *set)
{
    uint64_t size = 0;
    hs_vec_each (range, set)
        size += hs_range_size(*range);
    return size;
}

uint64_t hs_ranges_overlap(const hs_ranges *set, struct hs_range range)
{
    uint64_t size = 0;
    for (size_t index = first_after(set, range.start);
         index < set->count && set->items[index].start < range.end; index++)
        size += hs_range_size(hs_range_common(range, set->items[index]));
    return size;
}

size_t hs_range_search(const void *items, size_t count, size_t size, size_t offset, hs_addr address)
{
    size_t end_offset = offset + offsetof(struct hs_range, end);
    size_t low = 0;
    /* The comparison cannot be predicted, so the binary search uses it without a branch. */
    for (; count; count /= 2) {
        hs_addr end = 0;
        memcpy(&end, (const char *)items + (low + count / 2) * size + end_offset, sizeof(end));
        low += (count - count / 2) & -(size_t)(end <= address);
    }
    return low;
}
