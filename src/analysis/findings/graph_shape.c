#include "analysis/findings/graph_shape.h"

/* The newest term of a sum may be this many times the average size, and still be separate from the others. */
enum {
    LARGEST_TERM = 3
};

static bool is_suspects_node(const struct hs_inquiry *inquiry, const struct hs_suspect *suspect, hs_node node)
{
    return node != HS_NO_NODE && hs_heap_kind(inquiry->heap, node) == HS_KIND_AUTOGRAD &&
           hs_suspect_of(inquiry, node) == (uint32_t)(suspect - inquiry->suspects.items);
}

static int64_t count_users(const struct hs_inquiry *inquiry, const struct hs_suspect *suspect, hs_node node)
{
    int64_t users = 0;
    hs_each_referrer (referrer, &inquiry->heap->referrers, node)
        users += is_suspects_node(inquiry, suspect, referrer->node);
    return users;
}

static bool is_a_grad_fn(const struct hs_heap *heap, hs_node node)
{
    hs_each_referrer (referrer, &heap->referrers, node)
        if (hs_heap_kind(heap, referrer->node) != HS_KIND_AUTOGRAD)
            return true;
    return false;
}

static bool is_accumulator(const struct hs_heap *heap, hs_node node)
{
    struct hs_autograd_facts facts;
    return hs_torch_autograd_facts(heap->torch, node, &facts) && facts.is_accumulator;
}

/* Accumulators are shared by every graph, so they may be in any row. Only well-used nodes need a look. */
static void count_parameter_uses(const struct hs_inquiry *inquiry, const struct hs_suspect *suspect,
                                 hs_node node, struct hs_map *seen, struct hs_graph_shape *shape)
{
    const struct hs_heap *heap = inquiry->heap;
    hs_graph_each_edge (edge, &heap->graph, node) {
        hs_node next = hs_heap_content(heap, edge);
        if (next == HS_NO_NODE || hs_referrer_count(&heap->referrers, next) <= shape->parameter_uses ||
            hs_heap_kind(heap, next) != HS_KIND_AUTOGRAD || hs_map_find(seen, next) ||
            !hs_map_set(seen, next, true))
            continue;
        int64_t uses = is_accumulator(heap, next) ? count_users(inquiry, suspect, next) : 0;
        shape->parameter_uses = HS_MAX(shape->parameter_uses, uses);
    }
}

struct hs_graph_shape hs_graph_shape_of(const struct hs_inquiry *inquiry, const struct hs_suspect *suspect)
{
    struct hs_graph_shape shape = {.newest_head = HS_NO_NODE, .oldest = UINT64_MAX};
    HS_CLEANUP(hs_map_deinit) struct hs_map versions = {0};
    HS_CLEANUP(hs_map_deinit) struct hs_map seen = {0};
    uint64_t newest_head = 0;
    hs_vec_each (node, &suspect->autograd_nodes) {
        struct hs_autograd_facts facts;
        if (!hs_torch_autograd_facts(inquiry->heap->torch, *node, &facts) || facts.is_accumulator)
            continue;
        shape.saved += facts.saved_count;
        shape.freed += facts.freed_count;
        shape.oldest = HS_MIN(shape.oldest, facts.sequence_number);
        shape.newest = HS_MAX(shape.newest, facts.sequence_number);
        hs_map_set(&versions, facts.newest_saved_version, true);
        count_parameter_uses(inquiry, suspect, *node, &seen, &shape);
        if (count_users(inquiry, suspect, *node) || !is_a_grad_fn(inquiry->heap, *node))
            continue;
        shape.heads++;
        if (facts.sequence_number >= newest_head) {
            newest_head = facts.sequence_number;
            shape.newest_head = *node;
        }
    }
    shape.weight_versions = (int64_t)versions.count;
    return shape;
}

/* Whether more than `most` of the suspect's nodes can be reached from `start`. */
static bool reaches_more_than(const struct hs_inquiry *inquiry, const struct hs_suspect *suspect,
                              hs_node start, size_t most)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map seen = {0};
    HS_AUTO_VEC hs_nodes stack = {0};
    hs_vec_push(&stack, start);
    while (stack.count && seen.count <= most) {
        hs_node node = hs_vec_pop(&stack);
        hs_graph_each_edge (edge, &inquiry->heap->graph, node) {
            hs_node next = hs_heap_content(inquiry->heap, edge);
            if (is_suspects_node(inquiry, suspect, next) && !hs_map_find(&seen, next) &&
                hs_map_set(&seen, next, true))
                hs_vec_push(&stack, next);
        }
    }
    return seen.count > most;
}

static bool is_addition(const struct hs_heap *heap, hs_node node)
{
    return hs_starts_with(hs_graph_type(&heap->graph, node)->name, "AddBackward") ||
           hs_starts_with(hs_graph_type(&heap->graph, node)->name, "CatBackward");
}

/* The loss of an unrolled sequence is a long sum too, but there each term leads on into the ones before it.
 */
int64_t hs_count_separate_terms(const struct hs_inquiry *inquiry, const struct hs_suspect *suspect,
                                hs_node head)
{
    const struct hs_heap *heap = inquiry->heap;
    int64_t terms = 0;
    hs_node newest_term = HS_NO_NODE;
    for (hs_node sum = head; sum != HS_NO_NODE && is_addition(heap, sum) && terms < suspect->graph_nodes;
         terms++) {
        hs_node earlier = HS_NO_NODE;
        hs_graph_each_edge (edge, &heap->graph, sum) {
            hs_node next = hs_heap_content(heap, edge);
            if (!is_suspects_node(inquiry, suspect, next))
                continue;
            if (earlier == HS_NO_NODE && is_addition(heap, next))
                earlier = next;
            else if (newest_term == HS_NO_NODE)
                newest_term = next;
        }
        sum = earlier;
    }
    if (!terms || newest_term == HS_NO_NODE)
        return 0;
    size_t largest = (size_t)(LARGEST_TERM * suspect->graph_nodes / terms);
    return reaches_more_than(inquiry, suspect, newest_term, largest) ? 0 : terms;
}
