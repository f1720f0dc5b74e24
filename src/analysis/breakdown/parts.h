/* A breakdown while it is being made, and the steps that fill in its parts, in their order. */
#pragma once

#include "allocator/blocks.h"
#include "analysis/breakdown/unclaimed.h"
#include "analysis/heap.h"
#include "target/proc/maps.h"

enum hs_part_kind {
    HS_PART_TENSORS,
    HS_PART_GRAPH,
    HS_PART_PYTHON_OBJECTS,
    HS_PART_ARRAYS,
    HS_PART_PYMALLOC_FREE,
    HS_PART_MALLOC_FREE,
    HS_PART_MALLOC_OTHER,
    HS_PART_SHARED,
    HS_PART_FILES,
    HS_PART_LIBRARY_DATA,
    HS_PART_GENERATED_CODE,
    HS_PART_STACKS,
    HS_PART_UNATTRIBUTED,
    HS_PART_COUNT,
};

struct hs_part_total {
    int64_t bytes;
    bool is_unknown;
    HS_VEC(struct hs_subtotal) groups;
    struct hs_string_map group_by_name;
};

struct hs_breakdown {
    struct hs_heap *heap;
    struct hs_target *target;
    struct hs_report *report;
    bool knows_residency; /* if not, every allocated byte counts */
    hs_ranges mapped;
    struct hs_unclaimed unclaimed;
    struct hs_part_total parts[HS_PART_COUNT];

    const struct hs_block_list *blocks; /* the heap's */
    /* For each block: the node that lives in it, or HS_TOP_NODE for none; and that node's part. */
    hs_node *block_owners;
    uint8_t *block_parts;
    int64_t most_kernels_of_one_operation; /* in oneDNN's cache, which keeps one for each shape */
};

/* Moves what is unclaimed of `range` to a part, and gives how many bytes that was. */
static inline int64_t hs_breakdown_take(struct hs_breakdown *breakdown, enum hs_part_kind part,
                                        struct hs_range range)
{
    int64_t bytes = (int64_t)hs_unclaimed_take(&breakdown->unclaimed, range);
    breakdown->parts[part].bytes += bytes;
    return bytes;
}

/* Notes what some of a part's bytes are. The group's name is inert, and is copied. */
void hs_breakdown_describe(struct hs_breakdown *breakdown, enum hs_part_kind part, struct hs_subtotal group);

static inline bool hs_is_host_device(const char *name)
{
    return strcmp(name, "cpu") == 0;
}

/* Tensor payloads, pymalloc's pools, and the graph's blocks. */
void hs_breakdown_add_objects(struct hs_breakdown *breakdown);
/* What is left of the allocators' blocks. */
void hs_breakdown_add_blocks(struct hs_breakdown *breakdown);
/* What is left of each mapping. */
void hs_breakdown_add_mappings(struct hs_breakdown *breakdown);

/* These fill in their parts of the report's evidence. */
void hs_measure_holes(const struct hs_breakdown *breakdown);
void hs_measure_worker_copies(const struct hs_heap *heap, struct hs_report *report);
