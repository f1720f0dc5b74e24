#include "analysis/holders/rows.h"

#include "analysis/holders/marks.h"
#include "base/hash.h"

#define NO_ROW UINT32_MAX
enum {
    MINOR_PART = 4, /* a shared part this many times smaller than its owner's main row may join that row */
    MOST_EDGES_OF_A_VIEW = 4
};

/* The first rows are one for each place: what it alone holds, or the small things in a namespace. */
struct building {
    const struct hs_heap *heap;
    const struct hs_places *places;
    struct hs_ownership owners;
    hs_rows rows;
    uint32_t *row_of_group;
    uint32_t *main_row;    /* for each place: the largest row that bears its name */
    uint32_t *largest_row; /* and the largest that it is any owner of */
};

struct member {
    uint64_t standing, size;
    uint32_t place;
};

static bool is_array_view(const struct hs_heap *heap, hs_node node)
{
    if (hs_heap_role(heap, node) != HS_ROLE_ARRAY ||
        heap->graph.nodes.items[node].edge_count > MOST_EDGES_OF_A_VIEW)
        return false;
    hs_graph_each_edge (edge, &heap->graph, node)
        if (hs_step_is_named(heap, edge, "base"))
            return true;
    return false;
}

/*
 * The most telling owner is a model; else one that holds the memory itself and not by way of a graph; the
 * user's before a library's; the largest collection; or the tensor nearest to what is shared.
 */
static struct member rank_member(const struct building *building, const struct hs_owner_set *set)
{
    const struct hs_place *place = &building->places->tree.items[set->place];
    hs_node node = place->position.node;
    bool is_tensor =
        hs_heap_role(building->heap, node) == HS_ROLE_TENSOR || is_array_view(building->heap, node);
    uint64_t standing = set->is_through_graph;
    standing = standing << 1 | (place->model == HS_NO_PLACE);
    standing = standing << 1 | !place->is_users;
    standing = standing << 1 | place->is_unnamed;
    standing = standing << 1 | is_tensor;
    uint64_t size = is_tensor ? building->owners.graph_reach[set->place]
                              : UINT32_MAX - building->heap->graph.nodes.items[node].edge_count;
    return (struct member){standing, place->model == HS_NO_PLACE ? size : 0, set->place};
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left;
    const struct member *b = right;
    if (a->standing != b->standing)
        return HS_ORDER(a->standing, b->standing);
    return a->size != b->size ? HS_ORDER(a->size, b->size) : HS_ORDER(a->place, b->place);
}

/* Sets with the same members and the same first one share a row. */
static uint32_t row_of_set(struct building *building, uint32_t set, struct hs_map *known)
{
    struct member members[HS_MOST_OWNERS];
    uint32_t count = 0;
    uint64_t key = 0;
    /* A pause usually falls inside optimizer.step() or a forward pass, whose locals are no owners to speak
     * of. */
    const struct hs_owner_set *sets = building->owners.sets.items;
    const struct hs_place *tree = building->places->tree.items;
    bool has_lasting_owner = false;
    for (uint32_t part = set; part; part = sets[part].rest)
        has_lasting_owner |= !tree[sets[part].place].is_temporary;
    for (; set; set = sets[set].rest) {
        if (has_lasting_owner && tree[sets[set].place].is_temporary)
            continue;
        members[count] = rank_member(building, &building->owners.sets.items[set]);
        key += hs_hash_u64(members[count++].place + 1);
    }
    if (count < 2)
        return count ? members[0].place : 0;
    qsort(members, count, sizeof(*members), compare_members);
    uint64_t *slot = hs_map_insert(known, hs_hash_u64(key ^ members[0].place) >> 1);
    struct hs_row row = {
        .place = members[0].place, .has_more_owners = count == HS_MOST_OWNERS, .merged_into = NO_ROW};
    for (; row.other_count + 1 < count; row.other_count++)
        row.others[row.other_count] = members[row.other_count + 1].place;
    if (slot && !*slot && hs_vec_push(&building->rows, row))
        *slot = building->rows.count - 1;
    return slot ? (uint32_t)*slot : 0;
}

