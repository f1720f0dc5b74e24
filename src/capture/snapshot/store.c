#include "capture/snapshot/store.h"

#include <sys/mman.h>

#include "base/parallel.h"
#include "base/units.h"

/* One read stays within the reach of one page table, so that two threads seldom wait for the same lock. */
#define PIECE_BYTES (2 * HS_MIB)

static struct hs_store_block *add_block(struct hs_store *store, uint64_t size)
{
    struct hs_store_block block = {.size = hs_align_up(size, HS_ALLOC_LARGE)};
    bool is_spare = store->spare && !store->blocks.count;
    block.bytes = is_spare ? hs_spare_block_take(store->spare, block.size) : hs_alloc(block.size, 1);
    if (block.bytes && hs_vec_push(&store->blocks, block))
        return hs_vec_last(&store->blocks);
    hs_free(block.bytes);
    return NULL;
}

void hs_store_reserve(struct hs_store *store, uint64_t size)
{
    struct hs_store_block *block = add_block(store, size);
    if (!block)
        return;
    /* Forking the guard would make each page fault once more, in the pause. */
    (void)madvise(block->bytes, block->size, MADV_DONTFORK);
    hs_fault_in(block->bytes, block->size);
}

struct copying {
    const struct hs_remote *remote;
    struct hs_extent *pieces;
    double deadline;
};

static void copy_piece(void *context, size_t index, size_t worker)
{
    (void)worker;
    const struct copying *copying = context;
    struct hs_extent *piece = &copying->pieces[index];
    size_t size =
        hs_monotonic_seconds() < copying->deadline
            ? hs_remote_read(copying->remote, piece->range.start, piece->bytes, hs_range_size(piece->range))
            : 0;
    piece->range.end = piece->range.start + hs_align_down(size, HS_GRANULE);
}

static struct hs_store_block *block_with_room(struct hs_store *store, uint64_t wanted)
{
    bool has_room =
        store->blocks.count && hs_vec_last(&store->blocks)->used < hs_vec_last(&store->blocks)->size;
    return has_room ? hs_vec_last(&store->blocks) : add_block(store, wanted);
}

/* Gives each of `pages` its place. */
static void add_pieces(struct hs_store *store, const hs_ranges *pages)
{
    uint64_t left = hs_ranges_size(pages);
    hs_vec_each (range, pages)
        for (hs_addr start = range->start; start < range->end;) {
            struct hs_store_block *block = block_with_room(store, left);
            if (!block)
                return;
            uint64_t size = HS_MIN(HS_MIN(range->end - start, PIECE_BYTES - start % PIECE_BYTES),
                                   block->size - block->used);
            hs_vec_push(&store->extents,
                        (struct hs_extent){{start, start + size}, block->bytes + block->used});
            block->used += size;
            start += size;
            left -= size;
        }
}

static int compare_extents(const void *a, const void *b)
{
    return HS_ORDER(((const struct hs_extent *)a)->range.start, ((const struct hs_extent *)b)->range.start);
}

void hs_store_copy(struct hs_store *store, const struct hs_remote *remote, const hs_ranges *pages,
                   double deadline)
{
    size_t first = store->extents.count;
    add_pieces(store, pages);
    size_t count = store->extents.count - first;
    if (!count)
        return;
    struct copying copying = {remote, store->extents.items + first, deadline};
    hs_parallel(count, copy_piece, &copying);
    store->extents.count = first;
    for (size_t index = 0; index < count; index++)
        if (hs_range_size(copying.pieces[index].range))
            store->extents.items[store->extents.count++] = copying.pieces[index];
    if (first)
        hs_vec_sort(&store->extents, compare_extents);
}

const uint8_t *hs_store_find(const struct hs_store *store, hs_addr address)
{
    size_t index = hs_vec_search_range(&store->extents, address);
    const struct hs_extent *extent = index < store->extents.count ? &store->extents.items[index] : NULL;
    return extent && extent->range.start <= address ? extent->bytes + (address - extent->range.start) : NULL;
}

struct scanning {
    const struct hs_store *store;
    const struct hs_payload_kinds *kinds;
    struct hs_owners found[HS_MOST_WORKERS];
};

static void scan_extent(void *context, size_t index, size_t worker)
{
    struct scanning *scanning = context;
    const struct hs_extent *extent = &scanning->store->extents.items[index];
    size_t size = hs_range_size(extent->range);
    if (hs_store_find(scanning->store, extent->range.end) == extent->bytes + size)
        size += HS_MIN(hs_owners_overlap(scanning->kinds), HS_GRANULE);
    hs_owners_scan(&scanning->found[worker], scanning->kinds, extent->range.start, extent->bytes, size);
}

void hs_store_find_owners(const struct hs_store *store, const struct hs_payload_kinds *kinds,
                          struct hs_memory *memory, struct hs_owners *owners)
{
    struct scanning scanning = {.store = store, .kinds = kinds};
    hs_parallel(store->extents.count, scan_extent, &scanning);
    for (size_t worker = 0; worker < HS_MOST_WORKERS; worker++)
        hs_owners_merge(owners, &scanning.found[worker], kinds, memory);
}

void hs_store_finish(struct hs_store *store)
{
    hs_vec_each (block, &store->blocks) {
        size_t kept = hs_align_up(block->used, HS_ALLOC_LARGE);
        (void)madvise(block->bytes + kept, block->size - kept, MADV_DONTNEED);
        (void)madvise(block->bytes, block->size, MADV_DOFORK);
    }
}

void hs_store_deinit(struct hs_store *store)
{
    hs_vec_each (block, &store->blocks) {
        if (store->spare && block == store->blocks.items) {
            /* After a failed pause the mapping is still in two parts, which could not be resized. */
            (void)madvise(block->bytes, block->size, MADV_DOFORK);
            hs_spare_block_give(store->spare, block->bytes);
        } else {
            hs_free(block->bytes);
        }
    }
    hs_vec_deinit(&store->blocks);
    hs_vec_deinit(&store->extents);
}
