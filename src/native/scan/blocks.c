#include "native/scan/blocks.h"

static void fill_leaf(const struct hs_native_blocks *blocks, struct hs_block_leaf *leaf, hs_addr start,
                      uint32_t index)
{
    for (size_t granule = 0; granule < HS_COUNT(leaf->first); granule++) {
        while (index < blocks->list.count &&
               hs_native_block_range(&blocks->list.items[index]).end <= start + granule * HS_GRANULE)
            index++;
        leaf->first[granule] = index;
        if (granule < HS_COUNT(leaf->has_blocks))
            leaf->has_blocks[granule] = index < blocks->list.count &&
                                        blocks->list.items[index].start < start + (granule + 1) * HS_GRANULE;
    }
}

void hs_native_blocks_index(struct hs_native_blocks *blocks)
{
    hs_address_table_deinit(&blocks->index);
    blocks->index.leaf_bytes = sizeof(struct hs_block_leaf);
    hs_addr indexed = 0;
    for (uint32_t index = 0; index < blocks->list.count; index++) {
        struct hs_range range = hs_native_block_range(&blocks->list.items[index]);
        for (; indexed < range.end; indexed += HS_LEAF_SPAN) {
            indexed = HS_MAX(indexed, hs_align_down(range.start, HS_LEAF_SPAN));
            struct hs_block_leaf *leaf = hs_address_table_add(&blocks->index, indexed);
            if (!leaf)
                return;
            fill_leaf(blocks, leaf, indexed, index);
        }
    }
}

void hs_native_blocks_deinit(struct hs_native_blocks *blocks)
{
    hs_vec_deinit(&blocks->list);
    hs_address_table_deinit(&blocks->index);
}
