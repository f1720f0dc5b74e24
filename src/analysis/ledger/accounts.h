/* The ledger while it is being drawn up, and the steps that fill it in, in their order. */
#pragma once

#include "analysis/heap.h"
#include "analysis/ledger/unclaimed.h"
#include "native/allocator.h"

enum hs_account {
    HS_ACCOUNT_TENSORS,
    HS_ACCOUNT_GRAPH,
    HS_ACCOUNT_PYTHON_OBJECTS,
    HS_ACCOUNT_ARRAYS,
    HS_ACCOUNT_PYMALLOC_FREE,
    HS_ACCOUNT_MALLOC_FREE,
    HS_ACCOUNT_MALLOC_OTHER,
    HS_ACCOUNT_SHARED,
    HS_ACCOUNT_FILES,
    HS_ACCOUNT_LIBRARY_DATA,
    HS_ACCOUNT_GENERATED_CODE,
    HS_ACCOUNT_STACKS,
    HS_ACCOUNT_UNATTRIBUTED,
    HS_ACCOUNT_COUNT,
};

struct hs_account_book {
    int64_t bytes;
    bool is_unknown;
    HS_VEC(struct hs_subtotal) groups;
    struct hs_string_map group_by_name;
};

struct hs_accounts {
    struct hs_heap *heap;
    struct hs_target *target;
    struct hs_report *report;
    bool knows_residency; /* if not, every allocated byte counts */
    hs_ranges mapped;
    struct hs_unclaimed unclaimed;
    struct hs_account_book books[HS_ACCOUNT_COUNT];

    struct hs_malloc_heap malloc;
    struct hs_allocators allocators;
    /* For each chunk: the node that lives in it, or HS_TOP_NODE for none; and that node's account. */
    hs_node *chunk_owners;
    uint8_t *chunk_accounts;
    int64_t most_kernels_of_one_operation; /* in oneDNN's cache, which keeps one for each shape */
};

/* Moves what is unclaimed of `range` to an account, and gives how many bytes that was. */
static inline int64_t hs_accounts_take(struct hs_accounts *accounts, enum hs_account account,
                                       struct hs_range range)
{
    int64_t bytes = (int64_t)hs_unclaimed_take(&accounts->unclaimed, range);
    accounts->books[account].bytes += bytes;
    return bytes;
}

/* Notes what some of an account's bytes are. The group's name is inert, and is copied. */
void hs_accounts_describe(struct hs_accounts *accounts, enum hs_account account, struct hs_subtotal group);

static inline bool hs_is_host_device(const char *name)
{
    return strcmp(name, "cpu") == 0;
}

/* As opposed to a file on disk. */
bool hs_is_shared_memory(const struct hs_mapping *mapping);

/* Tensor payloads, pymalloc's pools, and the graph's blocks. */
void hs_accounts_add_objects(struct hs_accounts *accounts);
/* What is left of malloc's chunks. */
void hs_accounts_add_chunks(struct hs_accounts *accounts);
/* What is left of each mapping. */
void hs_accounts_add_mappings(struct hs_accounts *accounts);

/* These fill in their parts of the report's evidence. */
void hs_measure_holes(const struct hs_accounts *accounts);
void hs_measure_worker_copies(const struct hs_heap *heap, struct hs_report *report);