static void measure_groups(struct building *building)
{
    const struct hs_heap *heap = building->heap;
    const struct hs_ownership *owners = &building->owners;
    HS_CLEANUP(hs_map_deinit) struct hs_map known = {0};
    for (uint32_t group = 0; group < owners->place_count + owners->sets.count; group++)
        building->row_of_group[group] = group < owners->place_count ? group : NO_ROW;
    for (hs_node node = 0; node < heap->graph.nodes.count; node++) {
        uint32_t group = owners->group_of[node];
        if (building->row_of_group[group] == NO_ROW)
            building->row_of_group[group] = row_of_set(building, group - owners->place_count, &known);
        struct hs_row *row = &building->rows.items[building->row_of_group[group]];
        row->host_bytes += (int64_t)heap->host_bytes[node];
        row->graph_nodes += hs_heap_kind(heap, node) == HS_KIND_AUTOGRAD;
    }
    hs_vec_each (payload, &heap->graph.payloads)
        building->rows.items[building->row_of_group[owners->group_of[payload->owner]]].tensor_bytes +=
            (int64_t)payload->size;
}

static int64_t bytes_of(const struct hs_row *row)
{
    return row->tensor_bytes + row->host_bytes;
}

static bool is_negligible(const struct hs_row *row)
{
    return !row->tensor_bytes && !row->graph_nodes && row->host_bytes < (int64_t)HS_NOTABLE_BYTES;
}

static bool has_owner(const struct hs_row *row, uint32_t place)
{
    for (uint32_t index = 0; index < row->other_count; index++)
        if (row->others[index] == place)
            return true;
    return row->place == place;
}

static void keep_larger(const struct building *building, uint32_t *best, uint32_t row)
{
    const struct hs_row *rows = building->rows.items;
    if (is_negligible(&rows[*best]) != is_negligible(&rows[row])
            ? is_negligible(&rows[*best])
            : bytes_of(&rows[row]) > bytes_of(&rows[*best]))
        *best = row;
}

static void find_largest_rows(struct building *building)
{
    for (uint32_t place = 0; place < building->owners.place_count; place++)
        building->main_row[place] = building->largest_row[place] = place;
    for (uint32_t index = building->owners.place_count; index < building->rows.count; index++) {
        const struct hs_row *row = &building->rows.items[index];
        keep_larger(building, &building->main_row[row->place], index);
        keep_larger(building, &building->largest_row[row->place], index);
        for (uint32_t other = 0; other < row->other_count; other++)
            keep_larger(building, &building->largest_row[row->others[other]], index);
    }
}

static uint32_t final_row(const struct building *building, uint32_t row)
{
    while (building->rows.items[row].merged_into != NO_ROW)
        row = building->rows.items[row].merged_into;
    return row;
}

static void merge(struct building *building, uint32_t from_index, uint32_t into_index, bool with_owners)
{
    struct hs_row *from = &building->rows.items[from_index];
    into_index = final_row(building, into_index);
    if (into_index == from_index)
        return;
    struct hs_row *into = &building->rows.items[into_index];
    from->merged_into = into_index;
    into->tensor_bytes += from->tensor_bytes;
    into->graph_nodes += from->graph_nodes;
    into->host_bytes += from->host_bytes;
    into->has_more_owners |= with_owners && from->has_more_owners;
    for (uint32_t index = 0; with_owners && index < from->other_count; index++) {
        uint32_t other = from->others[index];
        if (has_owner(into, other) || hs_place_is_under(building->places, other, into->place))
            continue;
        if (into->other_count < HS_MOST_OWNERS)
            into->others[into->other_count++] = other;
        else
            into->has_more_owners = true;
    }
}

/* A loop variable: a lone tensor, or an object that is itself among what `owner` holds. */
static bool is_like_an_item(const struct building *building, uint32_t place, uint32_t owner)
{
    hs_node node = building->places->tree.items[place].position.node;
    enum hs_role role = hs_heap_role(building->heap, node);
    const struct hs_row *home =
        &building->rows.items[building->row_of_group[building->owners.group_of[node]]];
    return role == HS_ROLE_TENSOR || role == HS_ROLE_ARRAY || has_owner(home, owner);
}

static bool is_minor_part(const struct building *building, const struct hs_row *row,
                          const struct hs_row *main)
{
    if (row->tensor_bytes > main->tensor_bytes / MINOR_PART ||
        row->graph_nodes > main->graph_nodes / MINOR_PART || bytes_of(row) > bytes_of(main) / MINOR_PART)
        return false;
    for (uint32_t index = 0; index < row->other_count; index++)
        if (!has_owner(main, row->others[index]) &&
            !is_like_an_item(building, row->others[index], row->place))
            return false;
    return true;
}

/* A crumb joins a row that has all of its owners, so that row's figures stay true. Else it joins its
 * namespace. */
