#include "torch/storages.h"

#include <stdio.h>

#include "target/scan.h"
#include "torch/aliases.h"
#include "torch/guess.h"
#include "torch/heap_scan.h"
#include "torch/nodes.h"
#include "torch/objects.h"
#include "torch/torch.h"

#define LARGE_DATA (16 * HS_KIB)

enum {
    LONGEST_DEVICE = 32,
    DEVICE_INDEX_BITS = 16,
    /* A deleter's context points to the data's owner, either directly or through a DLPack record. */
    CONTEXT_DEPTH = 1,
};

static void name_device(const struct hs_torch *torch, uint32_t type, int16_t index, char name[LONGEST_DEVICE])
{
    const char *known = torch->fields->devices[type];
    /* A vendor's plug-in gives this type its own name, such as npu. */
    HS_AUTO_TEXT struct hs_text renamed = {0};
    if (known && strcmp(known, "privateuseone") == 0 &&
        hs_python_append_str(
            torch->python,
            hs_python_global(torch->python, "torch.utils.backend_registration", "_privateuse1_backend_name"),
            LONGEST_DEVICE / 2, &renamed))
        known = hs_text_string(&renamed);
    int length = known ? snprintf(name, LONGEST_DEVICE, "%s", known)
                       : snprintf(name, LONGEST_DEVICE, "device%u", type);
    if (index >= 0 && type != torch->fields->cpu_device && length < LONGEST_DEVICE)
        snprintf(name + length, LONGEST_DEVICE - (size_t)length, ":%d", index);
}

bool hs_torch_storage_facts(struct hs_torch *torch, hs_node node, struct hs_storage_facts *facts)
{
    const struct hs_torch_fields *fields = torch->fields;
    uint8_t scratch[HS_LARGEST_CLASS];
    const uint8_t *bytes = hs_peek(torch->cursor.memory, hs_graph_address(torch->graph, node),
                                   fields->storage.shape->size, scratch);
    uint64_t type = bytes ? hs_get_in(bytes, fields->storage.device_type) : HS_MOST_DEVICE_TYPES;
    if (type >= HS_MOST_DEVICE_TYPES || hs_graph_kind(torch->graph, node) != HS_KIND_STORAGE)
        return false;
    name_device(torch, (uint32_t)type, (int16_t)hs_get_in(bytes, fields->storage.device_index),
                facts->device);
    facts->bytes = hs_range_size(hs_storage_data(fields, bytes));
    return true;
}

static uint32_t device_of(struct hs_torch *torch, uint32_t type, int16_t index)
{
    uint32_t key = (type + 1) << DEVICE_INDEX_BITS | (uint16_t)index;
    if (key == torch->walk->last_device_key)
        return torch->walk->last_device;
    char name[LONGEST_DEVICE];
    name_device(torch, type, index, name);
    torch->walk->last_device_key = key;
    torch->walk->last_device = hs_graph_device(torch->graph, name);
    return torch->walk->last_device;
}

static void add_buffer(struct hs_torch *torch, struct hs_buffer buffer, bool is_on_cpu)
{
    hs_vec_push(&torch->walk->buffers, buffer);
    hs_addr start = buffer.payload.address;
    if (is_on_cpu && buffer.has_deleter && buffer.payload.size >= LARGE_DATA)
        hs_torch_skip_in_scan(torch, (struct hs_range){start, start + buffer.payload.size});
}

struct storage_note {
    struct hs_range data;
    hs_addr context;
    uint32_t device_type;
    int16_t device_index;
};

_Static_assert(sizeof(struct storage_note) <= HS_NOTE_BYTES, "it must fit in a note");

void hs_torch_keep_storage_data(void *context, hs_node node, const void *note)
{
    struct hs_torch *torch = context;
    const struct storage_note *storage = note;
    uint32_t device = device_of(torch, storage->device_type, storage->device_index);
    add_buffer(
        torch,
        (struct hs_buffer){.payload = {storage->data.start, hs_range_size(storage->data), node, device},
                           .is_allocation = storage->context == storage->data.start,
                           .has_deleter = storage->context},
        storage->device_type == torch->fields->cpu_device);
}

