/*
 * A sparse table over the address space, with one leaf for each 4 MiB that is used. The user chooses what a
 * leaf holds. Any number of threads may look up at once, while none adds.
 */
#pragma once

#include "base/arena.h"
#include "target/memory.h"

#define HS_LEAF_SPAN (4 * HS_MIB)

enum {
    HS_LEAVES_PER_BRANCH = 1024
};

/* Set `leaf_bytes`, and zero the rest. */
struct hs_address_table {
    size_t leaf_bytes;
    void ***branches; /* one for each 4 GiB */
    size_t leaf_count;
    struct hs_arena arena;
};

/* The leaf that covers `address`, or NULL. */
static inline void *hs_address_table_find(const struct hs_address_table *table, hs_addr address)
{
    void **branch = address < HS_ADDRESS_LIMIT && table->branches ? table->branches[address >> 32] : NULL;
    return branch ? branch[address / HS_LEAF_SPAN % HS_LEAVES_PER_BRANCH] : NULL;
}

/* The same, added as zeros if it is new. NULL when out of memory, and past any real process's size. */
void *hs_address_table_add(struct hs_address_table *table, hs_addr address);
void hs_address_table_deinit(struct hs_address_table *table);
