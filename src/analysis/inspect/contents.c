#include "analysis/inspect/contents.h"

#include "analysis/inspect/chains.h"
#include "analysis/inspect/children.h"
#include "analysis/inspect/histograms.h"
#include "analysis/native_rows.h"
#include "base/units.h"

enum {
    NAMES_IN_SUMMARY = 2,
    MOST_ROWS_WITH_CONTENTS = 150
};
static const struct hs_chain_limits quick_search = {.chains = 6, .nodes = 20000};

static int64_t total_bytes(const hs_subtotals *subtotals)
{
    int64_t bytes = 0;
    hs_vec_each (subtotal, subtotals)
        bytes += subtotal->bytes;
    return bytes;
}

static void append_names(const hs_subtotals *subtotals, const char *except, struct hs_text *text)
{
    size_t named = 0;
    hs_vec_each (subtotal, subtotals) {
        if (strcmp(subtotal->name, except) == 0 && subtotal->count == 1)
            continue;
        hs_text_append(text, named ? ", " : "");
        hs_text_append(text, named < NAMES_IN_SUMMARY ? subtotal->name : "...");
        if (named++ == NAMES_IN_SUMMARY)
            break;
    }
}

static void append_tensors(const struct hs_holder *holder, const hs_subtotals *tensors, struct hs_text *text)
{
    const struct hs_subtotal *largest = &tensors->items[0];
    if (largest->bytes < total_bytes(tensors) / 2) {
        hs_text_printf(text, "%s tensors", hs_count_label(holder->tensors).text);
        return;
    }
    if (largest->count > 1 && largest->count != holder->length)
        hs_text_printf(text, "%s x ", hs_count_label(largest->count).text);
    hs_text_append(text, largest->name);
    if (largest->bytes < total_bytes(tensors) - total_bytes(tensors) / 10)
        hs_text_append(text, ", ...");
}

const char *hs_contents_summary(const struct hs_heap *heap, hs_node object, const struct hs_holder *holder,
                                const struct hs_contents *contents, struct hs_arena *arena)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    int64_t tensor_bytes = total_bytes(&contents->tensors);
    int64_t saved_bytes = total_bytes(&contents->saved);
    uint64_t viewed_bytes = 0;
    const struct hs_native_root *root = hs_native_root_at(&heap->native, object);
    if (root) {
        hs_text_append(&text, hs_native_root_summary(root));
    } else if (hs_heap_has_flag(heap, object, HS_TYPE_MODEL) && holder->tensors) {
        hs_text_printf(&text, "%s tensor%s", hs_count_label(holder->tensors).text,
                       holder->tensors == 1 ? "" : "s");
    } else if (saved_bytes > tensor_bytes / 2 && saved_bytes > holder->usage.host_bytes) {
        hs_text_append(&text, "saved for backward: ");
        append_names(&contents->saved_in_words, "", &text);
    } else if (contents->graph_nodes.count && tensor_bytes < holder->usage.host_bytes) {
        append_names(&contents->graph_nodes, "", &text);
    } else if (tensor_bytes > holder->usage.host_bytes / 2) {
        append_tensors(holder, &contents->tensors, &text);
    } else if (!heap->numpy || hs_heap_role(heap, object) != HS_ROLE_ARRAY ||
               !hs_numpy_describe(heap->numpy, object, &text, &viewed_bytes)) {
        append_names(&contents->types, holder->type, &text);
    }
    return hs_arena_string(arena, hs_text_string(&text));
}

static int64_t gradient_bytes(const struct hs_heap *heap, const struct hs_holders *holders, size_t row)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map seen = {0};
    uint64_t bytes = 0;
    hs_each_binding (binding, &holders->places, holders->rows.items[row].place) {
        struct hs_tensor_facts facts;
        if (hs_heap_tensor_facts(heap, binding->node, &facts) && facts.grad != HS_NO_NODE &&
            hs_heap_tensor_facts(heap, facts.grad, &facts) && facts.storage != HS_NO_NODE &&
            heap->holder_of[facts.storage] == row && !hs_map_find(&seen, facts.storage) &&
            hs_map_set(&seen, facts.storage, true))
            bytes += hs_heap_payload(heap, facts.storage);
    }
    return (int64_t)bytes;
}

static const char *summarise_row(const struct hs_heap *heap, const struct hs_holders *holders, size_t row,
                                 const struct hs_contents *contents, hs_holder_list *rows,
                                 struct hs_arena *arena)
{
    const struct hs_places *places = &holders->places;
    const struct hs_place *place = hs_holder_place(holders, row);
    uint32_t owner = hs_place_owner(places, holders->rows.items[row].place);
    hs_node owner_node = owner == HS_NO_PLACE ? HS_TOP_NODE : places->tree.items[owner].position.node;
    if (hs_heap_has_flag(heap, owner_node, HS_TYPE_OPTIMIZER) && place->edge != HS_NO_EDGE &&
        hs_step_is_named(heap, place->edge, "state"))
        return hs_arena_printf(arena, "%s state", hs_graph_type(&heap->graph, owner_node)->name);
    int64_t gradients = place->model != HS_NO_PLACE ? gradient_bytes(heap, holders, row) : 0;
    if (gradients)
        return hs_arena_printf(arena, "with %s of gradients", hs_bytes_label(gradients).text);
    if (hs_heap_role(heap, place->position.node) == HS_ROLE_MODULE && !holders->rows.items[row].tensor_bytes)
        return rows->items[row].is_import_cost
                   ? hs_arena_printf(arena, "cost of importing %s", rows->items[row].steps.items[0].name)
                   : "code and small objects";
    return hs_contents_summary(heap, place->position.node, &rows->items[row], contents, arena);
}

void hs_contents_describe(const struct hs_heap *heap, const struct hs_holders *holders, bool keeps_contents,
                          hs_holder_list *rows, struct hs_arena *arena)
{
    size_t count = rows->count;
    HS_AUTO_FREE struct hs_contents **contents = hs_alloc(count, sizeof(struct hs_contents *));
    if (!contents)
        return;
    for (size_t row = 0; row < count; row++)
        if (hs_holder_is_prominent(holders, row))
            contents[row] = hs_arena_alloc(arena, 1, sizeof(struct hs_contents));
    hs_histograms_fill(heap, heap->holder_of, contents, count, arena);

    HS_AUTO_VEC HS_VEC(struct hs_parent) parents = {0};
    for (size_t row = 0; row < count; row++) {
        struct hs_holder *holder = &rows->items[row];
        if (!contents[row])
            continue;
        holder->summary = summarise_row(heap, holders, row, contents[row], rows, arena);
        if (!keeps_contents || parents.count == MOST_ROWS_WITH_CONTENTS)
            continue;
        const struct hs_place *place = hs_holder_place(holders, row);
        holder->contents = contents[row];
        hs_chains_find(heap, &holders->places, place->position.node, quick_search, arena, contents[row]);
        hs_vec_push(&parents,
                    (struct hs_parent){place->position, holder->steps, (uint32_t)row, contents[row]});
    }
    hs_children_find(heap, heap->holder_of, parents.items, parents.count, arena);
}
