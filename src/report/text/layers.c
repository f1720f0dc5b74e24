/* Tensor memory by role and by layer, the largest activations, and what would lower them. */
#include <inttypes.h>
#include <string.h>

#include "analysis/layers/model_memory.h"
#include "analysis/layers/peak.h"
#include "report/text/sections.h"

enum {
    ACTIVATIONS_SHOWN = 4,
    GRAPHS_NAMED = 3,
    /* A role gets a column once it is one part in this many of the table. */
    PARTS_FOR_COLUMN = 200,
};

static const char *const role_words[HS_TENSOR_ROLES] = {
    [HS_TENSOR_PARAMETERS] = "weights",      [HS_TENSOR_BUFFERS] = "buffers",
    [HS_TENSOR_GRADIENTS] = "gradients",     [HS_TENSOR_OPTIMIZER] = "optimizer state",
    [HS_TENSOR_ACTIVATIONS] = "activations", [HS_TENSOR_OTHER] = "other tensors",
};

static bool shows_device(const struct hs_sheet *sheet, size_t device)
{
    return hs_view_shows_device(&sheet->view, sheet->view.report->devices.items[device]);
}

/* Over the devices that the options choose. */
static struct hs_role_bytes shown_bytes(const struct hs_sheet *sheet, const struct hs_role_bytes *bytes)
{
    struct hs_role_bytes sum = {0};
    for (size_t device = 0; device < sheet->view.report->devices.count; device++)
        for (int role = 0; role < HS_TENSOR_ROLES && shows_device(sheet, device); role++)
            sum.of[role] += bytes[device].of[role];
    return sum;
}

static void print_devices(struct hs_sheet *sheet, const struct hs_model_memory *memory)
{
    for (size_t device = 0; device < sheet->view.report->devices.count; device++) {
        const struct hs_role_bytes *bytes = &memory->devices[device];
        HS_AUTO_TEXT struct hs_text roles = {0};
        for (int role = 0; role < HS_TENSOR_ROLES; role++)
            if (bytes->of[role] > hs_role_bytes_sum(bytes) / PARTS_FOR_COLUMN)
                hs_phrase(&roles, "%s %s", role_words[role], hs_bytes_label(bytes->of[role]).text);
        if (roles.count && shows_device(sheet, device))
            hs_sheet_paragraph(sheet, HS_INDENT, HS_PLAIN, "%s has %s: %s.",
                               sheet->view.report->devices.items[device],
                               hs_bytes_label(hs_role_bytes_sum(bytes)).text, roles.items);
    }
}

/* The row's path below that of the nearest row above it in the table, indented under that row. */
static void put_name(struct hs_sheet *sheet, const struct hs_model_memory *memory, uint32_t row)
{
    const struct hs_layer *layers = memory->folded.items;
    HS_AUTO_VEC hs_strings steps = {0};
    int depth = 0;
    for (uint32_t above = row; above != HS_NO_LAYER; above = layers[above].parent) {
        hs_vec_each (listed, &memory->outline)
            depth += *listed == above && above != row;
        bool is_named = steps.count && strcmp(*hs_vec_last(&steps), layers[row].path) == 0;
        if (!depth && !is_named)
            hs_vec_push(&steps, layers[above].step);
    }
    HS_AUTO_TEXT struct hs_text name = {0};
    while (steps.count)
        hs_text_append(&name, hs_vec_pop(&steps));
    hs_sheet_cell(sheet, HS_NAME, "%*s%s", depth * HS_INDENT, "", hs_text_string(&name));
}

static void print_outline(struct hs_sheet *sheet, const struct hs_model_memory *memory)
{
    struct hs_role_bytes whole = shown_bytes(sheet, memory->devices);
    int64_t least = (hs_role_bytes_sum(&whole) - whole.of[HS_TENSOR_OTHER]) / PARTS_FOR_COLUMN;
    hs_sheet_gap(sheet);
    for (int role = 0; role < HS_TENSOR_OTHER; role++)
        if (whole.of[role] > least)
            hs_sheet_text(sheet, HS_DIM | HS_RIGHT,
                          role == HS_TENSOR_OPTIMIZER ? "optimizer" : role_words[role]);
    hs_sheet_end_row(sheet);
    hs_vec_each (row, &memory->outline) {
        const struct hs_layer *layer = &memory->folded.items[*row];
        struct hs_role_bytes bytes = shown_bytes(sheet, layer->total);
        if (!hs_role_bytes_sum(&bytes))
            continue;
        for (int role = 0; role < HS_TENSOR_OTHER; role++)
            if (whole.of[role] > least)
                hs_sheet_text(sheet, HS_RIGHT, bytes.of[role] ? hs_bytes_label(bytes.of[role]).text : "-");
        put_name(sheet, memory, *row);
        if (layer->count > 1)
            hs_sheet_cell(sheet, HS_DIM, "%" PRIu32 " x %s", layer->count, layer->type);
        else
            hs_sheet_text(sheet, HS_DIM, layer->type);
        hs_sheet_end_row(sheet);
    }
    hs_sheet_flush(sheet, HS_INDENT);
}

