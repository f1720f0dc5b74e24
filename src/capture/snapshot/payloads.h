/*
 * What a snapshot need not copy: the whole pages inside tensor data, array data and allocators' free blocks.
 * Owners are found by scanning bytes. Nothing is skipped on that alone: each is looked up again in the copy.
 */
#pragma once

#include "allocator/allocator.h"
#include "python/python.h"
#include "torch/payloads.h"

/* How to recognise the owners that a target may have. */
struct hs_payload_kinds {
    const struct hs_allocators *allocators;
    struct hs_python *python;
    struct hs_torch *torch; /* or NULL */
    struct hs_numpy *numpy; /* or NULL */
    uint32_t type_offset;   /* in a Python object */
};

/* It finds the layouts, and attaches them to `target`. Call deinit whatever it gives. */
struct hs_error *hs_payload_kinds_init(struct hs_payload_kinds *kinds, struct hs_target *target,
                                       const struct hs_progress *progress);
void hs_payload_kinds_deinit(struct hs_payload_kinds *kinds);

/* Objects that seemed to own a payload when they were seen. A zeroed one is empty. */
struct hs_owners {
    hs_found_payloads storages, arrays;
    HS_VEC(hs_addr) unsized_arrays; /* an array's size is not in its own bytes */
};

/* Scans of adjacent pieces must overlap by this many bytes, a multiple of 16. 0 if there is nothing to scan
 * for. */
size_t hs_owners_overlap(const struct hs_payload_kinds *kinds);
/* Safe from any thread. */
void hs_owners_scan(struct hs_owners *owners, const struct hs_payload_kinds *kinds, hs_addr address,
                    const uint8_t *bytes, size_t size);
/* Moves those of `more` to `owners`, which then has each once. It sizes the arrays by reading `memory`. */
void hs_owners_merge(struct hs_owners *owners, struct hs_owners *more, const struct hs_payload_kinds *kinds,
                     struct hs_memory *memory);
void hs_owners_deinit(struct hs_owners *owners);

/* Each adds whole pages to the ordered set `pages`. */

/* The payloads as they were when their owners were seen. */
void hs_payloads_seen(const struct hs_owners *owners, uint64_t page_size, hs_ranges *pages);
/* The payloads that the owners have in `target`. */
void hs_payloads_confirmed(const struct hs_owners *owners, const struct hs_payload_kinds *kinds,
                           struct hs_target *target, hs_ranges *pages);
/* `live` gets, in no order, the large live blocks of the allocators that have no headers. */
void hs_payloads_free_blocks(const struct hs_payload_kinds *kinds, const struct hs_heap_view *view,
                             uint64_t page_size, hs_ranges *pages, hs_ranges *live);
