#include "capture/snapshot/payloads.h"

#include "native/malloc.h"

/* Going round anything smaller takes longer than copying it. */
#define SMALLEST_PAYLOAD (16 * HS_KIB)

size_t hs_owners_overlap(const struct hs_payload_kinds *kinds)
{
    return kinds->torch ? hs_align_up(hs_torch_storage_size(kinds->torch), HS_MALLOC_ALIGNMENT) : 0;
}

void hs_owners_scan(struct hs_owners *owners, const struct hs_payload_kinds *kinds, hs_addr address,
                    const uint8_t *bytes, size_t size)
{
    if (kinds->torch)
        hs_torch_scan_payloads(kinds->torch, address, bytes, size, SMALLEST_PAYLOAD, &owners->storages);
}

static int compare_storages(const void *left, const void *right)
{
    const struct hs_found_payload *a = left;
    const struct hs_found_payload *b = right;
    return a->storage != b->storage ? HS_ORDER(a->storage, b->storage)
                                    : HS_ORDER(a->data.start, b->data.start);
}

void hs_owners_merge(struct hs_owners *owners, struct hs_owners *more)
{
    hs_found_payloads *storages = &owners->storages;
    if (more->storages.count) {
        hs_vec_each (found, &more->storages)
            hs_vec_push(storages, *found);
        hs_vec_sort(storages, compare_storages);
        size_t kept = 0;
        hs_vec_each (found, storages)
            if (!kept || compare_storages(found, &storages->items[kept - 1]))
                storages->items[kept++] = *found;
        storages->count = kept;
    }
    hs_owners_deinit(more);
}

void hs_owners_deinit(struct hs_owners *owners)
{
    hs_vec_deinit(&owners->storages);
}

static void add_pages(hs_ranges *pages, struct hs_range range, uint64_t page_size)
{
    if (range.start < range.end && range.end <= HS_ADDRESS_LIMIT)
        hs_vec_push(pages, hs_range_whole_pages(range, page_size));
}

void hs_payloads_seen(const struct hs_owners *owners, uint64_t page_size, hs_ranges *pages)
{
    hs_vec_each (found, &owners->storages)
        add_pages(pages, found->data, page_size);
    hs_ranges_order(pages);
}

/* An owner caught in a resize has its new block and its old size, which would reach over other objects. */
static bool outgrows_its_chunk(struct hs_memory *memory, struct hs_range data)
{
    uint64_t header = 0;
    if (!hs_read_u64(memory, data.start - sizeof(header), &header) || header & sizeof(header))
        return false;
    uint64_t chunk_size = hs_align_down(header, HS_MALLOC_ALIGNMENT);
    return chunk_size >= HS_MALLOC_HEADER_BYTES && chunk_size < hs_range_size(data);
}

void hs_payloads_confirmed(const struct hs_owners *owners, const struct hs_payload_kinds *kinds,
                           struct hs_target *target, hs_ranges *pages)
{
    HS_CLEANUP(hs_owners_deinit) struct hs_owners now = {0};
    size_t size = owners->storages.count ? hs_torch_storage_size(kinds->torch) : 0;
    HS_AUTO_FREE uint8_t *bytes = hs_alloc(size, 1);
    hs_vec_each (found, &owners->storages)
        if (bytes && hs_read(&target->memory, found->storage, bytes, size))
            hs_owners_scan(&now, kinds, found->storage, bytes, size);
    hs_vec_each (found, &now.storages)
        if (!outgrows_its_chunk(&target->memory, found->data))
            add_pages(pages, found->data, target->page_size);
    hs_ranges_order(pages);
}

void hs_payloads_free_chunks(struct hs_target *target, hs_ranges *pages)
{
    HS_AUTO_VEC hs_ranges insides = {0};
    hs_malloc_free_insides(target, SMALLEST_PAYLOAD, &insides);
    hs_vec_each (inside, &insides)
        add_pages(pages, *inside, target->page_size);
    hs_ranges_order(pages);
}
