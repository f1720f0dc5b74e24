/* The data that a storage claims, and whatever it borrows that data from. */
#include <stdio.h>

#include "torch/state.h"

#define LARGE_DATA (16 * HS_KIB)

enum {
    LONGEST_DEVICE = 32,
    DEVICE_INDEX_BITS = 16,
    /* A context holds its keeper itself, or a DLPack record that does. */
    CONTEXT_DEPTH = 1,
};

static uint32_t device_of(struct hs_torch *torch, uint32_t type, int16_t index)
{
    uint32_t key = (type + 1) << DEVICE_INDEX_BITS | (uint16_t)index;
    if (key == torch->last_device_key)
        return torch->last_device;
    char name[LONGEST_DEVICE];
    const char *known = torch->fields.devices[type];
    int length =
        known ? snprintf(name, sizeof(name), "%s", known) : snprintf(name, sizeof(name), "device%u", type);
    if (index >= 0 && type != torch->fields.cpu_device)
        snprintf(name + length, sizeof(name) - (size_t)length, ":%d", index);
    torch->last_device_key = key;
    torch->last_device = hs_graph_device(torch->graph, name);
    return torch->last_device;
}

static int16_t device_index(const uint8_t *bytes, struct hs_number index)
{
    uint64_t value = hs_number_in(bytes, index);
    return (int16_t)(index.size == 1 && value > INT8_MAX ? -1 : (int)value);
}

static void claim(struct hs_torch *torch, struct hs_claim claim, bool is_on_cpu)
{
    hs_vec_push(&torch->claims, claim);
    hs_addr start = claim.payload.address;
    if (is_on_cpu && claim.is_kept && claim.payload.size >= LARGE_DATA)
        hs_torch_leave_out(torch, (struct hs_range){start, start + claim.payload.size});
}

struct hs_range hs_storage_data(const struct hs_torch_fields *fields, const uint8_t *bytes)
{
    hs_addr data = hs_number_in(bytes, fields->storage.data);
    uint64_t size = hs_number_in(bytes, fields->storage.bytes);
    bool is_meta = (int64_t)hs_number_in(bytes, fields->storage.device_type) == fields->meta_device;
    if (!data || is_meta || size >= HS_ADDRESS_LIMIT || data + size < data)
        return (struct hs_range){0};
    return (struct hs_range){data, data + size};
}

void hs_torch_expand_storage(struct hs_torch *torch, hs_node node, hs_addr storage)
{
    const struct hs_torch_fields *fields = &torch->fields;
    uint8_t scratch[HS_LARGEST_PLANNED];
    const uint8_t *bytes = hs_peek(torch->memory, storage, fields->storage.shape->size, scratch);
    struct hs_range data = bytes ? hs_storage_data(fields, bytes) : (struct hs_range){0};
    if (data.start == data.end)
        return;
    uint64_t type = hs_number_in(bytes, fields->storage.device_type);
    bool is_on_cpu = (int64_t)type == fields->cpu_device;
    if (type >= HS_MOST_DEVICE_TYPES || (is_on_cpu && !hs_target_is_mapped(torch->target, data))) {
        hs_warn(
            &torch->target->warnings,
            "The storage at %#llx claims %llu bytes that the process does not have. Tensor bytes leave it "
            "out.",
            (unsigned long long)storage, (unsigned long long)(data.end - data.start));
        return;
    }
    hs_addr context = hs_number_in(bytes, fields->storage.context);
    uint32_t device = device_of(torch, (uint32_t)type, device_index(bytes, fields->storage.device_index));
    claim(torch,
          (struct hs_claim){.payload = {data.start, data.end - data.start, node, device},
                            .is_allocation = context == data.start,
                            .is_kept = context},
          is_on_cpu);
    if (!context || context == data.start)
        return;
    torch->data_in_hand = data;
    hs_torch_guess_at(torch, node, context, CONTEXT_DEPTH, hs_edge(HS_EDGE_HIDDEN, 0));
    torch->data_in_hand = (struct hs_range){0};
}

/* Finds the one shared_ptr<void> in an ideep tensor, whose headers torch does not ship. */
static hs_addr find_buffer(struct hs_torch *torch, hs_addr handle, hs_addr *data)
{
    uint64_t size = hs_torch_allocation_size(torch, handle);
    hs_addr words[2];
    for (hs_addr at = handle; at + sizeof(words) <= handle + (size ? size : HS_KIB); at += sizeof(hs_addr)) {
        if (!hs_read(torch->memory, at, words, sizeof(words)))
            break;
        const struct hs_class *class = words[0] ? hs_torch_class_at(torch, words[1]) : NULL;
        if (class && hs_starts_with(class->name, "std::_Sp_counted_deleter<void*")) {
            *data = words[0];
            return words[1];
        }
    }
    return 0;
}

/* An mkldnn tensor has no storage. Its buffer gets a node, since several tensors can share it. */
void hs_torch_expand_opaque_tensor(struct hs_torch *torch, hs_node node, hs_addr tensor)
{
    hs_addr handle = 0;
    hs_addr data = 0;
    if (!hs_read_u64(torch->memory, tensor + torch->fields.tensor.shape->size, &handle) ||
        !hs_torch_class_at(torch, handle))
        return;
    hs_addr control = find_buffer(torch, handle, &data);
    if (!control)
        return;
    hs_node buffer = hs_graph_find(torch->graph, control);
    if (buffer == HS_NO_NODE) {
        if (!torch->buffer_type)
            torch->buffer_type = hs_graph_add_type(
                torch->graph,
                (struct hs_type){.name = "mkldnn buffer", .kind = HS_KIND_NATIVE, .role = HS_ROLE_TENSOR});
        buffer = hs_graph_add_node(torch->graph, control, torch->buffer_type, 0);
        uint64_t size = hs_torch_viewed_bytes(torch, tensor);
        uint32_t device = device_of(torch, (uint32_t)torch->fields.cpu_device, -1);
        if (buffer != HS_NO_NODE && size &&
            hs_target_is_mapped(torch->target, (struct hs_range){data, data + size}))
            claim(torch,
                  (struct hs_claim){{data, size, buffer, device}, .is_allocation = true, .is_kept = true},
                  true);
    }
    hs_graph_add_edge(torch->graph, node, buffer, hs_edge(HS_EDGE_HIDDEN, 0) | HS_EDGE_UNCOUNTED);
}
