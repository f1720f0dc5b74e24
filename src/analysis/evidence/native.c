/* Measures what the native scan found: the rows that no object keeps, leaked references, and Arrow's slices.
 */
#include "analysis/evidence/survey.h"
#include "analysis/native_rows.h"

static struct hs_subtotal commonest_kind(const struct hs_survey *survey, hs_node node, int64_t *blocks)
{
    const struct hs_native_kind *largest = NULL;
    hs_vec_each (kind, &survey->heap->native.kinds) {
        if (kind->owner != node)
            continue;
        *blocks += (int64_t)kind->count;
        largest = !largest || kind->bytes > largest->bytes ? kind : largest;
    }
    if (!largest)
        return (struct hs_subtotal){.name = ""};
    return (struct hs_subtotal){hs_native_kind_name(survey->heap, largest, &survey->report->arena),
                                (int64_t)largest->count, (int64_t)largest->bytes};
}

static void describe_roots(const struct hs_survey *survey)
{
    hs_vec_each (root, &survey->heap->native.roots) {
        struct hs_surveyed *owner = hs_survey_owner(survey, root->node);
        if (!owner || owner->node != root->node)
            continue;
        struct hs_native_row *row = &owner->measures.native;
        *row = (struct hs_native_row){.keeper = root->keeper, .purpose = hs_native_purpose_of(root)};
        if (root->keeper >= HS_KEPT_DOUBTFULLY)
            row->commonest = commonest_kind(survey, root->node, &row->blocks);
    }
}

static void add_sliced_buffers(const struct hs_survey *survey)
{
    hs_vec_each (buffer, &survey->heap->native.sliced_buffers) {
        struct hs_surveyed *owner = hs_survey_owner(survey, buffer->owner);
        if (!owner || buffer->viewed_bytes > buffer->bytes / HS_SMALL_VIEW_SHARE)
            continue;
        struct hs_pinned_buffers *pinned = &owner->measures.pinned;
        pinned->count++;
        pinned->of_arrow++;
        pinned->bytes += (int64_t)buffer->bytes;
        pinned->viewed_bytes += (int64_t)buffer->viewed_bytes;
    }
}

/* An object whose count is above zero, though no object refers to it and no native memory points to it. */
static bool is_leaked(const struct hs_heap *heap, const struct hs_root_entry *root)
{
    return root->root == HS_ROOT_NATIVE && root->node < heap->native.walked_nodes &&
           hs_heap_kind(heap, root->node) == HS_KIND_OBJECT && !heap->native.is_pointed_to[root->node] &&
           heap->graph.nodes.items[root->node].references != HS_UNCOUNTED;
}

static void count_leaked_references(const struct hs_survey *survey)
{
    const struct hs_heap *heap = survey->heap;
    struct hs_report *report = survey->report;
    HS_AUTO_VEC HS_VEC(struct hs_leaked_objects) leaks = {0};
    HS_CLEANUP(hs_string_map_deinit) struct hs_string_map positions = {0};
    hs_vec_each (root, &heap->graph.roots) {
        const char *type = hs_graph_type(&heap->graph, root->node)->name;
        uint64_t *position = is_leaked(heap, root) ? hs_string_map_insert(&positions, type) : NULL;
        if (position && !*position &&
            hs_vec_push(&leaks,
                        (struct hs_leaked_objects){.objects.name = hs_arena_string(&report->arena, type)}))
            *position = leaks.count;
        if (!position || !*position || !leaks.items)
            continue;
        struct hs_leaked_objects *leak = &leaks.items[*position - 1];
        /* The rows are ordered by size, so the first is the largest. */
        const struct hs_holder *holder = &report->holders.items[heap->holder_of[root->node]];
        leak->holder = leak->holder && leak->holder < holder ? leak->holder : holder;
        leak->objects.count++;
        leak->objects.bytes += (int64_t)heap->retained[root->node];
    }
    hs_list_copy(&report->arena, &report->evidence->leaked, &leaks);
}

void hs_survey_native(const struct hs_survey *survey)
{
    describe_roots(survey);
    add_sliced_buffers(survey);
    if (survey->heap->native.is_complete)
        count_leaked_references(survey);
}
