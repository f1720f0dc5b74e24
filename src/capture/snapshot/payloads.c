#include "capture/snapshot/payloads.h"

#include "native/numpy.h"
#include "target/modules.h"
#include "target/scan.h"
#include "torch/torch.h"

/* Going round anything smaller takes longer than copying it. */
#define SMALLEST_PAYLOAD (16 * HS_KIB)

struct hs_error *hs_payload_kinds_init(struct hs_payload_kinds *kinds, struct hs_target *target,
                                       const struct hs_progress *progress)
{
    *kinds = (struct hs_payload_kinds){.allocators = hs_allocators_of(target)};
    HS_TRY(hs_python_open(target, progress, &kinds->python));
    HS_TRY(hs_torch_open(target, kinds->python, progress, &kinds->torch));
    const struct hs_shape *object = hs_layout_shape(hs_python_layout(kinds->python), "PyObject");
    struct hs_field type;
    if (!object || !hs_shape_field(object, "ob_type", &type))
        return hs_error_new(HS_ERROR_UNSUPPORTED, "the layout lacks PyObject.ob_type");
    kinds->type_offset = type.offset;
    return hs_numpy_open(target, kinds->python, NULL, &kinds->numpy);
}

void hs_payload_kinds_deinit(struct hs_payload_kinds *kinds)
{
    hs_numpy_destroy(kinds->numpy);
    hs_torch_destroy(kinds->torch);
    hs_python_destroy(kinds->python);
    *kinds = (struct hs_payload_kinds){0};
}

size_t hs_owners_overlap(const struct hs_payload_kinds *kinds)
{
    size_t storage_size = kinds->torch ? hs_torch_storage_size(kinds->torch) : 0;
    size_t array_size = kinds->numpy ? kinds->type_offset + sizeof(hs_addr) : 0;
    return hs_align_up(HS_MAX(storage_size, array_size), HS_MALLOC_ALIGNMENT);
}

void hs_owners_scan(struct hs_owners *owners, const struct hs_payload_kinds *kinds, hs_addr address,
                    const uint8_t *bytes, size_t size)
{
    if (kinds->torch)
        hs_torch_scan_payloads(kinds->torch, address, bytes, size, SMALLEST_PAYLOAD, &owners->storages);
    if (!kinds->numpy)
        return;
    hs_addr type = hs_numpy_array_type(kinds->numpy);
    struct hs_scan scan = hs_scan_copy(address, bytes, size, (struct hs_range){type, type + 1});
    scan.rest.start += kinds->type_offset;
    scan.phase = kinds->type_offset;
    while (hs_scan_next(&scan))
        hs_vec_push(&owners->unsized_arrays, scan.address - kinds->type_offset);
}

static void size_array(const struct hs_payload_kinds *kinds, struct hs_memory *memory, hs_addr array,
                       hs_found_payloads *found)
{
    struct hs_range data;
    if (kinds->numpy && hs_numpy_plain_data(kinds->numpy, memory, array, &data) &&
        hs_range_size(data) >= SMALLEST_PAYLOAD &&
        !hs_allocation_has_free_mark(kinds->allocators, memory, array))
        hs_vec_push(found, (struct hs_found_payload){array, data});
}

static int compare_found(const void *left, const void *right)
{
    const struct hs_found_payload *a = left;
    const struct hs_found_payload *b = right;
    return a->storage != b->storage ? HS_ORDER(a->storage, b->storage)
                                    : HS_ORDER(a->data.start, b->data.start);
}

static void merge_found(hs_found_payloads *all, const hs_found_payloads *more)
{
    if (!more->count)
        return;
    hs_vec_each (found, more)
        hs_vec_push(all, *found);
    hs_vec_sort(all, compare_found);
    size_t kept = 0;
    hs_vec_each (found, all)
        if (!kept || compare_found(found, &all->items[kept - 1]))
            all->items[kept++] = *found;
    all->count = kept;
}

void hs_owners_merge(struct hs_owners *owners, struct hs_owners *more, const struct hs_payload_kinds *kinds,
                     struct hs_memory *memory)
{
    hs_vec_each (array, &more->unsized_arrays)
        size_array(kinds, memory, *array, &more->arrays);
    merge_found(&owners->storages, &more->storages);
    merge_found(&owners->arrays, &more->arrays);
    hs_owners_deinit(more);
}

void hs_owners_deinit(struct hs_owners *owners)
{
    hs_vec_deinit(&owners->storages);
    hs_vec_deinit(&owners->arrays);
    hs_vec_deinit(&owners->unsized_arrays);
}

static void add_pages(hs_ranges *pages, struct hs_range range, uint64_t page_size)
{
    if (range.start < range.end && range.end <= HS_ADDRESS_LIMIT)
        hs_vec_push(pages, hs_range_whole_pages(range, page_size));
}

void hs_payloads_seen(const struct hs_owners *owners, uint64_t page_size, hs_ranges *pages)
{
    hs_vec_each (found, &owners->storages)
        add_pages(pages, found->data, page_size);
    hs_vec_each (found, &owners->arrays)
        add_pages(pages, found->data, page_size);
    hs_ranges_order(pages);
}

/*
 * Copying a payload only takes time, but leaving out what is not one loses objects. An owner that was paused
 * in a resize has its new block and its old size, which would reach over other objects.
 */
static void add_confirmed(const hs_found_payloads *payloads, const struct hs_payload_kinds *kinds,
                          struct hs_target *target, hs_ranges *pages)
{
    hs_vec_each (found, payloads)
        if (hs_target_is_mapped(target, found->data) && !hs_module_at(target, found->data.start) &&
            !hs_allocation_is_overrun(kinds->allocators, &target->memory, found->data))
            add_pages(pages, found->data, target->page_size);
}

void hs_payloads_confirmed(const struct hs_owners *owners, const struct hs_payload_kinds *kinds,
                           struct hs_target *target, hs_ranges *pages)
{
    HS_CLEANUP(hs_owners_deinit) struct hs_owners now = {0};
    size_t size = kinds->torch ? hs_torch_storage_size(kinds->torch) : 0;
    HS_AUTO_FREE uint8_t *bytes = hs_alloc(size, 1);
    hs_vec_each (found, &owners->storages)
        if (bytes && hs_read(&target->memory, found->storage, bytes, size))
            hs_torch_scan_payloads(kinds->torch, found->storage, bytes, size, SMALLEST_PAYLOAD,
                                   &now.storages);
    hs_vec_each (found, &owners->arrays)
        size_array(kinds, &target->memory, found->storage, &now.arrays);
    add_confirmed(&now.storages, kinds, target, pages);
    add_confirmed(&now.arrays, kinds, target, pages);
    hs_ranges_order(pages);
}

void hs_payloads_free_blocks(const struct hs_payload_kinds *kinds, const struct hs_heap_view *view,
                             uint64_t page_size, hs_ranges *pages, hs_ranges *live)
{
    HS_AUTO_VEC hs_ranges insides = {0};
    hs_allocators_free_ranges(kinds->allocators, view, SMALLEST_PAYLOAD, &insides, live);
    hs_vec_each (inside, &insides)
        add_pages(pages, *inside, page_size);
    hs_ranges_order(pages);
}
