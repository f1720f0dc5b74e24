#include "analysis/inspect/inspect.h"

#include "analysis/groups.h"
#include "analysis/holders/source.h"
#include "analysis/inspect/chains.h"
#include "analysis/inspect/children.h"
#include "analysis/inspect/contents.h"
#include "analysis/inspect/histograms.h"
#include "analysis/inspect/lookup.h"

/* The one group of nodes that an inspection is about. */
enum {
    SUBJECT = 0
};
static const struct hs_chain_limits full_search = {.chains = 100, .nodes = SIZE_MAX};

static bool is_owned_from(const struct hs_holders *holders, const struct hs_row *row, uint32_t place,
                          bool shared)
{
    bool is_owned = hs_place_is_under(&holders->places, row->place, place);
    for (uint32_t index = 0; shared && index < row->other_count; index++)
        is_owned |= hs_place_is_under(&holders->places, row->others[index], place);
    return is_owned;
}

/* Selects the rows named after the place or a part of it; failing that, those that it co-owns. */
static bool select_rows(const struct hs_heap *heap, const struct hs_holders *holders, uint32_t place,
                        struct hs_report *report, uint32_t *group_of)
{
    struct hs_holder *subject = &report->inspection->subject;
    HS_AUTO_FREE bool *is_selected = hs_alloc(holders->rows.count, sizeof(bool));
    HS_AUTO_VEC hs_strings owners = {0};
    bool any = false;
    for (int shared = 0; is_selected && !any && shared <= 1; shared++) {
        for (size_t row = 0; row < holders->rows.count; row++) {
            is_selected[row] = is_owned_from(holders, &holders->rows.items[row], place, shared);
            if (!is_selected[row])
                continue;
            any = true;
            const struct hs_row *found = &holders->rows.items[row];
            if (!hs_place_is_under(&holders->places, found->place, place))
                hs_strings_add_new(&owners, report->holders.items[row].path);
            hs_row_other_owners(heap, &holders->places, found, place, &report->arena, &owners);
        }
        if (hs_heap_role(heap, holders->places.tree.items[place].position.node) == HS_ROLE_TENSOR)
            break;
    }
    for (hs_node node = 0; any && node < heap->graph.nodes.count; node++)
        group_of[node] = is_selected[heap->holder_of[node]] ? SUBJECT : HS_NO_GROUP;
    hs_list_copy(&report->arena, &subject->also_held_by, &owners);
    return any;
}

static void select_retained(const struct hs_heap *heap, hs_node node, uint32_t *group_of)
{
    hs_groups_claim(heap, node, SUBJECT, group_of);
    hs_groups_spread(heap, group_of);
}

static struct hs_error *describe(const struct hs_heap *heap, struct hs_position position,
                                 const uint32_t *group_of, struct hs_report *report)
{
    struct hs_arena *arena = &report->arena;
    struct hs_holder *subject = &report->inspection->subject;
    HS_AUTO_FREE struct hs_group_usage *usage = hs_groups_measure(heap, group_of, 1, arena);
    if (!usage)
        return hs_error_no_memory();
    subject->usage = usage->usage;
    subject->tensors = usage->tensors;
    hs_histograms_fill(heap, group_of, &subject->contents, 1, arena);
    subject->summary = hs_contents_summary(heap, position.node, subject, subject->contents, arena);
    hs_children_find(heap, group_of,
                     &(struct hs_parent){position, subject->steps, SUBJECT, subject->contents}, 1, arena);
    return NULL;
}

static struct hs_error *begin(const struct hs_heap *heap, const struct hs_holders *holders, hs_node node,
                              struct hs_report *report)
{
    report->inspection = hs_arena_alloc(&report->arena, 1, sizeof(*report->inspection));
    struct hs_contents *contents = hs_arena_alloc(&report->arena, 1, sizeof(*contents));
    if (!report->inspection || !contents)
        return hs_error_no_memory();
    report->inspection->address = hs_graph_address(&heap->graph, node);
    report->inspection->subject.contents = contents;
    hs_holder_describe(heap, node, &report->arena, &report->inspection->subject);
    hs_chains_find(heap, &holders->places, node, full_search, &report->arena, contents);
    return NULL;
}

struct hs_error *hs_inspect_path(const struct hs_heap *heap, const struct hs_holders *holders,
                                 const char *path, struct hs_report *report)
{
    struct hs_lookup found = {0};
    HS_TRY(hs_lookup_path(heap, holders, path, &report->arena, &found));
    HS_TRY(begin(heap, holders, found.position.node, report));
    HS_AUTO_FREE uint32_t *group_of = hs_groups_create(heap);
    if (!group_of)
        return hs_error_no_memory();
    struct hs_holder *subject = &report->inspection->subject;
    subject->steps = found.path;
    subject->path = found.typed;
    subject->root = hs_root_name(holders->places.tree.items[found.place].root);
    subject->location = hs_source_of(heap, &holders->places, found.place, &report->arena).location;
    if (!found.is_a_place || !select_rows(heap, holders, found.place, report, group_of))
        select_retained(heap, found.position.node, group_of);
    HS_TRY(describe(heap, found.position, group_of, report));
    /* A pattern's node is only the first of those that it stands for. */
    if (found.is_a_place && holders->places.tree.items[found.place].pattern.count) {
        struct hs_holder whole = {0};
        hs_holder_name(heap, &holders->places, found.place, &report->arena, &whole);
        subject->length = whole.length;
        subject->capacity = whole.capacity;
        subject->contents->children.count = 0;
    }
    return NULL;
}

struct hs_error *hs_inspect_address(const struct hs_heap *heap, const struct hs_holders *holders,
                                    hs_addr address, struct hs_report *report)
{
    hs_node node = HS_NO_NODE;
    HS_TRY(hs_lookup_address(heap, address, &node));
    HS_TRY(begin(heap, holders, node, report));
    HS_AUTO_FREE uint32_t *group_of = hs_groups_create(heap);
    if (!group_of)
        return hs_error_no_memory();
    struct hs_holder *subject = &report->inspection->subject;
    const struct hs_holder *row = &report->holders.items[heap->holder_of[node]];
    if (subject->contents->kept_by.count)
        hs_vec_each (step, &subject->contents->kept_by.items[0].steps)
            subject->steps = hs_path_extend(&report->arena, subject->steps, step->step);
    else
        subject->steps = row->steps;
    subject->path = hs_path_print(&report->arena, subject->steps);
    subject->root = row->root;
    report->inspection->is_why = true;
    select_retained(heap, node, group_of);
    return describe(heap, hs_position_at(node), group_of, report);
}
