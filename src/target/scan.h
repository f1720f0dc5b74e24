/*
 * The one pointer scanner: it visits the aligned words of a range whose values could be the pointers sought.
 * What they point at is for the caller to judge. Memory that cannot be read is skipped. A scan keeps all its
 * state in its own struct, so any number can run at once.
 *
 *     for (struct hs_scan scan = hs_scan_pointers(memory, range); hs_scan_next(&scan);)
 *         consider(scan.address, scan.word);
 */
#pragma once

#include "target/memory.h"

enum {
    /* Allocators start objects at multiples of this. */
    HS_SCAN_OBJECT_STRIDE = 16,
    HS_SCAN_FILTER_SIZE = 1 << 16,
    HS_SCAN_FILTER_SHIFT = 16,
};

/* A quick, approximate set of addresses: it has a byte for each 64 kB, and wraps around. Zeroed, it is empty.
 */
struct hs_scan_filter {
    uint8_t admits[HS_SCAN_FILTER_SIZE];
};

void hs_scan_filter_add(struct hs_scan_filter *filter, struct hs_range range);

static inline bool hs_scan_filter_admits(const struct hs_scan_filter *filter, uint64_t word)
{
    return filter->admits[(word >> HS_SCAN_FILTER_SHIFT) % HS_SCAN_FILTER_SIZE];
}

struct hs_scan {
    struct hs_memory *memory;
    bool is_loaded_only;  /* skips what the table lacks, without asking the pager */
    const uint8_t *bytes; /* if there is no `memory`: a copy of the range, which starts at `base` */
    hs_addr base;
    struct hs_range rest; /* what is left to scan; a caller may advance its start */
    /* 8, or HS_SCAN_OBJECT_STRIDE to test one word of each object. Words are `phase` past its multiples. */
    uint32_t stride, phase;
    struct hs_range values;              /* other words are skipped, fastest where this is under 4 GiB wide */
    const struct hs_scan_filter *filter; /* or NULL; words that it does not admit are skipped too */

    hs_addr address; /* of the word that was found */
    uint64_t word;
};

/* A scan of every word of `range` that could be an address. */
static inline struct hs_scan hs_scan_pointers(struct hs_memory *memory, struct hs_range range)
{
    return (struct hs_scan){
        .memory = memory, .rest = range, .stride = sizeof(hs_addr), .values = {1, HS_ADDRESS_LIMIT}};
}

/* A scan for objects whose first word is in `values`, in `size` bytes that were copied from `address`. */
static inline struct hs_scan hs_scan_copy(hs_addr address, const uint8_t *bytes, size_t size,
                                          struct hs_range values)
{
    return (struct hs_scan){.bytes = bytes,
                            .base = address,
                            .rest = {address, address + size},
                            .stride = HS_SCAN_OBJECT_STRIDE,
                            .values = values};
}

/* Finds the next word. False at the end of the range. */
bool hs_scan_next(struct hs_scan *scan);
