/* Sets of addresses, as ranges. A set is "ordered" when its ranges are sorted, disjoint and not empty. */
#pragma once

#include "base/vec.h"

/* Adds a range that starts no earlier than the last one, and joins the two if they touch. */
void hs_ranges_append(hs_ranges *set, struct hs_range range);
/* Makes any list of ranges ordered. */
void hs_ranges_order(hs_ranges *set);
/* Replaces an ordered set by its part outside, or inside, another. */
void hs_ranges_subtract(hs_ranges *set, const hs_ranges *other);
void hs_ranges_intersect(hs_ranges *set, const hs_ranges *other);
/* Adds any list of ranges to an ordered set. */
void hs_ranges_unite(hs_ranges *set, const hs_ranges *other);

uint64_t hs_ranges_size(const hs_ranges *set);
/* How many bytes of `range` are in an ordered set. */
uint64_t hs_ranges_overlap(const hs_ranges *set, struct hs_range range);

/* The index of the first item that ends after `address`, or `count`. Each item has a range at `offset`. */
size_t hs_range_search(const void *items, size_t count, size_t size, size_t offset, hs_addr address);

/* The same for an ordered array of structs with a member called `range`. */
#define hs_vec_search_range(vec, address)                                          \
    hs_range_search((vec)->items, (vec)->count, sizeof(__typeof__(*(vec)->items)), \
                    offsetof(__typeof__(*(vec)->items), range), (address))

static inline uint64_t hs_range_size(struct hs_range range)
{
    return range.end > range.start ? range.end - range.start : 0;
}

/* Its size is 0 if they do not meet. */
static inline struct hs_range hs_range_common(struct hs_range a, struct hs_range b)
{
    return (struct hs_range){HS_MAX(a.start, b.start), HS_MIN(a.end, b.end)};
}

/* The whole pages inside `range`. */
static inline struct hs_range hs_range_whole_pages(struct hs_range range, uint64_t page_size)
{
    return (struct hs_range){hs_align_up(range.start, page_size), hs_align_down(range.end, page_size)};
}
