#include "allocator/cuda/containers.h"

/* The bits of the default load factors, 0.5f and 1.0f, which torch never changes. */
#define HALF UINT32_C(0x3f000000)
#define ONE UINT32_C(0x3f800000)

/* A tree's header is a node too: its parent is the root, its children the ends, and its item the count. */
struct tree_node {
    uint64_t colour;
    hs_addr parent, left, right;
    uint64_t item;
};

struct unordered_table {
    hs_addr buckets;
    uint64_t bucket_count;
    hs_addr first;
    uint64_t count;
    uint32_t load_factor;
};

struct flat_table {
    hs_addr entries;
    uint64_t last_slot;
    int8_t shift, most_probes;
    uint32_t load_factor;
    uint64_t count;
};

bool hs_vector_at(struct hs_target *target, hs_addr vector, struct hs_range *used, uint64_t *capacity)
{
    hs_addr ends[3];
    if (!hs_read(&target->memory, vector, ends, sizeof(ends)) || !ends[0] || ends[0] % HS_WORD ||
        ends[1] <= ends[0] || ends[2] < ends[1] || ends[2] >= HS_ADDRESS_LIMIT)
        return false;
    *used = (struct hs_range){ends[0], ends[1]};
    *capacity = ends[2] - ends[0];
    return true;
}

static bool read_tree(struct hs_target *target, hs_addr tree, struct tree_node *header)
{
    hs_addr address = tree + HS_TREE_HEADER;
    if (!hs_read(&target->memory, address, header, sizeof(*header)) || (uint32_t)header->colour)
        return false;
    if (!header->parent)
        return header->left == address && header->right == address && !header->item;
    return header->item && hs_word_or_zero(target, header->parent + HS_WORD) == address;
}

bool hs_is_tree(struct hs_target *target, hs_addr tree)
{
    struct tree_node header;
    return read_tree(target, tree, &header);
}

bool hs_tree_items(struct hs_target *target, hs_addr tree, hs_addresses *items)
{
    struct tree_node header;
    if (!read_tree(target, tree, &header) || header.item > hs_target_most_items(target))
        return false;
    struct link {
        hs_addr node, parent;
    };
    HS_AUTO_VEC HS_VEC(struct link) pending = {0};
    if (header.parent)
        hs_vec_push(&pending, (struct link){header.parent, tree + HS_TREE_HEADER});
    uint64_t count = 0;
    for (; pending.count; count++) {
        struct link link = hs_vec_pop(&pending);
        struct tree_node node;
        if (count == header.item || !hs_read(&target->memory, link.node, &node, sizeof(node)) ||
            node.parent != link.parent || !hs_vec_push(items, link.node + offsetof(struct tree_node, item)))
            return false;
        if (node.left)
            hs_vec_push(&pending, (struct link){node.left, link.node});
        if (node.right)
            hs_vec_push(&pending, (struct link){node.right, link.node});
    }
    return count == header.item;
}

static bool read_unordered(struct hs_target *target, hs_addr address, struct unordered_table *table)
{
    return hs_read(&target->memory, address, table, sizeof(*table)) && table->load_factor == ONE &&
           table->buckets && table->count <= table->bucket_count && !table->first == !table->count;
}

bool hs_is_unordered(struct hs_target *target, hs_addr table)
{
    struct unordered_table fields;
    return read_unordered(target, table, &fields);
}

bool hs_unordered_items(struct hs_target *target, hs_addr table, hs_addresses *items)
{
    struct unordered_table fields;
    if (!read_unordered(target, table, &fields) || fields.count > hs_target_most_items(target))
        return false;
    hs_addr node = fields.first;
    for (uint64_t count = 0; count < fields.count; count++)
        if (!hs_vec_push(items, node + HS_WORD) || !hs_read_u64(&target->memory, node, &node))
            return false;
    return !node;
}

static bool read_flat_table(struct hs_target *target, hs_addr address, struct flat_table *table)
{
    return hs_read(&target->memory, address, table, sizeof(*table)) && table->load_factor == HALF &&
           table->entries && table->last_slot < UINT32_MAX && !(table->last_slot & (table->last_slot + 1)) &&
           table->most_probes > 0 && table->count <= table->last_slot;
}

bool hs_is_flat_table(struct hs_target *target, hs_addr table)
{
    struct flat_table fields;
    return read_flat_table(target, table, &fields);
}

hs_addr hs_flat_table_from(struct hs_target *target, hs_addr address)
{
    if (hs_is_flat_table(target, address))
        return address;
    return hs_is_flat_table(target, address + HS_WORD) ? address + HS_WORD : 0;
}

/* An entry is one byte, negative if the slot is empty, and then the item. The last entry is a sentinel. */
bool hs_flat_table_items(struct hs_target *target, hs_addr table, uint64_t item_size, hs_addresses *items)
{
    struct flat_table fields;
    if (!read_flat_table(target, table, &fields) || fields.last_slot > hs_target_most_items(target))
        return false;
    uint64_t count = 0;
    uint64_t slots = fields.count ? fields.last_slot + (uint64_t)fields.most_probes : 0;
    for (uint64_t slot = 0; slot < slots; slot++) {
        hs_addr entry = fields.entries + slot * (HS_WORD + item_size);
        int8_t distance = 0;
        if (!hs_read(&target->memory, entry, &distance, sizeof(distance)))
            return false;
        if (distance >= 0 && (++count > fields.count || !hs_vec_push(items, entry + HS_WORD)))
            return false;
    }
    return count == fields.count;
}
