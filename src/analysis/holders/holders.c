#include "analysis/holders/holders.h"

#include "analysis/groups.h"
#include "analysis/holders/naming.h"
#include "analysis/holders/source.h"

enum {
    MOST_PROMINENT_ROWS = 300
};
#define PROMINENT_HOST_BYTES (512 * HS_KIB)

bool hs_holder_is_prominent(const struct hs_holders *holders, size_t row)
{
    const struct hs_row *found = &holders->rows.items[row];
    bool has_tensors_or_graph = found->tensor_bytes || found->graph_nodes;
    return (row < MOST_PROMINENT_ROWS &&
            (has_tensors_or_graph || found->host_bytes >= (int64_t)PROMINENT_HOST_BYTES)) ||
           (has_tensors_or_graph && hs_holder_place(holders, row)->is_users &&
            row < (size_t)MOST_PROMINENT_ROWS * 10);
}

void hs_holder_describe(const struct hs_heap *heap, hs_node node, struct hs_arena *arena,
                        struct hs_holder *holder)
{
    bool is_group = hs_heap_kind(heap, node) == HS_KIND_SYNTHETIC;
    holder->type = hs_arena_string(arena, is_group ? "various" : hs_heap_type_name(heap, node));
    holder->length = hs_heap_length(heap, node);
    holder->capacity = hs_heap_capacity(heap, node);
    holder->summary = "";
}

/* Shortens a path such as buffer.<bytes> to buffer, since the last step adds nothing. */
static uint32_t drop_unnamed_ending(const struct hs_heap *heap, const struct hs_places *places,
                                    uint32_t place)
{
    const struct hs_place *tree = places->tree.items;
    while (!tree[place].name && !tree[tree[place].parent].name && tree[place].is_unnamed) {
        enum hs_spelling spelling = hs_edge_spelling(heap->graph.edge_labels.items[tree[place].edge]);
        if (spelling != HS_EDGE_MEMBER && spelling != HS_EDGE_HIDDEN)
            break;
        place = tree[place].parent;
    }
    return place;
}

static int64_t sum_lengths(const struct hs_heap *heap, const struct hs_places *places, uint32_t place)
{
    int64_t sum = 0;
    hs_each_binding (binding, places, place) {
        int64_t length = hs_heap_length(heap, binding->node);
        if (length < 0 || __builtin_add_overflow(sum, length, &sum))
            return HS_UNKNOWN;
    }
    return sum;
}

void hs_holder_name(const struct hs_heap *heap, const struct hs_places *places, uint32_t place,
                    struct hs_arena *arena, struct hs_holder *holder)
{
    place = drop_unnamed_ending(heap, places, place);
    const struct hs_place *found = &places->tree.items[place];
    holder->steps = hs_place_steps(heap, places, place, arena);
    holder->path = hs_path_print(arena, holder->steps);
    holder->root = hs_root_name(found->root);
    hs_holder_describe(heap, found->position.node, arena, holder);
    if (found->edge == HS_NO_EDGE && found->root >= HS_ROOT_NATIVE)
        holder->length = holder->capacity = HS_UNKNOWN;
    if (found->pattern.count) {
        holder->length = sum_lengths(heap, places, place);
        holder->capacity = HS_UNKNOWN;
    }
    /* An lru_cache's bound is on the wrapper, not on its dict. */
    uint32_t owner = hs_place_owner(places, place);
    hs_node owner_node = owner == HS_NO_PLACE ? HS_TOP_NODE : places->tree.items[owner].position.node;
    if (hs_heap_role(heap, owner_node) == HS_ROLE_FUNCTION && holder->capacity == HS_UNKNOWN)
        holder->capacity = hs_heap_capacity(heap, owner_node);
}

/* To its user, optimizer.state and optimizer.param_groups are both "the optimizer". */
static uint32_t name_for_other_owner(const struct hs_heap *heap, const struct hs_places *places,
                                     uint32_t other, uint32_t named)
{
    uint32_t owner = hs_place_owner(places, other);
    bool is_optimizer = owner != HS_NO_PLACE &&
                        hs_heap_has_flag(heap, places->tree.items[owner].position.node, HS_TYPE_OPTIMIZER);
    return is_optimizer && !hs_place_is_under(places, named, owner) ? owner : other;
}

