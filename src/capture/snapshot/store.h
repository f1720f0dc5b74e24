/* The bytes of a snapshot, packed into a few large blocks. A zeroed one is empty. */
#pragma once

#include "capture/snapshot/payloads.h"
#include "target/live/remote.h"

struct hs_extent {
    struct hs_range range;
    uint8_t *bytes;
};

struct hs_store_block {
    uint8_t *bytes;
    size_t size, used;
};

struct hs_store {
    HS_VEC(struct hs_store_block) blocks;
    HS_VEC(struct hs_extent) extents; /* sorted and disjoint */
    struct hs_spare_block *spare; /* borrowed, or NULL: the first block comes from it, and returns to it */
};

/* Sets room aside and faults it in, which takes several times as long as filling it. */
void hs_store_reserve(struct hs_store *store, uint64_t size);
/*
 * Copies the ordered set `pages`, of which it has none yet, on every core. What cannot be read, or not by
 * `deadline` (on the monotonic clock), is left out.
 */
void hs_store_copy(struct hs_store *store, const struct hs_remote *remote, const hs_ranges *pages,
                   double deadline);
const uint8_t *hs_store_find(const struct hs_store *store, hs_addr address);
void hs_store_find_owners(const struct hs_store *store, const struct hs_payload_kinds *kinds,
                          struct hs_memory *memory, struct hs_owners *owners);
/* Gives back the room that was not needed. Only from here on does a forked child inherit the bytes. */
void hs_store_finish(struct hs_store *store);
void hs_store_deinit(struct hs_store *store);
