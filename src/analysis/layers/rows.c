#include "analysis/layers/rows.h"

#include "analysis/layers/names.h"

void hs_role_bytes_add(struct hs_role_bytes *sum, const struct hs_role_bytes *more, size_t devices)
{
    for (size_t device = 0; device < devices; device++)
        for (int role = 0; role < HS_TENSOR_ROLES; role++)
            sum[device].of[role] += more[device].of[role];
}

int64_t hs_role_bytes_total(const struct hs_role_bytes *bytes, size_t devices)
{
    int64_t total = 0;
    for (size_t device = 0; device < devices; device++)
        total += hs_role_bytes_sum(&bytes[device]);
    return total;
}

static const char *note_of(unsigned notes, struct hs_arena *arena)
{
    static const struct {
        enum hs_layer_note note;
        const char *words;
    } known[] = {
        {HS_LAYER_FLAT, "FSDP keeps the weights of its submodules in one flat parameter"},
        {HS_LAYER_BUCKETS, "its own gradients are DDP's buckets, which are not split by module"},
        {HS_LAYER_COMPILED, "a compiled region's activations are not split by submodule"},
        {HS_LAYER_CHECKPOINTED, "checkpointed, so it keeps its inputs in place of its activations"},
    };
    HS_AUTO_TEXT struct hs_text text = {0};
    for (size_t index = 0; index < HS_COUNT(known); index++)
        if (notes & known[index].note)
            hs_text_printf(&text, "%s%s", text.count ? "; " : "", known[index].words);
    return text.count ? hs_arena_string(arena, text.items) : NULL;
}

/* Numbers the modules that have bytes, or whose submodules do, and gives how many they are. */
static uint32_t number_rows(struct hs_layer_rows *rows)
{
    const struct hs_module_tree *tree = rows->charges->tree;
    size_t devices = tree->heap->graph.devices.count;
    for (uint32_t module = rows->end; module-- > rows->first;) {
        uint32_t parent = tree->modules.items[module].parent;
        rows->row_of[module] |= hs_role_bytes_total(hs_charges_of(rows->charges, module), devices) > 0;
        if (parent != HS_NO_LAYER && parent >= rows->first)
            rows->row_of[parent] |= rows->row_of[module];
    }
    uint32_t count = 0;
    for (uint32_t module = 0; module < tree->modules.count; module++)
        rows->row_of[module] = rows->row_of[module] ? count++ : HS_NO_LAYER;
    return count;
}

/* The path of a module whose parent has no row. */
static struct hs_module_name whole_name(struct hs_module_namer *namer, uint32_t module,
                                        struct hs_arena *arena)
{
    struct hs_module_name name = hs_module_name(namer, module, arena);
    while (!name.is_whole) {
        module = namer->tree->modules.items[module].parent;
        struct hs_module_name outer = hs_module_name(namer, module, arena);
        const char *path = hs_arena_printf(arena, "%s%s", outer.step, name.step);
        name = (struct hs_module_name){path, path, outer.is_whole};
    }
    return name;
}

static bool fill_row(struct hs_layer_rows *rows, struct hs_module_namer *namer, uint32_t module,
                     struct hs_layer *layers, struct hs_arena *arena)
{
    const struct hs_nn_module *own = &namer->tree->modules.items[module];
    size_t devices = namer->tree->heap->graph.devices.count;
    uint32_t parent = own->parent == HS_NO_LAYER ? HS_NO_LAYER : rows->row_of[own->parent];
    struct hs_module_name name =
        parent == HS_NO_LAYER ? whole_name(namer, module, arena) : hs_module_name(namer, module, arena);
    const struct hs_role_bytes *bytes = hs_charges_of(rows->charges, module);
    struct hs_layer *row = &layers[rows->row_of[module]];
    *row = (struct hs_layer){
        .path = name.is_whole ? name.step : hs_arena_printf(arena, "%s%s", layers[parent].path, name.step),
        .step = name.step,
        .type = hs_arena_string(arena, hs_module_type(namer->tree, module)),
        .note = note_of(own->notes, arena),
        .parent = parent,
        .count = 1,
        .own = hs_arena_copy(arena, bytes, devices, sizeof(*bytes)),
        .total = hs_arena_copy(arena, bytes, devices, sizeof(*bytes)),
    };
    rows->patterns[rows->row_of[module]] = name.pattern;
    return row->own && row->total;
}

bool hs_layer_rows_list(struct hs_layer_rows *rows, const struct hs_places *places,
                        struct hs_model_memory *memory, struct hs_arena *arena)
{
    const struct hs_module_tree *tree = rows->charges->tree;
    rows->row_of = hs_alloc(tree->modules.count + 1, sizeof(*rows->row_of));
    uint32_t count = rows->row_of ? number_rows(rows) : 0;
    rows->patterns = hs_alloc(count + 1, sizeof(*rows->patterns));
    rows->fold_of = hs_alloc(count + 1, sizeof(*rows->fold_of));
    struct hs_layer *layers = hs_arena_alloc(arena, count + 1, sizeof(*layers));
    if (!rows->row_of || !rows->patterns || !rows->fold_of || !layers)
        return false;
    HS_CLEANUP(hs_module_namer_deinit) struct hs_module_namer namer = {.tree = tree, .places = places};
    for (uint32_t module = rows->first; module < rows->end; module++)
        if (rows->row_of[module] != HS_NO_LAYER && !fill_row(rows, &namer, module, layers, arena))
            return false;
    for (uint32_t row = count; row--;)
        if (layers[row].parent != HS_NO_LAYER)
            hs_role_bytes_add(layers[layers[row].parent].total, layers[row].total,
                              tree->heap->graph.devices.count);
    memory->layers = (hs_layer_list){layers, count};
    return true;
}

void hs_layer_rows_deinit(struct hs_layer_rows *rows)
{
    hs_free(rows->row_of);
    hs_free((void *)rows->patterns);
    hs_free(rows->fold_of);
}
