#include "analysis/holders/rows.h"

#include "analysis/holders/marks.h"
#include "base/hash.h"

#define NO_ROW UINT32_MAX
enum {
    MINOR_PART = 4, /* a shared part this many times smaller than its owner's main row may join that row */
    MOST_EDGES_OF_A_VIEW = 4,
    FEWEST_EDGES_OF_LONG = 1 << 12,
};

/* The first rows are one for each place: what it alone holds, or the small things in a namespace. */
struct builder {
    const struct hs_heap *heap;
    const struct hs_places *places;
    struct hs_ownership owners;
    hs_rows rows;
    uint32_t *row_of_group;
    uint32_t *main_row;    /* for each place: the largest row that bears its name */
    uint32_t *largest_row; /* and the largest that it is any owner of */
};

struct member {
    uint64_t rank, size;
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

/* A long container may have no edges to most of its items (python/records.h). */
static uint64_t breadth_of(const struct hs_heap *heap, hs_node node)
{
    uint32_t edges = heap->graph.nodes.items[node].edge_count;
    int64_t length = edges < FEWEST_EDGES_OF_LONG ? 0 : hs_heap_length(heap, node);
    return length > FEWEST_EDGES_OF_LONG ? (uint64_t)length : edges;
}

/*
 * Ranks the owners of a set. The primary owner is, in this order: one that holds the memory directly and not
 * through a graph; a model; the user's variable; a named one; the largest collection; the tensor with the
 * smallest graph.
 */
static struct member rank_member(const struct builder *builder, const struct hs_owner_set *set)
{
    const struct hs_place *place = &builder->places->tree.items[set->place];
    hs_node node = place->position.node;
    bool is_tensor =
        hs_heap_role(builder->heap, node) == HS_ROLE_TENSOR || is_array_view(builder->heap, node);
    uint64_t rank = set->is_through_graph;
    rank = rank << 1 | (place->model == HS_NO_PLACE);
    rank = rank << 1 | !place->is_users;
    rank = rank << 1 | place->is_unnamed;
    rank = rank << 1 | is_tensor;
    uint64_t size =
        is_tensor ? builder->owners.graph_reach[set->place] : UINT64_MAX - breadth_of(builder->heap, node);
    return (struct member){rank, place->model == HS_NO_PLACE ? size : 0, set->place};
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left;
    const struct member *b = right;
    if (a->rank != b->rank)
        return HS_ORDER(a->rank, b->rank);
    return a->size != b->size ? HS_ORDER(a->size, b->size) : HS_ORDER(a->place, b->place);
}

/* Sets with the same members and the same first one share a row. */
static uint32_t row_of_set(struct builder *builder, uint32_t set, struct hs_map *known)
{
    struct member members[HS_MOST_OWNERS];
    uint32_t count = 0;
    uint64_t key = 0;
    /* A pause usually falls inside optimizer.step() or a forward pass, whose locals are left out. */
    const struct hs_owner_set *sets = builder->owners.sets.items;
    const struct hs_place *tree = builder->places->tree.items;
    bool has_lasting_owner = false;
    for (uint32_t part = set; part; part = sets[part].rest)
        has_lasting_owner |= !tree[sets[part].place].is_temporary;
    for (; set; set = sets[set].rest) {
        if (has_lasting_owner && tree[sets[set].place].is_temporary)
            continue;
        members[count] = rank_member(builder, &builder->owners.sets.items[set]);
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
    if (slot && !*slot && hs_vec_push(&builder->rows, row))
        *slot = builder->rows.count - 1;
    return slot ? (uint32_t)*slot : 0;
}

static void measure_groups(struct builder *builder)
{
    const struct hs_heap *heap = builder->heap;
    const struct hs_ownership *owners = &builder->owners;
    HS_CLEANUP(hs_map_deinit) struct hs_map known = {0};
    for (uint32_t group = 0; group < owners->place_count + owners->sets.count; group++)
        builder->row_of_group[group] = group < owners->place_count ? group : NO_ROW;
    for (hs_node node = 0; node < heap->graph.nodes.count; node++) {
        uint32_t group = owners->group_of[node];
        if (builder->row_of_group[group] == NO_ROW)
            builder->row_of_group[group] = row_of_set(builder, group - owners->place_count, &known);
        struct hs_row *row = &builder->rows.items[builder->row_of_group[group]];
        row->host_bytes += (int64_t)heap->host_bytes[node];
        row->graph_nodes += hs_heap_kind(heap, node) == HS_KIND_AUTOGRAD;
    }
    hs_vec_each (payload, &heap->graph.payloads)
        builder->rows.items[builder->row_of_group[owners->group_of[payload->owner]]].tensor_bytes +=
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

static void keep_larger(const struct builder *builder, uint32_t *best, uint32_t row)
{
    const struct hs_row *rows = builder->rows.items;
    if (is_negligible(&rows[*best]) != is_negligible(&rows[row])
            ? is_negligible(&rows[*best])
            : bytes_of(&rows[row]) > bytes_of(&rows[*best]))
        *best = row;
}

static void find_largest_rows(struct builder *builder)
{
    for (uint32_t place = 0; place < builder->owners.place_count; place++)
        builder->main_row[place] = builder->largest_row[place] = place;
    for (uint32_t index = builder->owners.place_count; index < builder->rows.count; index++) {
        const struct hs_row *row = &builder->rows.items[index];
        keep_larger(builder, &builder->main_row[row->place], index);
        keep_larger(builder, &builder->largest_row[row->place], index);
        for (uint32_t other = 0; other < row->other_count; other++)
            keep_larger(builder, &builder->largest_row[row->others[other]], index);
    }
}

static uint32_t final_row(const struct builder *builder, uint32_t row)
{
    while (builder->rows.items[row].merged_into != NO_ROW)
        row = builder->rows.items[row].merged_into;
    return row;
}

static void merge(struct builder *builder, uint32_t from_index, uint32_t into_index, bool with_owners)
{
    struct hs_row *from = &builder->rows.items[from_index];
    into_index = final_row(builder, into_index);
    if (into_index == from_index)
        return;
    struct hs_row *into = &builder->rows.items[into_index];
    from->merged_into = into_index;
    into->tensor_bytes += from->tensor_bytes;
    into->graph_nodes += from->graph_nodes;
    into->host_bytes += from->host_bytes;
    into->has_more_owners |= with_owners && from->has_more_owners;
    for (uint32_t index = 0; with_owners && index < from->other_count; index++) {
        uint32_t other = from->others[index];
        if (has_owner(into, other) || hs_place_is_under(builder->places, other, into->place))
            continue;
        if (into->other_count < HS_MOST_OWNERS)
            into->others[into->other_count++] = other;
        else
            into->has_more_owners = true;
    }
}

/* Whether `place` looks like a loop variable: a single tensor, or an object that `owner` holds too. */
static bool is_like_an_item(const struct builder *builder, uint32_t place, uint32_t owner)
{
    hs_node node = builder->places->tree.items[place].position.node;
    enum hs_role role = hs_heap_role(builder->heap, node);
    const struct hs_row *home = &builder->rows.items[builder->row_of_group[builder->owners.group_of[node]]];
    return role == HS_ROLE_TENSOR || role == HS_ROLE_ARRAY || has_owner(home, owner);
}

static bool is_minor_part(const struct builder *builder, const struct hs_row *row, const struct hs_row *main)
{
    if (row->tensor_bytes > main->tensor_bytes / MINOR_PART ||
        row->graph_nodes > main->graph_nodes / MINOR_PART || bytes_of(row) > bytes_of(main) / MINOR_PART)
        return false;
    for (uint32_t index = 0; index < row->other_count; index++)
        if (!has_owner(main, row->others[index]) && !is_like_an_item(builder, row->others[index], row->place))
            return false;
    return true;
}

/* A negligible row joins a row that has all of its owners, if there is one, or else its namespace. */
static void merge_negligible(struct builder *builder, uint32_t index)
{
    const struct hs_row *row = &builder->rows.items[index];
    const struct hs_place *place = &builder->places->tree.items[row->place];
    uint32_t largest = builder->largest_row[row->place];
    bool fits = !is_negligible(&builder->rows.items[largest]);
    for (uint32_t other = 0; other < row->other_count; other++)
        fits &= has_owner(&builder->rows.items[largest], row->others[other]);
    if (fits)
        merge(builder, index, largest, false);
    else if (place->parent != HS_NO_PLACE)
        merge(builder, index, place->parent, false);
    else
        merge(builder, index, row->place, false);
}

/* It goes backwards, so that a place's children are merged into it before its own size is judged. */
static void merge_rows(struct builder *builder)
{
    for (uint32_t index = (uint32_t)builder->rows.count; index-- > 0;) {
        const struct hs_row *row = &builder->rows.items[index];
        const struct hs_place *place = &builder->places->tree.items[row->place];
        uint32_t main = builder->main_row[row->place];
        bool is_dict_of_object =
            place->is_split && place->position.node != place->position.owner && !place->name;
        if (place->model != HS_NO_PLACE)
            merge(builder, index, place->model, !is_negligible(row));
        else if (is_dict_of_object)
            merge(builder, index, place->parent, false);
        else if (is_negligible(row))
            merge_negligible(builder, index);
        else if (index != main && is_minor_part(builder, row, &builder->rows.items[main]))
            merge(builder, index, main, true);
    }
}

static int compare_rows(const void *left, const void *right)
{
    const struct hs_row *a = left;
    const struct hs_row *b = right;
    return bytes_of(a) != bytes_of(b) ? HS_ORDER(bytes_of(b), bytes_of(a))
                                      : HS_ORDER(a->merged_into, b->merged_into);
}

static struct hs_error *keep_final_rows(struct builder *builder, struct hs_heap *heap, hs_rows *rows)
{
    HS_AUTO_FREE uint32_t *position_of = hs_alloc(builder->rows.count, sizeof(*position_of));
    if (!position_of)
        return hs_error_no_memory();
    for (uint32_t index = 0; index < builder->rows.count; index++) {
        struct hs_row row = builder->rows.items[index];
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
    for (uint32_t group = 0; group < builder->owners.place_count + builder->owners.sets.count; group++) {
        uint32_t row = builder->row_of_group[group];
        uint32_t position = row == NO_ROW ? 0 : position_of[final_row(builder, row)];
        builder->row_of_group[group] = (position ? position : position_of[final_row(builder, 0)]) - 1;
    }
    heap->holder_of = builder->owners.group_of;
    builder->owners.group_of = NULL;
    for (hs_node node = 0; node < heap->graph.nodes.count; node++)
        heap->holder_of[node] = builder->row_of_group[heap->holder_of[node]];
    return NULL;
}

static struct hs_error *build(struct builder *builder, struct hs_heap *heap, hs_rows *rows)
{
    HS_TRY(hs_ownership_init(&builder->owners, heap, builder->places));
    uint32_t place_count = builder->owners.place_count;
    builder->row_of_group = hs_alloc(place_count + builder->owners.sets.count, sizeof(uint32_t));
    builder->main_row = hs_alloc(place_count, sizeof(uint32_t));
    builder->largest_row = hs_alloc(place_count, sizeof(uint32_t));
    if (!builder->row_of_group || !builder->main_row || !builder->largest_row ||
        !hs_vec_reserve(&builder->rows, place_count))
        return hs_error_no_memory();
    for (uint32_t place = 0; place < place_count; place++)
        hs_vec_push(&builder->rows, (struct hs_row){.place = place, .merged_into = NO_ROW});
    measure_groups(builder);
    /* Their objects are small, so the rows that name them are about to be merged away. */
    hs_vec_each (resource, &heap->resources)
        if (resource->node != HS_NO_NODE && builder->places->marks[resource->node] & HS_MARK_SIGNIFICANT)
            resource->place =
                builder->rows.items[builder->row_of_group[builder->owners.group_of[resource->node]]].place;
    find_largest_rows(builder);
    merge_rows(builder);
    return keep_final_rows(builder, heap, rows);
}

struct hs_error *hs_rows_build(struct hs_heap *heap, const struct hs_places *places, hs_rows *rows)
{
    struct builder builder = {.heap = heap, .places = places};
    struct hs_error *error = build(&builder, heap, rows);
    hs_ownership_deinit(&builder.owners);
    hs_vec_deinit(&builder.rows);
    hs_free(builder.row_of_group);
    hs_free(builder.main_row);
    hs_free(builder.largest_row);
    return error;
}
