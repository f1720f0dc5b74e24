/*
 * Folds records into the long container that has them. A data set in memory is millions of small dicts, lists
 * and tuples, and as nodes they would be most of the graph.
 *
 * A record is an exact dict, list or tuple with one reference, that leads to nothing but records and small
 * leaves. No path names it and nothing else can keep it, so its bytes can be the container's, and its edges
 * to shared leaves can start there. Every figure stays the same. What is lost is the way to one record, so
 * folding is for reports, and not for questions.
 *
 * A stale or borrowed pointer may lead to a record too. Such edges wait until the folding is over.
 */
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

void hs_py_folding_begin(struct hs_py_folding *folding, const struct hs_python *python,
                         const struct hs_part *part);
/* Folds `item` into the owner. False, with nothing added, if it is no record. */
bool hs_py_fold(struct hs_py_folding *folding, struct hs_python *python, hs_addr item);
void hs_py_folding_end(struct hs_py_folding *folding, struct hs_python *python);

/* What hs_python_link calls while `python->folding` is set. */
void hs_py_folding_add_leaf(struct hs_py_folding *folding, hs_node leaf);
void hs_py_folding_add_container(struct hs_py_folding *folding, hs_addr object,
                                 const struct hs_py_type *info);
