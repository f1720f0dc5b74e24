#include "analysis/paths.h"

#include <string.h>

void hs_path_totals_init(struct hs_path_totals *totals, const struct hs_report *report)
{
    *totals = (struct hs_path_totals){.report = report};
    hs_vec_each (holder, &report->holders) {
        uint64_t *position = hs_string_map_insert(&totals->positions, holder->path);
        if (position && !*position && hs_vec_push(&totals->totals, (struct hs_path_total){.first = holder}))
            *position = totals->totals.count;
        if (!position || !*position)
            continue;
        struct hs_path_total *total = &totals->totals.items[*position - 1];
        total->tensor_bytes += hs_weight_tensor_bytes(report, &holder->weight);
        total->graph_nodes += holder->weight.graph_nodes;
        total->host_bytes += holder->weight.host_bytes;
        total->tensors += holder->tensors;
        if (holder->weight.tensor_bytes && !total->device_bytes)
            total->device_bytes = hs_arena_alloc(&totals->arena, report->devices.count, sizeof(int64_t));
        for (size_t device = 0;
             holder->weight.tensor_bytes && total->device_bytes && device < report->devices.count; device++)
            total->device_bytes[device] += holder->weight.tensor_bytes[device];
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
    for (size_t index = 0; total && total->device_bytes && index < totals->report->devices.count; index++)
        if (strcmp(totals->report->devices.items[index], device) == 0)
            return total->device_bytes[index];
    return 0;
}