void hs_torch_visit_storage(struct hs_torch *torch, hs_node node, hs_addr storage)
{
    const struct hs_torch_fields *fields = torch->fields;
    uint8_t scratch[HS_LARGEST_CLASS];
    const uint8_t *bytes = hs_peek(torch->cursor.memory, storage, fields->storage.shape->size, scratch);
    struct hs_range data = bytes ? hs_storage_data(fields, bytes) : (struct hs_range){0};
    if (data.start == data.end)
        return;
    uint64_t type = hs_get_in(bytes, fields->storage.device_type);
    bool is_on_cpu = (int64_t)type == fields->cpu_device;
    if (type >= HS_MOST_DEVICE_TYPES || (is_on_cpu && !hs_target_is_mapped(torch->target, data))) {
        if (!hs_graph_defer(torch->graph))
            hs_warn(&torch->target->warnings,
                    "The storage at %#llx claims %llu bytes that the process does not have. Tensor bytes "
                    "leave it "
                    "out.",
                    (unsigned long long)storage, (unsigned long long)(data.end - data.start));
        return;
    }
    hs_addr context = hs_get_in(bytes, fields->storage.context);
    struct storage_note note = {data, context, (uint32_t)type,
                                (int16_t)hs_get_in(bytes, fields->storage.device_index)};
    hs_graph_add_note(torch->graph, node, &note, sizeof(note));
    if (!context || context == data.start)
        return;
    torch->current_data = data;
    hs_torch_guess_at(torch, node, context, CONTEXT_DEPTH, hs_edge(HS_EDGE_HIDDEN, 0));
    torch->current_data = (struct hs_range){0};
}

/* Finds the one shared_ptr<void> in an ideep tensor, whose headers torch does not ship. */
static hs_addr find_buffer(struct hs_torch *torch, hs_addr handle, hs_addr *data)
{
    uint64_t size = hs_torch_allocation_size(torch, handle);
    struct hs_range range = {handle, handle + (size ? size : HS_KIB) - sizeof(hs_addr)};
    for (struct hs_scan scan = hs_scan_pointers(torch->cursor.memory, range); hs_scan_next(&scan);) {
        hs_addr control = hs_cursor_word(&torch->cursor, scan.address + sizeof(hs_addr));
        const struct hs_class *class = hs_torch_class_at(torch, control);
        if (class && hs_starts_with(class->name, "std::_Sp_counted_deleter<void*")) {
            *data = scan.word;
            return control;
        }
    }
    return 0;
}

/* An mkldnn tensor has no storage. Its buffer gets a node, since several tensors can share it. */
void hs_torch_visit_opaque_tensor(struct hs_torch *torch, hs_node node, hs_addr tensor)
{
    hs_addr handle = hs_cursor_word(&torch->cursor, tensor + torch->fields->tensor.shape->size);
    hs_addr data = 0;
    hs_addr control = hs_torch_class_at(torch, handle) ? find_buffer(torch, handle, &data) : 0;
    if (!control || hs_graph_defer(torch->graph))
        return;
    hs_node buffer = hs_graph_find(torch->graph, control);
    if (buffer == HS_NO_NODE) {
        if (!torch->walk->buffer_type)
            torch->walk->buffer_type = hs_graph_add_type(
                torch->graph,
                (struct hs_type){.name = "mkldnn buffer", .kind = HS_KIND_NATIVE, .role = HS_ROLE_TENSOR});
        buffer = hs_graph_add_node(torch->graph, control, torch->walk->buffer_type, 0);
        uint64_t size = hs_torch_viewed_bytes(torch, tensor);
        uint32_t device = device_of(torch, (uint32_t)torch->fields->cpu_device, -1);
        if (buffer != HS_NO_NODE && size &&
            hs_target_is_mapped(torch->target, (struct hs_range){data, data + size}))
            add_buffer(
                torch,
                (struct hs_buffer){{data, size, buffer, device}, .is_allocation = true, .has_deleter = true},
                true);
    }
    hs_graph_add_edge(torch->graph, node, buffer, hs_edge(HS_EDGE_HIDDEN, 0) | HS_EDGE_UNCOUNTED);
}
