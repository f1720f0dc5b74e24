/*
 * The containers inside torch's CUDA allocators: libstdc++'s vector, set, map and unordered containers, and
 * c10's flat hash tables. Each can be told from other bytes by its own redundancy, which is how the fields of
 * an unknown type are found. A listing fails unless it meets exactly as many items as the container claims.
 */
#pragma once

#include <elf.h>

#include "target/target.h"

#define HS_WORD UINT64_C(8)
/* From one std::set or std::map to the next, and from its start to its header node. */
#define HS_TREE_BYTES UINT64_C(48)
#define HS_TREE_HEADER UINT64_C(8)
/* From a flat table's pointer to its entries, which some releases pad in front, to the table's end. */
#define HS_FLAT_TABLE_BYTES UINT64_C(32)
#define HS_UNORDERED_BYTES UINT64_C(56)

typedef HS_VEC(hs_addr) hs_addresses;

static inline uint64_t hs_mutex_bytes(const struct hs_target *target)
{
    return target->machine == EM_AARCH64 ? 48 : 40;
}

/* The word at `address`, or 0 if it cannot be read. */
static inline uint64_t hs_word_or_zero(struct hs_target *target, hs_addr address)
{
    uint64_t word = 0;
    return hs_read_u64(&target->memory, address, &word) ? word : 0;
}

/* The bytes in use of a std::vector that is not empty, and the size of all of its room. */
bool hs_vector_at(struct hs_target *target, hs_addr vector, struct hs_range *used, uint64_t *capacity);

bool hs_is_tree(struct hs_target *target, hs_addr tree);
/* These three append the address of each item. */
bool hs_tree_items(struct hs_target *target, hs_addr tree, hs_addresses *items);

bool hs_is_unordered(struct hs_target *target, hs_addr table);
bool hs_unordered_items(struct hs_target *target, hs_addr table, hs_addresses *items);

bool hs_is_flat_table(struct hs_target *target, hs_addr table);
/* The flat table that is declared at `address`, after any padding; or 0. */
hs_addr hs_flat_table_from(struct hs_target *target, hs_addr address);
bool hs_flat_table_items(struct hs_target *target, hs_addr table, uint64_t item_size, hs_addresses *items);
