#include "torch/objects.h"

/* c10 gives counts from here up to objects that are not on the heap. */
#define MOST_REFERENCES UINT32_C(0x0fffffff)
#define HAS_WRAPPER (UINT32_C(1) << 31)

/* How every libstdc++ starts a shared pointer's control block. make_shared puts the object right after. */
struct control_block {
    hs_addr vtable;
    uint32_t strong, weak;
};

struct hs_counts hs_counts_in(const struct hs_torch_fields *fields, const uint8_t *bytes)
{
    uint64_t strong = hs_get_in(bytes, fields->counts.strong);
    uint64_t weak = hs_get_in(bytes, fields->counts.weak);
    bool has_wrapper = fields->counts.is_combined && (weak & HAS_WRAPPER);
    weak -= has_wrapper ? HAS_WRAPPER : 0;
    if (!strong || !weak || strong >= MOST_REFERENCES || weak >= MOST_REFERENCES)
        return (struct hs_counts){0};
    return (struct hs_counts){(uint32_t)strong, (uint32_t)weak, has_wrapper};
}

struct hs_counts hs_torch_intrusive_counts(struct hs_torch *torch, hs_addr object)
{
    uint8_t scratch[HS_LARGEST_CLASS];
    const uint8_t *bytes = hs_peek(torch->cursor.memory, object, torch->fields->counts.shape->size, scratch);
    return bytes ? hs_counts_in(torch->fields, bytes) : (struct hs_counts){0};
}

uint32_t hs_torch_shared_count(struct hs_torch *torch, hs_addr control)
{
    struct control_block block;
    if (!hs_read(torch->cursor.memory, control, &block, sizeof(block)))
        return 0;
    bool is_sane = block.strong < MOST_REFERENCES && block.weak && block.weak < MOST_REFERENCES;
    return is_sane && hs_torch_class(torch, block.vtable) ? block.strong : 0;
}

/* A freed node still names its control block, which may by now count another. */
static bool controls(struct hs_cursor *cursor, hs_addr control, hs_addr object)
{
    /* The object comes next, or its address does, after a deleter if there is one. */
    hs_addr rest = control + sizeof(struct control_block);
    return rest == object || hs_cursor_word(cursor, rest) == object ||
           hs_cursor_word(cursor, rest + sizeof(hs_addr)) == object;
}

hs_addr hs_torch_node_control(struct hs_torch *torch, const struct hs_class *class, hs_addr object)
{
    if (class->kind != HS_KIND_AUTOGRAD || !torch->fields->node.self.is_present ||
        hs_get(&torch->cursor, object, torch->fields->node.self) != object)
        return 0;
    hs_addr control = hs_get(&torch->cursor, object, torch->fields->node.control);
    return controls(&torch->cursor, control, object) ? control : 0;
}

uint32_t hs_torch_references(struct hs_torch *torch, const struct hs_class *class, hs_addr object)
{
    if (class->kind == HS_KIND_AUTOGRAD && torch->fields->node.self.is_present)
        return hs_torch_shared_count(torch, hs_torch_node_control(torch, class, object));
    return hs_torch_intrusive_counts(torch, object).strong;
}

hs_addr hs_shared_allocation(hs_addr object, hs_addr control)
{
    return control + sizeof(struct control_block) == object ? control : object;
}

void hs_torch_add_object_blocks(struct hs_torch *torch, hs_node owner, hs_addr object, uint64_t size,
                                hs_addr control)
{
    hs_addr start = hs_shared_allocation(object, control);
    hs_graph_add_block(torch->graph, owner, start, object - start + size, HS_BLOCK_TORCH);
    if (!control || start == control)
        return;
    /* One that stands alone holds the object's address, and may hold a deleter. */
    uint64_t control_size = hs_torch_allocation_size(torch, control);
    hs_graph_add_block(torch->graph, owner, control,
                       control_size ? control_size : sizeof(struct control_block) + sizeof(hs_addr),
                       HS_BLOCK_TORCH);
}

uint64_t hs_torch_allocation_size(struct hs_torch *torch, hs_addr allocation)
{
    uint64_t size = hs_allocation_size(torch->library->allocators, torch->cursor.memory, allocation);
    return size < HS_LARGEST_CLASS ? size : 0;
}

hs_addr hs_tensor_sizes(const struct hs_torch_fields *fields, hs_addr tensor, const uint8_t *bytes)
{
    bool is_inline = hs_get_in(bytes, fields->tensor.dimensions) <= fields->tensor.inline_dimensions;
    return is_inline ? tensor + fields->tensor.sizes.offset : hs_get_in(bytes, fields->tensor.sizes);
}

uint64_t hs_torch_viewed_bytes(struct hs_torch *torch, hs_addr tensor)
{
    uint64_t dtype = hs_get(&torch->cursor, tensor, torch->fields->tensor.dtype);
    uint64_t elements = hs_get(&torch->cursor, tensor, torch->fields->tensor.elements);
    if (dtype >= HS_MOST_DTYPES || elements >= HS_ADDRESS_LIMIT)
        return 0;
    /* A dtype that is newer than the table counts as the widest, so that no whole tensor passes for a small
     * view. */
    uint32_t size = torch->fields->dtypes[dtype].size;
    return elements * (size ? size : 2 * sizeof(double));
}

struct hs_range hs_storage_data(const struct hs_torch_fields *fields, const uint8_t *bytes)
{
    hs_addr data = hs_get_in(bytes, fields->storage.data);
    uint64_t size = hs_get_in(bytes, fields->storage.bytes);
    bool is_meta = (int64_t)hs_get_in(bytes, fields->storage.device_type) == fields->meta_device;
    if (!data || is_meta || size >= HS_ADDRESS_LIMIT || data + size < data)
        return (struct hs_range){0};
    return (struct hs_range){data, data + size};
}
