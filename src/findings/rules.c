#include "findings/rules.h"

void hs_accuse(struct hs_judge *judge, const struct hs_holder *holder, int64_t bytes, const char *fix,
               const char *format, ...)
{
    struct hs_arena *arena = &judge->report->arena;
    HS_AUTO_TEXT struct hs_text message = {0};
    HS_TEXT_PRINTF_REST(&message, format);
    if (judge->accusations++ >= judge->most_findings)
        hs_excuse(judge, holder, "%s It is left out because %zu findings of its kind come before it.",
                  hs_text_string(&message), judge->most_findings);
    else
        hs_vec_push(&judge->findings,
                    (struct hs_finding){.kind = judge->kind,
                                        .path = holder ? holder->path : "",
                                        .message = hs_arena_string(arena, hs_text_string(&message)),
                                        .fix = hs_arena_string(arena, fix),
                                        .location = holder ? holder->location : NULL,
                                        .function = holder ? holder->function : NULL,
                                        .bytes = bytes,
                                        .grows = judge->grows,
                                        .is_symptom = judge->is_symptom});
}

void hs_excuse(struct hs_judge *judge, const struct hs_holder *holder, const char *format, ...)
{
    HS_AUTO_TEXT struct hs_text reason = {0};
    HS_TEXT_PRINTF_REST(&reason, format);
    hs_vec_push(&judge->excuses,
                (struct hs_excuse){judge->kind, holder ? holder->path : "",
                                   hs_arena_string(&judge->report->arena, hs_text_string(&reason))});
}

void hs_extend_finding(struct hs_judge *judge, struct hs_finding *finding, const char *format, ...)
{
    HS_AUTO_TEXT struct hs_text more = {0};
    HS_TEXT_PRINTF_REST(&more, format);
    finding->message =
        hs_arena_printf(&judge->report->arena, "%s %s", finding->message, hs_text_string(&more));
}

struct hs_finding *hs_finding_of_kind(const struct hs_judge *judge, const char *kind)
{
    hs_vec_each (finding, &judge->findings)
        if (strcmp(finding->kind, kind) == 0)
            return finding;
    return NULL;
}

struct hs_finding *hs_cause_at(const struct hs_judge *judge, const char *path)
{
    hs_vec_each (finding, &judge->findings)
        if (strcmp(finding->path, path) == 0 && !finding->is_symptom &&
            strcmp(finding->kind, "worker-copies") != 0)
            return finding;
    return NULL;
}

const struct hs_holder *hs_holder_at(const struct hs_report *report, const char *path)
{
    hs_vec_each (holder, &report->holders)
        if (strcmp(holder->path, path) == 0)
            return holder;
    return NULL;
}

const struct hs_variable *hs_variable_at(const struct hs_judge *judge, const char *path)
{
    hs_vec_each (variable, &judge->evidence->variables)
        if (strcmp(variable->holder->path, path) == 0)
            return variable;
    return NULL;
}

int64_t hs_holder_bytes(const struct hs_report *report, const struct hs_holder *holder)
{
    return hs_usage_tensor_bytes(report, &holder->usage) + holder->usage.host_bytes;
}

int64_t hs_holder_bytes_on(const struct hs_report *report, const struct hs_holder *holder, const char *device)
{
    int64_t bytes = strcmp(device, "cpu") == 0 ? holder->usage.host_bytes : 0;
    for (size_t index = 0; holder->usage.tensor_bytes && index < report->devices.count; index++)
        bytes += strcmp(report->devices.items[index], device) == 0 ? holder->usage.tensor_bytes[index] : 0;
    return bytes;
}

bool hs_is_nameless_native(const struct hs_judge *judge, const struct hs_holder *row)
{
    const struct hs_variable *variable = hs_variable_at(judge, row->path);
    return variable && variable->native.keeper != HS_KEPT_BY_OBJECTS;
}

bool hs_part_has_no_holder(const struct hs_resident_part *part)
{
    static const char *const others[] = {"tensors", "graph", "python_objects", "arrays", "files"};
    for (size_t index = 0; index < HS_COUNT(others); index++)
        if (hs_starts_with(part->key, others[index]))
            return false;
    return true;
}