static void print_remarks(struct hs_sheet *sheet, const struct hs_model_memory *memory)
{
    const char *outlier = NULL;
    hs_vec_each (row, &memory->outline) {
        const struct hs_layer *layer = &memory->folded.items[*row];
        if (layer->note)
            hs_sheet_paragraph(sheet, HS_INDENT, HS_DIM, "%s: %s.", layer->path, layer->note);
        if (layer->largest_path && !outlier) {
            outlier = layer->largest_path;
            hs_sheet_paragraph(sheet, HS_INDENT, HS_DIM, "The largest of its kind is %s, with %s.", outlier,
                               hs_bytes_label(layer->largest_bytes).text);
        }
    }
    if (memory->graph_count < 2)
        return;
    HS_AUTO_TEXT struct hs_text graphs = {0};
    for (size_t index = 0; index < HS_MIN(memory->graphs.count, GRAPHS_NAMED); index++)
        hs_phrase(&graphs, "%s in %s", hs_bytes_label(memory->graphs.items[index].bytes).text,
                  memory->graphs.items[index].path);
    hs_sheet_paragraph(sheet, HS_INDENT, HS_DIM, "The activations are in %s separate graphs: %s%s.",
                       hs_count_label(memory->graph_count).text, hs_text_string(&graphs),
                       memory->graph_count > GRAPHS_NAMED ? ", and so on" : "");
}

static void print_activations(struct hs_sheet *sheet, const struct hs_model_memory *memory)
{
    struct hs_role_bytes whole = shown_bytes(sheet, memory->devices);
    size_t top = sheet->view.options->top;
    size_t most = !top ? SIZE_MAX : sheet->view.report->inspection ? top : HS_MIN(top, ACTIVATIONS_SHOWN);
    size_t shown = 0;
    hs_vec_each (group, &memory->activations) {
        if (!shows_device(sheet, group->device) || shown == most ||
            hs_is_negligible(&sheet->view, group->bytes, hs_role_bytes_sum(&whole)))
            continue;
        if (!shown++)
            hs_sheet_heading(sheet, "Largest activations", "tensors saved for the backward pass");
        hs_sheet_bytes(sheet, group->bytes);
        hs_sheet_text(sheet, HS_PLAIN, group->what);
        hs_sheet_cell(sheet, HS_PLAIN, "%s x %s", hs_count_label(group->count).text, group->tensor);
        hs_sheet_text(sheet, HS_NAME | HS_DIM, group->path);
        hs_sheet_end_row(sheet);
    }
    hs_sheet_flush(sheet, HS_INDENT);
}

static void print_savings(struct hs_sheet *sheet, const struct hs_model_memory *memory)
{
    size_t shown = 0;
    hs_vec_each (saving, &memory->savings) {
        if (!shows_device(sheet, saving->device))
            continue;
        if (!shown++)
            hs_sheet_heading(sheet, "To use less", "about how much each change would save by itself");
        hs_sheet_bytes(sheet, saving->bytes);
        hs_sheet_text(sheet, HS_PLAIN, saving->advice);
        hs_sheet_end_row(sheet);
    }
    hs_sheet_flush(sheet, HS_INDENT);
}

void hs_print_layers(struct hs_sheet *sheet)
{
    const struct hs_model_memory *memory = sheet->view.report->model_memory;
    if (!memory || !memory->outline.count)
        return;
    struct hs_role_bytes whole = shown_bytes(sheet, memory->devices);
    if (hs_role_bytes_sum(&whole) == whole.of[HS_TENSOR_OTHER])
        return;
    hs_sheet_heading(sheet, "Layers", "each module with its submodules");
    print_devices(sheet, memory);
    print_outline(sheet, memory);
    print_remarks(sheet, memory);
    print_activations(sheet, memory);
    print_savings(sheet, memory);
}

void hs_print_peak(struct hs_sheet *sheet)
{
    const struct hs_peak *peak = sheet->view.report->peak;
    if (!peak)
        return;
    hs_sheet_paragraph(sheet, 0, peak->note.outcome == HS_PEAK_FOUND ? HS_BOLD : HS_ALERT, "%s",
                       peak->message);
    hs_sheet_gap(sheet);
}