static void merge_negligible(struct building *building, uint32_t index)
{
    const struct hs_row *row = &building->rows.items[index];
    const struct hs_place *place = &building->places->tree.items[row->place];
    uint32_t largest = building->largest_row[row->place];
    bool fits = !is_negligible(&building->rows.items[largest]);
    for (uint32_t other = 0; other < row->other_count; other++)
        fits &= has_owner(&building->rows.items[largest], row->others[other]);
    if (fits)
        merge(building, index, largest, false);
    else if (place->parent != HS_NO_PLACE)
        merge(building, index, place->parent, false);
    else
        merge(building, index, row->place, false);
}

/* Backwards, so that each place has taken in what lies below it before its own size is judged. */
static void merge_rows(struct building *building)
{
    for (uint32_t index = (uint32_t)building->rows.count; index-- > 0;) {
        const struct hs_row *row = &building->rows.items[index];
        const struct hs_place *place = &building->places->tree.items[row->place];
        uint32_t main = building->main_row[row->place];
        bool is_dict_of_object =
            place->is_split && place->position.node != place->position.owner && !place->name;
        if (place->model != HS_NO_PLACE)
            merge(building, index, place->model, !is_negligible(row));
        else if (is_dict_of_object)
            merge(building, index, place->parent, false);
        else if (is_negligible(row))
            merge_negligible(building, index);
        else if (index != main && is_minor_part(building, row, &building->rows.items[main]))
            merge(building, index, main, true);
    }
}

static int compare_rows(const void *left, const void *right)
{
    const struct hs_row *a = left;
    const struct hs_row *b = right;
    return bytes_of(a) != bytes_of(b) ? HS_ORDER(bytes_of(b), bytes_of(a))
                                      : HS_ORDER(a->merged_into, b->merged_into);
}

static struct hs_error *keep_final_rows(struct building *building, struct hs_heap *heap, hs_rows *rows)
{
    HS_AUTO_FREE uint32_t *position_of = hs_alloc(building->rows.count, sizeof(*position_of));
    if (!position_of)
        return hs_error_no_memory();
    for (uint32_t index = 0; index < building->rows.count; index++) {
        struct hs_row row = building->rows.items[index];
        if (row.merged_into != NO_ROW || (index && !bytes_of(&row) && !row.graph_nodes))
            continue;
        row.merged_into = index;
        if (!hs_vec_push(rows, row))
            return hs_error_no_memory();
    }
    hs_vec_sort(rows, compare_rows);
    for (uint32_t position = 0; position < rows->count; position++)
        position_of[rows->items[position].merged_into] = position + 1;

    /* A row that was dropped as empty may still have nodes, of no size. Row 0 takes those. */
    for (uint32_t group = 0; group < building->owners.place_count + building->owners.sets.count; group++) {
        uint32_t row = building->row_of_group[group];
        uint32_t position = row == NO_ROW ? 0 : position_of[final_row(building, row)];
        building->row_of_group[group] = (position ? position : position_of[final_row(building, 0)]) - 1;
    }
    heap->holder_of = building->owners.group_of;
    building->owners.group_of = NULL;
    for (hs_node node = 0; node < heap->graph.nodes.count; node++)
        heap->holder_of[node] = building->row_of_group[heap->holder_of[node]];
    return NULL;
}

static struct hs_error *build(struct building *building, struct hs_heap *heap, hs_rows *rows)
{
    HS_TRY(hs_ownership_init(&building->owners, heap, building->places));
    uint32_t place_count = building->owners.place_count;
    building->row_of_group = hs_alloc(place_count + building->owners.sets.count, sizeof(uint32_t));
    building->main_row = hs_alloc(place_count, sizeof(uint32_t));
    building->largest_row = hs_alloc(place_count, sizeof(uint32_t));
    if (!building->row_of_group || !building->main_row || !building->largest_row ||
        !hs_vec_reserve(&building->rows, place_count))
        return hs_error_no_memory();
    for (uint32_t place = 0; place < place_count; place++)
        hs_vec_push(&building->rows, (struct hs_row){.place = place, .merged_into = NO_ROW});
    measure_groups(building);
    find_largest_rows(building);
    merge_rows(building);
    return keep_final_rows(building, heap, rows);
}

struct hs_error *hs_rows_build(struct hs_heap *heap, const struct hs_places *places, hs_rows *rows)
{
    struct building building = {.heap = heap, .places = places};
    struct hs_error *error = build(&building, heap, rows);
    hs_ownership_deinit(&building.owners);
    hs_vec_deinit(&building.rows);
    hs_free(building.row_of_group);
    hs_free(building.main_row);
    hs_free(building.largest_row);
    return error;
}
