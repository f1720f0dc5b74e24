/* What hs_python_link gathers, in place of making edges, while a record is visited. See records.h. */
#pragma once

#include "python/types.h"

enum {
    HS_PY_MOST_RECORD_ITEMS = 1 << 10,
    HS_PY_MOST_RECORD_CONTAINERS = 32,
    HS_PY_RECENT_LEAVES = 64,
    HS_PY_RECORD_TYPES = 3,
};

/* The folding of one part of a container. */
struct hs_py_folding {
    hs_node owner;
    unsigned failures; /* in a row */
    struct hs_folded tallies[HS_PY_RECORD_TYPES];
    struct hs_py_shared_leaf {
        hs_node node;
        uint32_t references;
    } leaves[HS_PY_RECENT_LEAVES]; /* whose edges have not been added yet */

    /* Of the item in hand. */
    bool has_failed;
    uint64_t items_left;
    size_t container_count, leaf_count;
    struct hs_py_object containers[HS_PY_MOST_RECORD_CONTAINERS];
    hs_node own_leaves[2 * HS_PY_MOST_RECORD_ITEMS];
};

static inline bool hs_py_may_be_record(const struct hs_py_type *info, uint32_t references)
{
    return references == 1 && info->record_type;
}

static inline void hs_py_folding_add_leaf(struct hs_py_folding *folding, hs_node leaf)
{
    if (leaf == HS_NO_NODE || folding->leaf_count == HS_COUNT(folding->own_leaves))
        folding->has_failed = true;
    else
        folding->own_leaves[folding->leaf_count++] = leaf;
}

static inline void hs_py_folding_add_container(struct hs_py_folding *folding, hs_addr object,
                                               const struct hs_py_type *info)
{
    if (folding->container_count == HS_COUNT(folding->containers))
        folding->has_failed = true;
    else
        folding->containers[folding->container_count++] = (struct hs_py_object){folding->owner, object, info};
}
