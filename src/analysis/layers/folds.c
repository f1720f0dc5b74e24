#include "analysis/layers/folds.h"

#include "base/hash.h"

enum {
    /* Among unlike siblings, as in Sequential(Linear, GELU, Linear), fewer than this keep their indices. */
    FEWEST_AMONG_OTHERS = 4,
    MOST_OUTLINE_ROWS = 12,
};
/* A member is named if it has this much more than the mean. */
#define OUTLIER_RATIO 1.5
/* The outline leaves out a row below this share of the whole, and one that a single child fills this far. */
#define LEAST_OUTLINE_SHARE 0.04
#define MOST_CHILD_SHARE 0.9

typedef HS_VEC(struct hs_layer) layer_vec;

/* A row and what it is sorted by. */
struct ranked {
    uint32_t parent, row;
    int64_t bytes;
};
typedef HS_VEC(struct ranked) ranking;

static uint64_t key_of(uint32_t parent, const char *step, const char *type)
{
    return hs_hash_u64(hs_hash_u64(hs_hash_u64(parent) ^ hs_hash_string(step)) ^ hs_hash_string(type)) >> 1;
}

static void count_key(struct hs_map *counts, uint64_t key)
{
    uint64_t *count = hs_map_insert(counts, key);
    if (count)
        ++*count;
}

static uint64_t count_of(const struct hs_map *counts, uint64_t key)
{
    const uint64_t *count = hs_map_find(counts, key);
    return count ? *count : 0;
}

static const char *folded_step(const struct hs_map *counts, const struct hs_layer *layer, const char *pattern)
{
    uint64_t alike = count_of(counts, key_of(layer->parent, pattern, layer->type));
    bool are_all_alike = alike == count_of(counts, key_of(layer->parent, pattern, ""));
    return alike >= FEWEST_AMONG_OTHERS || (alike > 1 && are_all_alike) ? pattern : layer->step;
}

static bool start_fold(layer_vec *folds, const struct hs_layer *layer, uint32_t parent, const char *step,
                       size_t devices, struct hs_arena *arena)
{
    bool is_whole = parent >= folds->count || strcmp(layer->path, layer->step) == 0;
    struct hs_layer fold = {
        .path = is_whole ? step : hs_arena_printf(arena, "%s%s", folds->items[parent].path, step),
        .step = step,
        .type = layer->type,
        .parent = parent,
        .own = hs_arena_alloc(arena, devices, sizeof(*fold.own)),
        .total = hs_arena_alloc(arena, devices, sizeof(*fold.total)),
    };
    return fold.own && fold.total && hs_vec_push(folds, fold);
}

static void add_member(struct hs_layer *fold, const struct hs_layer *layer, size_t devices)
{
    fold->count++;
    fold->note = fold->note ? fold->note : layer->note;
    hs_role_bytes_add(fold->own, layer->own, devices);
    hs_role_bytes_add(fold->total, layer->total, devices);
    if (hs_role_bytes_total(layer->total, devices) > fold->largest_bytes) {
        fold->largest_bytes = hs_role_bytes_total(layer->total, devices);
        fold->largest_path = layer->path;
    }
}

static bool gather(struct hs_layer_rows *rows, const hs_layer_list *layers, layer_vec *folds,
                   struct hs_arena *arena)
{
    size_t devices = rows->charges->heap->graph.devices.count;
    HS_CLEANUP(hs_map_deinit) struct hs_map counts = {0};
    HS_CLEANUP(hs_map_deinit) struct hs_map numbers = {0};
    for (size_t row = 0; row < layers->count; row++) {
        count_key(&counts, key_of(layers->items[row].parent, rows->patterns[row], layers->items[row].type));
        count_key(&counts, key_of(layers->items[row].parent, rows->patterns[row], ""));
    }
    for (size_t row = 0; row < layers->count; row++) {
        const struct hs_layer *layer = &layers->items[row];
        uint32_t parent = layer->parent == HS_NO_LAYER ? HS_NO_LAYER : rows->fold_of[layer->parent];
        const char *step = folded_step(&counts, layer, rows->patterns[row]);
        uint64_t *number = hs_map_insert(&numbers, key_of(parent, step, layer->type));
        if (!number || (!*number && !start_fold(folds, layer, parent, step, devices, arena)) || !folds->items)
            return false;
        *number = *number ? *number : folds->count;
        rows->fold_of[row] = (uint32_t)*number - 1;
        add_member(&folds->items[rows->fold_of[row]], layer, devices);
    }
    hs_vec_each (fold, folds)
        if ((double)fold->largest_bytes * fold->count <=
            OUTLIER_RATIO * (double)hs_role_bytes_total(fold->total, devices))
            fold->largest_path = NULL;
    return true;
}

