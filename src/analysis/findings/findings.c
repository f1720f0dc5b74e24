#include "analysis/findings/findings.h"

#include "analysis/findings/rules.h"
#include "analysis/groups.h"

enum {
    MOST_OF_A_KIND = 3
};

/* The more particular a cause, the earlier its rule. */
static void (*const rules[])(struct hs_inquiry *) = {
    hs_find_cycles,      hs_find_tracebacks,    hs_find_stale_optimizer_state,
    hs_find_kept_graphs, hs_find_pinning_views,
};

void hs_accuse(struct hs_inquiry *inquiry, struct hs_suspect *suspect, const char *kind, int64_t bytes,
               const char *fix, const char *format, ...)
{
    size_t alike = 0;
    hs_vec_each (finding, &inquiry->report->findings)
        alike += strcmp(finding->kind, kind) == 0;
    suspect->is_explained = true;
    if (alike >= MOST_OF_A_KIND)
        return;
    HS_AUTO_TEXT struct hs_text message = {0};
    HS_TEXT_PRINTF_REST(&message, format);
    hs_report_add_finding(inquiry->report, (struct hs_finding){.kind = kind,
                                                               .path = suspect->holder->path,
                                                               .message = hs_text_string(&message),
                                                               .fix = fix,
                                                               .location = suspect->holder->location,
                                                               .function = suspect->holder->function,
                                                               .bytes = bytes});
}

static void gather_suspects(struct hs_inquiry *inquiry)
{
    const struct hs_holders *holders = inquiry->holders;
    HS_CLEANUP(hs_map_deinit) struct hs_map suspect_of_place = {0};
    for (size_t index = 0; index < holders->rows.count; index++) {
        const struct hs_row *row = &holders->rows.items[index];
        const struct hs_place *place = hs_holder_place(holders, index);
        if (!hs_map_find(&suspect_of_place, row->place) && hs_holder_is_prominent(holders, index) &&
            hs_vec_push(&inquiry->suspects,
                        (struct hs_suspect){.holder = &inquiry->report->holders.items[index],
                                            .place = row->place,
                                            .head = place->position.node,
                                            .root = place->root}))
            hs_map_set(&suspect_of_place, row->place, inquiry->suspects.count - 1);
        const uint64_t *found = hs_map_find(&suspect_of_place, row->place);
        inquiry->suspect_of_row[index] = found ? (uint32_t)*found : HS_NO_GROUP;
        if (!found || *found >= inquiry->suspects.count)
            continue;
        struct hs_suspect *suspect = &inquiry->suspects.items[*found];
        suspect->tensor_bytes += row->tensor_bytes;
        suspect->host_bytes += row->host_bytes;
        suspect->graph_nodes += row->graph_nodes;
    }
    for (hs_node node = 0; node < inquiry->heap->graph.nodes.count; node++)
        if (hs_heap_kind(inquiry->heap, node) == HS_KIND_AUTOGRAD &&
            hs_suspect_of(inquiry, node) != HS_NO_GROUP)
            hs_vec_push(&inquiry->suspects.items[hs_suspect_of(inquiry, node)].autograd_nodes, node);
}

/* What the judge of growth needs to know, when the heap is gone. */
static void classify(const struct hs_inquiry *inquiry, struct hs_suspect *suspect)
{
    suspect->holder->is_librarys = !inquiry->holders->places.tree.items[suspect->place].is_users;
    suspect->holder->is_working_set |= hs_heap_has_flag(inquiry->heap, suspect->head, HS_TYPE_MODEL) ||
                                       hs_suspect_is_in_optimizer(inquiry, suspect);
}

void hs_findings_make(const struct hs_heap *heap, const struct hs_holders *holders, struct hs_report *report)
{
    HS_AUTO_FREE uint32_t *suspect_of_row = hs_alloc(holders->rows.count, sizeof(uint32_t));
    if (!suspect_of_row)
        return;
    struct hs_inquiry inquiry = {
        .heap = heap, .holders = holders, .report = report, .suspect_of_row = suspect_of_row};
    gather_suspects(&inquiry);
    for (size_t rule = 0; rule < HS_COUNT(rules); rule++)
        rules[rule](&inquiry);
    hs_vec_each (suspect, &inquiry.suspects) {
        classify(&inquiry, suspect);
        hs_vec_deinit(&suspect->autograd_nodes);
    }
    hs_vec_deinit(&inquiry.suspects);
}
