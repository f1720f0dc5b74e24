/* What the rules in this folder share. To add a finding, write a rule and list it in findings.c. */
#pragma once

#include "analysis/holders/holders.h"
#include "base/units.h"

/* A holder worth a look: all the rows that bear one variable's name. */
struct hs_suspect {
    struct hs_holder *holder; /* the largest of them */
    uint32_t place;
    hs_node head;
    enum hs_root root;
    int64_t tensor_bytes, host_bytes, graph_nodes;
    hs_nodes autograd_nodes;
    bool is_explained; /* a rule has spoken, so later ones keep quiet */
};

struct hs_inquiry {
    const struct hs_heap *heap;
    const struct hs_holders *holders;
    struct hs_report *report;
    HS_VEC(struct hs_suspect) suspects; /* largest first */
    uint32_t *suspect_of_row;           /* or HS_NO_GROUP */
};

static inline uint32_t hs_suspect_of(const struct hs_inquiry *inquiry, hs_node node)
{
    return inquiry->suspect_of_row[inquiry->heap->holder_of[node]];
}

static inline int64_t hs_suspect_bytes(const struct hs_suspect *suspect)
{
    return suspect->tensor_bytes + suspect->host_bytes;
}

static inline bool hs_suspect_is_in_optimizer(const struct hs_inquiry *inquiry,
                                              const struct hs_suspect *suspect)
{
    const struct hs_places *places = &inquiry->holders->places;
    uint32_t owner = hs_place_owner(places, suspect->place);
    return owner != HS_NO_PLACE &&
           hs_heap_has_flag(inquiry->heap, places->tree.items[owner].position.node, HS_TYPE_OPTIMIZER);
}

/* `format` makes the message. `bytes` is what the fix would free. */
void hs_accuse(struct hs_inquiry *inquiry, struct hs_suspect *suspect, const char *kind, int64_t bytes,
               const char *fix, const char *format, ...) HS_PRINTF(6, 7);

void hs_find_cycles(struct hs_inquiry *inquiry);
void hs_find_tracebacks(struct hs_inquiry *inquiry);
void hs_find_stale_optimizer_state(struct hs_inquiry *inquiry);
void hs_find_kept_graphs(struct hs_inquiry *inquiry);
void hs_find_pinning_views(struct hs_inquiry *inquiry);
