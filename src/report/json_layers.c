#include "report/json_layers.h"

#include "analysis/layers/model_memory.h"
#include "analysis/layers/peak.h"
#include "report/json_builders.h"

enum {
    /* The page opens its tree by hand, so it takes this many layers for each holder. */
    LAYERS_PER_PAGE_ROW = 3
};
#define MILLISECONDS 1e3

static const char *const role_keys[HS_TENSOR_ROLES] = {
    [HS_TENSOR_PARAMETERS] = "parameters",   [HS_TENSOR_BUFFERS] = "buffers",
    [HS_TENSOR_GRADIENTS] = "gradients",     [HS_TENSOR_OPTIMIZER] = "optimizer",
    [HS_TENSOR_ACTIVATIONS] = "activations", [HS_TENSOR_OTHER] = "other",
};

struct ranked {
    size_t row;
    int64_t bytes;
};
typedef HS_VEC(struct ranked) ranking;

static const char *shown_device(const struct hs_view *view, size_t device)
{
    const char *name = view->report->devices.items[device];
    return hs_view_shows_device(view, name) ? name : NULL;
}

static json_t *with_roles(const struct hs_view *view, json_t *object, const struct hs_role_bytes *bytes)
{
    for (int role = 0; role < HS_TENSOR_OTHER; role++) {
        json_t *by_device = json_object();
        for (size_t device = 0; device < view->report->devices.count; device++)
            if (bytes[device].of[role] && shown_device(view, device))
                by_device =
                    with_keyed(by_device, shown_device(view, device), integer(bytes[device].of[role]));
        object = with(object, role_keys[role], by_device);
    }
    return object;
}

static int by_row(const void *left, const void *right)
{
    return HS_ORDER(((const struct ranked *)left)->row, ((const struct ranked *)right)->row);
}

static int by_bytes(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;
    return a->bytes != b->bytes ? HS_ORDER(b->bytes, a->bytes) : by_row(left, right);
}

/* The `most` largest rows, or all if that is 0, in the list's order. By totals, each one's parent is there
 * too. */
static void choose(const struct hs_view *view, const hs_layer_list *layers, bool by_totals, size_t most,
                   ranking *chosen)
{
    hs_vec_each (layer, layers) {
        struct ranked item = {.row = (size_t)(layer - layers->items)};
        for (size_t device = 0; device < view->report->devices.count; device++)
            if (shown_device(view, device))
                item.bytes += hs_role_bytes_sum(&(by_totals ? layer->total : layer->own)[device]);
        if (item.bytes)
            hs_vec_push(chosen, item);
    }
    hs_vec_sort(chosen, by_bytes);
    chosen->count = most ? HS_MIN(chosen->count, most) : chosen->count;
    hs_vec_sort(chosen, by_row);
}

static json_t *layer_json(const struct hs_view *view, const struct hs_layer *layer,
                          const struct hs_role_bytes *bytes)
{
    json_t *object = json_pack("{so so}", "path", words(layer->path), "type", words(layer->type));
    return with(with_roles(view, object, bytes), "note", string(layer->note));
}

static json_t *folded_json(const struct hs_view *view, const struct hs_layer *layer)
{
    return with(layer_json(view, layer, layer->total), "count", integer(layer->count));
}

static json_t *branch_json(const struct hs_view *view, const hs_layer_list *layers, size_t row)
{
    const struct hs_layer *layer = &layers->items[row];
    json_t *object = with(folded_json(view, layer), "step", words(layer->step));
    object = with(object, "row", integer((int64_t)row));
    return with(object, "parent", layer->parent == HS_NO_LAYER ? json_null() : integer(layer->parent));
}

static json_t *tree_json(const struct hs_view *view, const hs_layer_list *layers)
{
    HS_AUTO_VEC ranking chosen = {0};
    choose(view, layers, true, view->options->top * LAYERS_PER_PAGE_ROW, &chosen);
    return ARRAY_OF(item, &chosen, branch_json(view, layers, item->row));
}

