/*
 * What grows with every call of a step, for a leak test. The looks are taken between calls, the same number
 * of calls apart, so nothing swings and any rise counts, however small.
 *
 * Rows are too coarse for that: a list of ten floats has none. So each object is followed by its address,
 * with its length and all that it dominates. The deepest objects that rose at every look are the result.
 */
#pragma once

#include "analysis/holders/holders.h"

struct hs_per_call_options {
    int64_t calls; /* between two looks; 0 if the looks are not of a leak test */
    /* Objects to leave out, with all that is reached only through them. */
    HS_VEC(hs_addr) ignored;
};

/* What something keeps, or how much more that became. */
struct hs_kept {
    int64_t bytes; /* tensors' data included */
    int64_t tensor_bytes, tensors, graph_nodes, items;
};

struct hs_riser {
    struct hs_holder holder; /* its path, type, length, capacity and line of source; no figures */
    struct hs_kept gain;     /* from the first look to the last */
};

struct hs_per_call {
    int64_t calls; /* from the first look to the last */
    HS_LIST(struct hs_riser) risers;
};

/* An object, a reference or a row that has risen at every look so far. */
struct hs_candidate {
    hs_addr address;
    const char *path; /* of a row */
    uint64_t type;    /* a hash of its name */
    uint32_t index;   /* its node or its row, at the latest look */
    bool gains_items;
    int64_t least_gain, most_gain; /* in bytes, from one look to the next */
    struct hs_kept first, last;
    /* If set, it is whatever the object refers to by `label`, since `self.text += line` makes a new object.
     */
    bool is_reference;
    hs_edge_label label;
    uint32_t first_reference, reference_count; /* in tracker->references */
};

/* Follows the objects from look to look. A zeroed one has seen no look. */
struct hs_tracker {
    size_t looks;
    HS_VEC(struct hs_candidate) objects, rows;
    HS_VEC(struct hs_first_reference) references;
    struct hs_arena arena;
};

/* Takes the next look, whose holders are in `report`. */
struct hs_error *hs_tracker_add(struct hs_tracker *tracker, const struct hs_per_call_options *options,
                                const struct hs_heap *heap, const struct hs_report *report);
/* Sets report->per_call, for the look that was added last. */
struct hs_error *hs_tracker_publish(const struct hs_tracker *tracker,
                                    const struct hs_per_call_options *options, const struct hs_heap *heap,
                                    const struct hs_holders *holders, struct hs_report *report);
void hs_tracker_deinit(struct hs_tracker *tracker);
