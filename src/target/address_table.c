#include "target/address_table.h"

#include "base/alloc.h"
#include "target/target.h"

/* It bounds the memory that a corrupt dump can ask for. */
#define MOST_LEAVES (HS_MOST_RESIDENT_BYTES / HS_LEAF_SPAN)

void *hs_address_table_add(struct hs_address_table *table, hs_addr address)
{
    void *leaf = hs_address_table_find(table, address);
    if (leaf || address >= HS_ADDRESS_LIMIT || table->leaf_count == MOST_LEAVES)
        return leaf;
    if (!table->branches)
        table->branches = (void ***)hs_alloc(HS_ADDRESS_LIMIT >> 32, sizeof(*table->branches));
    if (!table->branches)
        return NULL;
    void ***branch = &table->branches[address >> 32];
    if (!*branch)
        *branch = (void **)hs_arena_alloc(&table->arena, HS_LEAVES_PER_BRANCH, sizeof(**branch));
    if (!*branch)
        return NULL;
    table->leaf_count++;
    leaf = hs_arena_alloc(&table->arena, 1, table->leaf_bytes);
    (*branch)[address / HS_LEAF_SPAN % HS_LEAVES_PER_BRANCH] = leaf;
    return leaf;
}

void hs_address_table_deinit(struct hs_address_table *table)
{
    hs_free((void *)table->branches);
    hs_arena_deinit(&table->arena);
    *table = (struct hs_address_table){.leaf_bytes = table->leaf_bytes};
}
