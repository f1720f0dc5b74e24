/* A report's holders summed by path, which is how they are matched between looks and between ranks. */
#pragma once

#include "analysis/report.h"
#include "base/map.h"
#include "base/vec.h"

struct hs_path_total {
    const struct hs_holder *first; /* the largest row with the path */
    int64_t *device_bytes;         /* for each of the report's devices */
    int64_t tensor_bytes, graph_nodes, host_bytes, native_bytes, tensors;
    struct hs_untouched untouched;
    int64_t length; /* or HS_UNKNOWN */
};

/* It borrows the report. */
struct hs_path_totals {
    const struct hs_report *report;
    HS_VEC(struct hs_path_total) totals;
    struct hs_string_map positions;
    struct hs_arena arena;
};

void hs_path_totals_init(struct hs_path_totals *totals, const struct hs_report *report);
void hs_path_totals_deinit(struct hs_path_totals *totals);
/* Adds `sign` times the figures to the total of the row's path, and returns that total, or NULL. It may move
 * the other totals. */
struct hs_path_total *hs_path_totals_add(struct hs_path_totals *totals, const struct hs_holder *row,
                                         const struct hs_usage *usage, int64_t tensors, int sign);
/* NULL if no row has the path. */
const struct hs_path_total *hs_path_total(const struct hs_path_totals *totals, const char *path);
/* 0 if `total` is NULL, or has nothing on that device. */
int64_t hs_path_device_bytes(const struct hs_path_totals *totals, const struct hs_path_total *total,
                             const char *device);

static inline int64_t hs_path_bytes(const struct hs_path_total *total)
{
    return total->tensor_bytes + total->host_bytes;
}
