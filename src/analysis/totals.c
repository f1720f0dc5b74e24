#include "analysis/totals.h"

#include <string.h>

struct hs_path_total *hs_path_totals_add(struct hs_path_totals *totals, const struct hs_holder *row,
                                         const struct hs_usage *usage, int64_t tensors, int sign)
{
    uint64_t *position = hs_string_map_insert(&totals->positions, row->path);
    if (position && !*position) {
        int64_t *bytes = hs_arena_alloc(&totals->arena, totals->report->devices.count + 1, sizeof(*bytes));
        if (bytes && hs_vec_push(&totals->totals, (struct hs_path_total){row, bytes, .length = HS_UNKNOWN}))
            *position = totals->totals.count;
    }
    if (!position || !*position)
        return NULL;
    struct hs_path_total *total = &totals->totals.items[*position - 1];
    total->tensor_bytes += sign * hs_usage_tensor_bytes(totals->report, usage);
    total->graph_nodes += sign * usage->graph_nodes;
    total->host_bytes += sign * usage->host_bytes;
    total->native_bytes += sign * usage->native_bytes;
    total->tensors += sign * tensors;
    for (size_t device = 0; usage->tensor_bytes && device < totals->report->devices.count; device++)
        total->device_bytes[device] += sign * usage->tensor_bytes[device];
    return total;
}

void hs_path_totals_init(struct hs_path_totals *totals, const struct hs_report *report)
{
    *totals = (struct hs_path_totals){.report = report};
    hs_vec_each (row, &report->holders) {
        struct hs_path_total *total = hs_path_totals_add(totals, row, &row->usage, row->tensors, 1);
        if (!total)
            continue;
        /* Unshared rows with one path are different objects, such as a thread-local list in each thread. */
        bool is_another = row != total->first && !row->also_held_by.count &&
                          !total->first->also_held_by.count && row->length != HS_UNKNOWN &&
                          total->length != HS_UNKNOWN;
        if (row == total->first || is_another)
            total->length = row->length + (is_another ? total->length : 0);
        total->untouched.tensor_bytes += row->untouched.tensor_bytes;
        total->untouched.host_bytes += row->untouched.host_bytes;
    }
}

void hs_path_totals_deinit(struct hs_path_totals *totals)
{
    hs_vec_deinit(&totals->totals);
    hs_string_map_deinit(&totals->positions);
    hs_arena_deinit(&totals->arena);
}

const struct hs_path_total *hs_path_total(const struct hs_path_totals *totals, const char *path)
{
    const uint64_t *position = hs_string_map_find(&totals->positions, path);
    return position && *position ? &totals->totals.items[*position - 1] : NULL;
}

int64_t hs_path_device_bytes(const struct hs_path_totals *totals, const struct hs_path_total *total,
                             const char *device)
{
    for (size_t index = 0; total && index < totals->report->devices.count; index++)
        if (strcmp(totals->report->devices.items[index], device) == 0)
            return total->device_bytes[index];
    return 0;
}
