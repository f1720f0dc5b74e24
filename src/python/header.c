#include "python/header.h"

enum {
    LOCK_BITS = 3 /* locked, and waited for */
};

bool hs_py_read_split_count(const struct hs_py_fields *at, const uint8_t *header, uint32_t *references)
{
    uint32_t local = (uint32_t)hs_word(header, at->object_references.offset);
    if (local == UINT32_MAX) {
        *references = HS_UNCOUNTED;
        return true;
    }
    uint64_t shared = hs_word(header, at->object_shared_references.offset);
    uint64_t state = shared & ((UINT64_C(1) << at->constant.shared_shift) - 1);
    /* The shared part is negative once other threads have dropped references that the owner counted. */
    uint64_t count = local + (uint64_t)((int64_t)shared >> at->constant.shared_shift);
    if (hs_py_is_deferred(at, header)) {
        /* Threads count some references apart, so what is left may be below zero. */
        int64_t rest = (int64_t)(count - at->constant.deferred_references);
        *references = (uint32_t)HS_MAX(rest, 0);
        return rest > -INT32_MAX && rest < INT32_MAX;
    }
    if (!count || count >> HS_PY_IMMORTAL_COUNT_BITS)
        return false;
    /* The queue to its owner has one reference, which the next collection drops. */
    *references = (uint32_t)count - (state == at->constant.shared_is_queued);
    /* So has a collection's list of what it found unreachable. It merges the counts of those. */
    bool is_merged = state == (UINT64_C(1) << at->constant.shared_shift) - 1;
    *references -= is_merged && *references && (hs_py_gc_bits(at, header) & at->constant.is_being_collected);
    return true;
}

bool hs_py_has_plausible_owner(const struct hs_py_fields *at, const uint8_t *header)
{
    /* A thread's id is an address, and a collection borrows the field. */
    hs_addr owner = hs_word(header, at->object_owner.offset);
    return header[at->object_lock.offset] <= LOCK_BITS &&
           (!owner || (owner % sizeof(owner) == 0 && owner >= HS_MIB && owner < HS_ADDRESS_LIMIT) ||
            (hs_py_gc_bits(at, header) & at->constant.is_being_collected));
}
