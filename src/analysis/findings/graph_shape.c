#include "analysis/findings/graph_shape.h"

enum {
    MOST_OPERATIONS_COMPARED = 200000,
    LAST_OPERATIONS = 3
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

static bool is_used_by_an_operation(const struct hs_heap *heap, hs_node node)
{
    hs_each_referrer (referrer, &heap->referrers, node)
        if (hs_heap_kind(heap, referrer->node) == HS_KIND_AUTOGRAD)
            return true;
    return false;
}

static bool is_accumulator(const struct hs_heap *heap, hs_node node)
{
    struct hs_autograd_facts facts;
    return hs_torch_autograd_facts(heap->torch, node, &facts) && facts.is_accumulator;
}

/* Accumulators are shared by every graph, so they may be in any row. Only much-used nodes need a look. */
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
    struct hs_graph_shape shape = {.oldest_head = HS_NO_NODE,
                                   .newest_head = HS_NO_NODE,
                                   .oldest = UINT64_MAX,
                                   .oldest_head_number = UINT64_MAX};
    HS_CLEANUP(hs_map_deinit) struct hs_map versions = {0};
    HS_CLEANUP(hs_map_deinit) struct hs_map seen = {0};
    uint64_t newest_head = 0;
    hs_vec_each (node, &suspect->autograd_nodes) {
        if (hs_vec_last(&suspect->autograd_nodes) - node >= HS_HEAP_LOOKAHEAD)
            hs_heap_prefetch(inquiry->heap, node[HS_HEAP_LOOKAHEAD]);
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
        shape.combined_heads += is_used_by_an_operation(inquiry->heap, *node);
        if (facts.sequence_number <= shape.oldest_head_number) {
            shape.oldest_head_number = facts.sequence_number;
            shape.oldest_head = *node;
        }
        if (facts.sequence_number >= newest_head) {
            newest_head = facts.sequence_number;
            shape.newest_head = *node;
        }
    }
    shape.weight_versions = (int64_t)versions.count;
    return shape;
}

/* Adds the operations that `start` leads to, in any row, and their accumulators to `leaves`. Gives how many
 * of the operations are in `other`. Either may be NULL. */
static size_t collect_operations(const struct hs_heap *heap, hs_node start, struct hs_map *seen,
                                 const struct hs_map *other, struct hs_map *leaves)
{
    HS_AUTO_VEC hs_nodes stack = {0};
    size_t shared = 0;
    hs_vec_push(&stack, start);
    hs_map_set(seen, start, true);
    while (stack.count && seen->count < MOST_OPERATIONS_COMPARED) {
        hs_node node = hs_vec_pop(&stack);
        shared += other && hs_map_find(other, node);
        hs_graph_each_edge (edge, &heap->graph, node) {
            hs_node next = hs_heap_content(heap, edge);
            if (next == HS_NO_NODE || hs_heap_kind(heap, next) != HS_KIND_AUTOGRAD || hs_map_find(seen, next))
                continue;
            if (!is_accumulator(heap, next)) {
                if (hs_map_set(seen, next, true))
                    hs_vec_push(&stack, next);
            } else if (leaves) {
                hs_map_set(leaves, next, true);
            }
        }
    }
    return shared;
}

bool hs_graphs_are_separate(const struct hs_heap *heap, hs_node older, hs_node newer)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map of_older = {0};
    HS_CLEANUP(hs_map_deinit) struct hs_map of_newer = {0};
    collect_operations(heap, older, &of_older, NULL, NULL);
    size_t shared = collect_operations(heap, newer, &of_newer, &of_older, NULL);
    return of_newer.count < MOST_OPERATIONS_COMPARED && shared <= of_older.count / 2;
}

bool hs_follows_one_parameter(const struct hs_heap *heap, hs_node head)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map operations = {0};
    HS_CLEANUP(hs_map_deinit) struct hs_map leaves = {0};
    collect_operations(heap, head, &operations, NULL, &leaves);
    return operations.count < MOST_OPERATIONS_COMPARED && leaves.count <= 2;
}

static bool is_operation(const struct hs_heap *heap, hs_node node, const char *name)
{
    return hs_starts_with(hs_graph_type(&heap->graph, node)->name, name);
}

static hs_node first_operand(const struct hs_heap *heap, hs_node node)
{
    hs_graph_each_edge (edge, &heap->graph, node) {
        hs_node next = hs_heap_content(heap, edge);
        if (next != HS_NO_NODE && hs_heap_kind(heap, next) == HS_KIND_AUTOGRAD)
            return next;
    }
    return HS_NO_NODE;
}

bool hs_is_log_probability(const struct hs_heap *heap, hs_node head)
{
    for (int step = 0; step < LAST_OPERATIONS && head != HS_NO_NODE; step++, head = first_operand(heap, head))
        if (is_operation(heap, head, "GatherBackward") || is_operation(heap, head, "LogBackward"))
            return true;
    return false;
}

static bool is_addition(const struct hs_heap *heap, hs_node node)
{
    return is_operation(heap, node, "AddBackward") || is_operation(heap, node, "CatBackward");
}

/* The loss of an unrolled sequence is a long sum too, but there each term leads on into the ones before it.
 */
int64_t hs_count_separate_terms(const struct hs_inquiry *inquiry, const struct hs_suspect *suspect,
                                hs_node head)
{
    const struct hs_heap *heap = inquiry->heap;
    int64_t terms = 0;
    hs_node newest_term = HS_NO_NODE;
    hs_node oldest_term = HS_NO_NODE;
    for (hs_node sum = head; sum != HS_NO_NODE && is_addition(heap, sum) && terms < suspect->graph_nodes;
         terms++) {
        hs_node earlier = HS_NO_NODE;
        hs_graph_each_edge (edge, &heap->graph, sum) {
            hs_node next = hs_heap_content(heap, edge);
            if (!is_suspects_node(inquiry, suspect, next))
                continue;
            if (earlier == HS_NO_NODE && is_addition(heap, next))
                earlier = next;
            else
                oldest_term = next;
        }
        if (newest_term == HS_NO_NODE)
            newest_term = oldest_term;
        sum = earlier;
    }
    return newest_term != HS_NO_NODE && hs_graphs_are_separate(heap, oldest_term, newest_term) ? terms : 0;
}
