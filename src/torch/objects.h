/* Reads a C++ object: its reference counts, its allocation, and the data of a tensor or storage. */
#pragma once

#include "torch/classes.h"

static inline bool hs_mapping_is_heap(const struct hs_mapping *mapping)
{
    unsigned others = HS_MAPPING_SHARED | HS_MAPPING_FILE | HS_MAPPING_DEVICE;
    return (mapping->flags & HS_MAPPING_WRITE) && (mapping->flags & HS_MAPPING_READ) &&
           !(mapping->flags & others);
}

struct hs_counts {
    uint32_t strong, weak; /* both 0 unless the object is alive */
    bool has_wrapper;      /* known only where the counts are combined */
};

struct hs_counts hs_counts_in(const struct hs_torch_fields *fields, const uint8_t *bytes);
struct hs_counts hs_torch_intrusive_counts(struct hs_torch *torch, hs_addr object);
uint32_t hs_torch_shared_count(struct hs_torch *torch, hs_addr control);
/* The strong count of a tensor, storage or autograd node, however its class is counted. */
uint32_t hs_torch_references(struct hs_torch *torch, const struct hs_class *class, hs_addr object);
/* The control block of a node that is counted by one, else 0. */
hs_addr hs_torch_node_control(struct hs_torch *torch, const struct hs_class *class, hs_addr object);
/* Where the allocation that holds a shared object starts. `control` may be 0. */
hs_addr hs_shared_allocation(hs_addr object, hs_addr control);
/* Adds the blocks of an object, and of its control block if it has one. */
void hs_torch_add_object_blocks(struct hs_torch *torch, hs_node owner, hs_addr object, uint64_t size,
                                hs_addr control);
/* The usable bytes of a small allocation, or 0 if malloc does not tell. */
uint64_t hs_torch_allocation_size(struct hs_torch *torch, hs_addr allocation);
/* What the elements of a tensor would take, laid end to end. */
uint64_t hs_torch_viewed_bytes(struct hs_torch *torch, hs_addr tensor);
/* The address of a tensor's sizes. */
hs_addr hs_tensor_sizes(const struct hs_torch_fields *fields, hs_addr tensor, const uint8_t *bytes);
/* Empty for a storage with no data: a meta or fake one, or one whose size is symbolic. */
struct hs_range hs_storage_data(const struct hs_torch_fields *fields, const uint8_t *bytes);
