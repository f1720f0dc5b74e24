/*
 * Finds CPU tensor data by scanning raw bytes for StorageImpls, with no graph and no walk. This is how a
 * capture learns what it need not copy. It calls nothing and allocates only its result, so it is safe to use
 * from several threads and during a pause.
 */
#pragma once

#include "base/vec.h"

struct hs_torch;

struct hs_found_payload {
    hs_addr storage; /* the StorageImpl, so that the finding can be checked again in a later copy */
    struct hs_range data;
};

typedef HS_VEC(struct hs_found_payload) hs_found_payloads;

/* A StorageImpl's size: scans of adjacent pieces must overlap by this much. */
size_t hs_torch_storage_size(const struct hs_torch *torch);
/* Appends the data of each live CPU storage, of at least `smallest` bytes, that lies whole in `bytes`. */
void hs_torch_scan_payloads(const struct hs_torch *torch, hs_addr address, const uint8_t *bytes, size_t size,
                            uint64_t smallest, hs_found_payloads *found);
