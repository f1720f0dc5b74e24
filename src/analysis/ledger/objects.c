/* The ledger's share of what the walkers found: tensor payloads, pymalloc's pools, and the graph's blocks. */
#include "analysis/ledger/accounts.h"
#include "base/ranges.h"
#include "native/pymalloc.h"

/* A chunk goes whole to what lives in it, unless it is larger by more than this and by more than half. */
#define MOST_PADDING 256

static const enum hs_account BLOCK_ACCOUNTS[] = {
    [HS_BLOCK_PYTHON] = HS_ACCOUNT_PYTHON_OBJECTS,
    [HS_BLOCK_ARRAY] = HS_ACCOUNT_ARRAYS,
    [HS_BLOCK_TORCH] = HS_ACCOUNT_GRAPH,
};

/*
 * Books `range` to an account. If it fills a chunk, that is only noted, for the pass over the chunks to take.
 * `chunk` is the one found last, and is updated.
 */
static void place(struct hs_accounts *accounts, enum hs_account account, struct hs_range range, hs_node owner,
                  size_t *chunk)
{
    const struct hs_malloc_heap *heap = &accounts->malloc;
    size_t found = hs_malloc_find(heap, range.start, *chunk);
    if (found != HS_NO_CHUNK && hs_chunk_state(heap, found) != HS_CHUNK_NONE) {
        *chunk = found;
        if (hs_chunk_is_free(heap, found))
            return;
        struct hs_range whole = hs_chunk_range(heap, found);
        uint64_t size = hs_range_size(range);
        if (hs_range_size(whole) <= size + HS_MAX(size, MOST_PADDING) && !accounts->chunk_owners[found]) {
            accounts->chunk_owners[found] = owner;
            accounts->chunk_accounts[found] = (uint8_t)account;
            /* A tensor may borrow part of an array's buffer, and comes first. */
            if (account != HS_ACCOUNT_TENSORS || size < HS_GRANULE)
                return;
        }
        if (accounts->chunk_owners[found] && account != HS_ACCOUNT_TENSORS)
            return;
        range = hs_range_common(range, whole);
    }
    hs_accounts_take(accounts, account, range);
}

static void describe_mapped_payload(struct hs_accounts *accounts, hs_addr address, int64_t bytes)
{
    const struct hs_mapping *mapping = hs_target_mapping_at(accounts->target, address);
    if (mapping && mapping->flags & (HS_MAPPING_SHARED | HS_MAPPING_FILE))
        hs_accounts_describe(
            accounts, HS_ACCOUNT_TENSORS,
            (struct hs_subtotal){hs_is_shared_memory(mapping) ? "in shared memory" : "in mapped files", 1,
                                 bytes});
}

static void add_payloads(struct hs_accounts *accounts)
{
    const struct hs_graph *graph = &accounts->heap->graph;
    const int64_t *booked = &accounts->books[HS_ACCOUNT_TENSORS].bytes;
    size_t chunk = 0;
    hs_vec_each (payload, &graph->payloads) {
        if (!payload->size || !hs_is_host_device(graph->devices.items[payload->device]))
            continue;
        int64_t before = *booked;
        place(accounts, HS_ACCOUNT_TENSORS,
              (struct hs_range){payload->address, payload->address + payload->size}, payload->owner, &chunk);
        if (*booked > before)
            describe_mapped_payload(accounts, payload->address, *booked - before);
    }
}

static void add_pools(struct hs_accounts *accounts)
{
    HS_AUTO_VEC hs_pools pools = {0};
    if (!hs_pymalloc_find_pools(accounts->target, hs_python_layout(accounts->heap->python), &accounts->malloc,
                                &pools)) {
        accounts->books[HS_ACCOUNT_PYMALLOC_FREE].is_unknown = true;
        return;
    }
    struct hs_subtotal in_pools = {.name = "in pymalloc's pools"};
    struct hs_subtotal empty = {.name = "empty pools"};
    struct hs_subtotal partial = {.name = "free blocks and headers of pools in use"};
    hs_vec_each (pool, &pools) {
        int64_t resident = (int64_t)hs_unclaimed_take(&accounts->unclaimed, pool->range);
        int64_t used = HS_MIN(resident, (int64_t)pool->used_bytes);
        struct hs_subtotal *spare = pool->used_bytes ? &partial : &empty;
        spare->count++;
        spare->bytes += resident - used;
        in_pools.bytes += used;
    }
    in_pools.count = partial.count;
    accounts->books[HS_ACCOUNT_PYTHON_OBJECTS].bytes += in_pools.bytes;
    accounts->books[HS_ACCOUNT_PYMALLOC_FREE].bytes += empty.bytes + partial.bytes;
    hs_accounts_describe(accounts, HS_ACCOUNT_PYTHON_OBJECTS, in_pools);
    hs_accounts_describe(accounts, HS_ACCOUNT_PYMALLOC_FREE, empty);
    hs_accounts_describe(accounts, HS_ACCOUNT_PYMALLOC_FREE, partial);
}

static void add_blocks(struct hs_accounts *accounts)
{
    size_t chunk = 0;
    hs_vec_each (block, &accounts->heap->graph.blocks) {
        struct hs_range range = {block->address, (hs_addr)block->address + block->size};
        /* Most lie in pools, which are booked already. */
        if (block->size >= HS_GRANULE || hs_unclaimed_near(&accounts->unclaimed, range.start))
            place(accounts, BLOCK_ACCOUNTS[block->class], range, block->owner, &chunk);
    }
}

void hs_accounts_add_objects(struct hs_accounts *accounts)
{
    add_payloads(accounts);
    add_pools(accounts);
    add_blocks(accounts);
}
