/* A target's heap, walked and measured: what every part of the analysis reads. */
#pragma once

#include "analysis/report.h"
#include "native/numpy.h"
#include "torch/torch.h"

struct hs_heap {
    struct hs_target *target; /* borrowed */
    struct hs_python *python;
    struct hs_torch *torch; /* or NULL */
    struct hs_numpy *numpy; /* or NULL */
    struct hs_graph graph;

    uint32_t *holder_of; /* for each node, its row in the report's holders; set by hs_holders_find */
};

struct hs_error *hs_heap_create(struct hs_target *target, const struct hs_progress *progress,
                                struct hs_heap **heap);
void hs_heap_destroy(struct hs_heap *heap);