/* Models come first, and then each row's children together, the largest first. */
static int by_parent_and_bytes(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;
    if (a->parent != b->parent)
        return HS_ORDER((uint32_t)(a->parent + 1), (uint32_t)(b->parent + 1));
    return a->bytes != b->bytes ? HS_ORDER(b->bytes, a->bytes) : HS_ORDER(a->row, b->row);
}

/* Gives each fold its position in depth-first order. A parent's is known before its children's. */
static bool find_positions(const layer_vec *folds, size_t devices, uint32_t *positions)
{
    HS_AUTO_FREE uint32_t *descendants = hs_alloc(folds->count + 1, sizeof(*descendants));
    HS_AUTO_VEC ranking order = {0};
    if (!descendants || !hs_vec_reserve(&order, folds->count))
        return false;
    for (uint32_t row = (uint32_t)folds->count; row--;) {
        const struct hs_layer *fold = &folds->items[row];
        hs_vec_push(&order, (struct ranked){fold->parent, row, hs_role_bytes_total(fold->total, devices)});
        if (fold->parent != HS_NO_LAYER)
            descendants[fold->parent] += descendants[row] + 1;
    }
    hs_vec_sort(&order, by_parent_and_bytes);
    uint32_t next = 0;
    hs_vec_each (item, &order) {
        if (item > order.items && item->parent != item[-1].parent)
            next = positions[item->parent] + 1;
        positions[item->row] = next;
        next += descendants[item->row] + 1;
    }
    return true;
}

bool hs_fold_layers(struct hs_layer_rows *rows, struct hs_model_memory *memory, struct hs_arena *arena)
{
    HS_AUTO_VEC layer_vec folds = {0};
    if (!gather(rows, &memory->layers, &folds, arena))
        return false;
    HS_AUTO_FREE uint32_t *positions = hs_alloc(folds.count + 1, sizeof(*positions));
    struct hs_layer *folded = hs_arena_alloc(arena, folds.count + 1, sizeof(*folded));
    if (!positions || !folded || !find_positions(&folds, rows->charges->heap->graph.devices.count, positions))
        return false;
    hs_vec_each (fold, &folds) {
        fold->parent = fold->parent == HS_NO_LAYER ? HS_NO_LAYER : positions[fold->parent];
        folded[positions[fold - folds.items]] = *fold;
    }
    for (size_t row = 0; row < memory->layers.count; row++)
        rows->fold_of[row] = positions[rows->fold_of[row]];
    memory->folded = (hs_layer_list){folded, folds.count};
    return true;
}

static int by_row(const void *left, const void *right)
{
    return HS_ORDER(((const struct ranked *)left)->row, ((const struct ranked *)right)->row);
}

/* A wrapper or a container says nothing that its one large child does not. */
static bool is_filled_by_child(const hs_layer_list *folded, uint32_t row, size_t devices)
{
    const struct hs_layer *fold = &folded->items[row];
    if (fold->parent == HS_NO_LAYER || fold->note || row + 1 == folded->count || fold[1].parent != row)
        return false;
    return (double)hs_role_bytes_total(fold[1].total, devices) >=
           MOST_CHILD_SHARE * (double)hs_role_bytes_total(fold->total, devices);
}

void hs_outline_layers(struct hs_model_memory *memory, size_t devices, struct hs_arena *arena)
{
    int64_t whole = 0;
    hs_vec_each (fold, &memory->folded)
        whole += hs_role_bytes_total(fold->own, devices);
    HS_AUTO_VEC ranking chosen = {0};
    for (uint32_t row = 0; row < memory->folded.count; row++) {
        int64_t bytes = hs_role_bytes_total(memory->folded.items[row].total, devices);
        bool is_large = !row || (double)bytes >= LEAST_OUTLINE_SHARE * (double)whole;
        if (is_large && !is_filled_by_child(&memory->folded, row, devices))
            hs_vec_push(&chosen, (struct ranked){HS_NO_LAYER, row, bytes});
    }
    hs_vec_sort(&chosen, by_parent_and_bytes);
    chosen.count = HS_MIN(chosen.count, MOST_OUTLINE_ROWS);
    hs_vec_sort(&chosen, by_row);
    HS_AUTO_VEC HS_VEC(uint32_t) outline = {0};
    hs_vec_each (item, &chosen)
        hs_vec_push(&outline, item->row);
    hs_list_copy(arena, &memory->outline, &outline);
}