void hs_strings_add_new(hs_strings *strings, const char *string)
{
    hs_vec_each (known, strings)
        if (strcmp(*known, string) == 0)
            return;
    hs_vec_push(strings, string);
}

void hs_row_other_owners(const struct hs_heap *heap, const struct hs_places *places, const struct hs_row *row,
                         uint32_t except, struct hs_arena *arena, hs_strings *paths)
{
    const char *own = row->other_count
                          ? hs_place_path(heap, places, drop_unnamed_ending(heap, places, row->place), arena)
                          : "";
    for (uint32_t index = 0; index < row->other_count; index++) {
        uint32_t other = name_for_other_owner(heap, places, row->others[index], row->place);
        const char *path = hs_place_path(heap, places, other, arena);
        if (strcmp(path, own) != 0 && (except == HS_NO_PLACE || !hs_place_is_under(places, other, except)))
            hs_strings_add_new(paths, path);
    }
}

static void add_to_totals(struct hs_report *report, const struct hs_group_usage *group)
{
    report->python_objects += group->objects;
    report->tensors += group->tensors;
    report->totals.graph_nodes += group->usage.graph_nodes;
    report->totals.host_bytes += group->usage.host_bytes;
    report->totals.native_bytes += group->usage.native_bytes;
    for (size_t device = 0; group->usage.tensor_bytes && device < report->devices.count; device++)
        report->totals.tensor_bytes[device] += group->usage.tensor_bytes[device];
}

struct hs_error *hs_holders_init(struct hs_holders *holders, struct hs_heap *heap)
{
    *holders = (struct hs_holders){0};
    return hs_places_init(&holders->places, heap);
}

struct hs_error *hs_holders_find(struct hs_holders *holders, struct hs_heap *heap, struct hs_report *report)
{
    struct hs_arena *arena = &report->arena;
    HS_TRY(hs_rows_build(heap, &holders->places, &holders->rows));

    hs_list_copy(arena, &report->devices, &heap->graph.devices);
    hs_vec_each (device, &report->devices)
        *device = hs_arena_string(arena, *device);
    HS_AUTO_FREE struct hs_group_usage *usages =
        hs_groups_measure(heap, heap->holder_of, holders->rows.count, arena);
    report->holders.items = hs_arena_alloc(arena, holders->rows.count, sizeof(struct hs_holder));
    report->totals.tensor_bytes = hs_arena_alloc(arena, heap->graph.devices.count, sizeof(int64_t));
    if (!usages || !report->holders.items || !report->totals.tensor_bytes)
        return hs_error_no_memory();

    report->python_objects = (int64_t)heap->graph.folded_objects;
    for (size_t index = 0; index < holders->rows.count; index++) {
        const struct hs_row *row = &holders->rows.items[index];
        struct hs_holder *holder = &report->holders.items[report->holders.count++];
        hs_holder_name(heap, &holders->places, row->place, arena, holder);
        HS_AUTO_VEC hs_strings others = {0};
        hs_row_other_owners(heap, &holders->places, row, HS_NO_PLACE, arena, &others);
        hs_list_copy(arena, &holder->also_held_by, &others);
        holder->has_more_owners = row->has_more_owners;
        const struct hs_place *place = hs_holder_place(holders, index);
        holder->is_import_cost = place->root == HS_ROOT_MODULE && place->is_split && !place->is_users &&
                                 holder->steps.count && !row->tensor_bytes && !row->graph_nodes;
        holder->usage = usages[index].usage;
        holder->tensors = usages[index].tensors;
        add_to_totals(report, &usages[index]);
        if (hs_holder_is_prominent(holders, index)) {
            struct hs_source_line source = hs_source_of(heap, &holders->places, row->place, arena);
            holder->location = source.location;
            holder->function = source.function;
        }
    }
    report->knows_residency = heap->target->resident.count;
    hs_vec_each (share, &heap->untouched_shares) {
        struct hs_untouched *untouched = &report->holders.items[heap->holder_of[share->node]].untouched;
        untouched->tensor_bytes += share->bytes.tensor_bytes;
        untouched->host_bytes += share->bytes.host_bytes;
    }
    return NULL;
}

void hs_holders_deinit(struct hs_holders *holders)
{
    hs_places_deinit(&holders->places);
    hs_vec_deinit(&holders->rows);
}