static json_t *devices_json(const struct hs_view *view, const struct hs_model_memory *memory)
{
    json_t *devices = json_object();
    for (size_t device = 0; device < view->report->devices.count; device++) {
        if (!shown_device(view, device) || !hs_role_bytes_sum(&memory->devices[device]))
            continue;
        json_t *roles = json_object();
        for (int role = 0; role < HS_TENSOR_ROLES; role++)
            roles = with(roles, role_keys[role], integer(memory->devices[device].of[role]));
        devices = with_keyed(devices, shown_device(view, device), roles);
    }
    return devices;
}

static json_t *activations_json(const struct hs_view *view, const struct hs_model_memory *memory)
{
    json_t *groups = json_array();
    hs_vec_each (group, &memory->activations)
        if (shown_device(view, group->device))
            groups = appended(groups, json_pack("{so so so so so so}", "what", words(group->what), "tensor",
                                                words(group->tensor), "path", words(group->path), "device",
                                                words(shown_device(view, group->device)), "count",
                                                integer(group->count), "bytes", integer(group->bytes)));
    return groups;
}

static json_t *savings_json(const struct hs_view *view, const struct hs_model_memory *memory)
{
    json_t *savings = json_array();
    hs_vec_each (saving, &memory->savings)
        if (shown_device(view, saving->device))
            savings = appended(savings, json_pack("{so so so so so}", "kind", words(saving->kind), "path",
                                                  words(saving->path), "advice", words(saving->advice),
                                                  "device", words(shown_device(view, saving->device)),
                                                  "bytes", integer(saving->bytes)));
    return savings;
}

static json_t *graph_json(const struct hs_live_graph *graph)
{
    return json_pack("{so so so}", "path", words(graph->path), "nodes", integer(graph->nodes), "bytes",
                     integer(graph->bytes));
}

static json_t *model_memory_json(const struct hs_view *view, const struct hs_model_memory *memory)
{
    json_t *object = with(json_object(), "devices", devices_json(view, memory));
    object = with(object, "outline",
                  ARRAY_OF(row, &memory->outline, folded_json(view, &memory->folded.items[*row])));
    object = with(object, "largest_activations", activations_json(view, memory));
    object = with(object, "graphs", ARRAY_OF(graph, &memory->graphs, graph_json(graph)));
    object = with(object, "graph_count", integer(memory->graph_count));
    return with(object, "savings", savings_json(view, memory));
}

static json_t *peak_json(const struct hs_peak *peak)
{
    static const char *const gauges[] = {[HS_GAUGE_MALLOC] = "malloc", [HS_GAUGE_CUDA] = "cuda"};
    const struct hs_peak_note *note = &peak->note;
    bool is_found = note->outcome == HS_PEAK_FOUND;
    json_t *object = json_pack("{sb so so so so}", "found", is_found, "message", words(peak->message),
                               "phase", string(peak->phase), "location", string(peak->location), "function",
                               string(peak->function));
    object = with(object, "tensor_bytes", integer(is_found ? note->bytes : HS_UNKNOWN));
    object = with(object, "shortfall_bytes", integer(note->shortfall_bytes));
    object = with(object, "gauge", string(gauges[note->gauge]));
    object = with(object, "steps", integer(note->steps));
    object = with(object, "looks", integer(note->looks));
    return with(object, "watched_seconds", real((double)note->watched_milliseconds / MILLISECONDS));
}

json_t *hs_json_with_layers(const struct hs_view *view, json_t *object, bool for_page)
{
    const struct hs_model_memory *memory = view->report->model_memory;
    if (view->report->peak)
        object = with(object, "peak", peak_json(view->report->peak));
    if (!memory)
        return with(object, "layers", json_array());
    object = with(object, "model_memory", model_memory_json(view, memory));
    if (for_page)
        return with(object, "layer_tree",
                    json_pack("{so so}", "folded", tree_json(view, &memory->folded), "layers",
                              tree_json(view, &memory->layers)));
    HS_AUTO_VEC ranking chosen = {0};
    choose(view, &memory->layers, false, view->options->top, &chosen);
    const struct hs_layer *layers = memory->layers.items;
    return with(object, "layers",
                ARRAY_OF(item, &chosen, layer_json(view, &layers[item->row], layers[item->row].own)));
}
