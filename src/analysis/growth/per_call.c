#include "analysis/growth/per_call.h"

#include "analysis/holders/source.h"
#include "analysis/inspect/chains.h"
#include "base/hash.h"

enum {
    /* A collection counts if it gains an item at least once in this many calls. */
    MOST_CALLS_PER_ITEM = 3,
    /* Bytes count only at an even pace. Caches that are warming up gain much at first, and then little. */
    MOST_UNEVENNESS = 8,
    /* An object with more references is a collection, and its items have no names to offer. */
    MOST_ATTRIBUTES = 1024,
    /* An lru_cache has its bound on the wrapper, which dominates its dict. */
    BOUND_SEARCH_DEPTH = 2,
    MOST_RISERS = 100,
};
static const struct hs_chain_limits best_chain = {.chains = 1, .nodes = SIZE_MAX};

/* An object or a row that has risen at every look so far. */
struct hs_candidate {
    hs_addr address;
    const char *path; /* of a row */
    uint64_t type;    /* a hash of its name */
    uint32_t index;   /* its node or its row, at the latest look */
    bool gains_items;
    int64_t least_gain, most_gain; /* in bytes, from one look to the next */
    struct hs_kept first, last;
    /* The bytes behind each of its references, from the second look on; INT64_MAX for one that did not rise.
     */
    HS_LIST(int64_t) references;
};

struct look {
    const struct hs_heap *heap;
    struct hs_kept *nodes, *rows;
    bool *is_counted;
};

static void look_deinit(struct look *look)
{
    hs_free(look->nodes);
    hs_free(look->rows);
    hs_free(look->is_counted);
}

/* Marks what can be reached without passing through an ignored object. */
static void mark_counted(struct look *look, const struct hs_per_call_options *options)
{
    const struct hs_graph *graph = &look->heap->graph;
    HS_AUTO_VEC hs_nodes ignored = {0};
    HS_AUTO_VEC hs_nodes stack = {0};
    hs_vec_each (address, &options->ignored) {
        hs_node node = hs_graph_find(graph, *address);
        if (node != HS_NO_NODE && hs_vec_push(&ignored, node))
            look->is_counted[node] = true;
    }
    look->is_counted[HS_TOP_NODE] = true;
    for (hs_vec_push(&stack, HS_TOP_NODE); stack.count;) {
        hs_node node = hs_vec_pop(&stack);
        hs_graph_each_edge (edge, graph, node) {
            hs_node next = graph->edge_targets.items[edge];
            if (!(graph->edge_labels.items[edge] & HS_EDGE_DROPPED) && !look->is_counted[next]) {
                look->is_counted[next] = true;
                hs_vec_push(&stack, next);
            }
        }
    }
    hs_vec_each (node, &ignored)
        look->is_counted[*node] = false;
}

static void add_kept(struct hs_kept *sum, const struct hs_kept *part, int64_t sign)
{
    sum->bytes += sign * part->bytes;
    sum->tensor_bytes += sign * part->tensor_bytes;
    sum->tensors += sign * part->tensors;
    sum->graph_nodes += sign * part->graph_nodes;
}

static void measure(struct look *look)
{
    const struct hs_heap *heap = look->heap;
    for (size_t index = heap->dominators.count; index-- > 1;) {
        hs_node node = heap->dominators.order[index];
        if (!look->is_counted[node])
            continue;
        int64_t payload = (int64_t)hs_heap_payload(heap, node);
        struct hs_kept own = {.bytes = (int64_t)heap->host_bytes[node] + payload,
                              .tensor_bytes = payload,
                              .tensors = hs_heap_kind(heap, node) == HS_KIND_TENSOR,
                              .graph_nodes = hs_heap_kind(heap, node) == HS_KIND_AUTOGRAD};
        add_kept(&look->rows[heap->holder_of[node]], &own, 1);
        add_kept(&look->nodes[node], &own, 1);
        add_kept(&look->nodes[heap->dominators.parent[node]], &look->nodes[node], 1);
        if (hs_heap_is_collection(heap, node))
            look->nodes[node].items = hs_heap_length(heap, node);
    }
}

static uint64_t type_of(const struct hs_heap *heap, hs_node node)
{
    return hs_hash_string(hs_graph_type(&heap->graph, node)->name);
}

static struct hs_candidate start_tracking(struct hs_kept kept)
{
    return (struct hs_candidate){.gains_items = true, .least_gain = INT64_MAX, .first = kept, .last = kept};
}

static void start(struct hs_tracker *tracker, const struct look *look, const struct hs_report *report)
{
    for (hs_node node = 1; node < look->heap->graph.nodes.count; node++) {
        struct hs_candidate object = start_tracking(look->nodes[node]);
        object.address = hs_graph_address(&look->heap->graph, node);
        object.type = type_of(look->heap, node);
        if (object.address && look->is_counted[node] && hs_heap_kind(look->heap, node) <= HS_KIND_FRAME)
            hs_vec_push(&tracker->objects, object);
    }
    for (size_t index = 0; index < report->holders.count; index++) {
        struct hs_candidate row = start_tracking(look->rows[index]);
        row.path = hs_arena_string(&tracker->arena, report->holders.items[index].path);
        hs_vec_push(&tracker->rows, row);
    }
}

/* False once it can no longer be growing with every call. */
static bool advance(struct hs_candidate *tracked, struct hs_kept now, int64_t calls)
{
    tracked->gains_items &= now.items - tracked->last.items >= HS_MAX(calls / MOST_CALLS_PER_ITEM, 1);
    tracked->least_gain = HS_MIN(tracked->least_gain, now.bytes - tracked->last.bytes);
    tracked->most_gain = HS_MAX(tracked->most_gain, now.bytes - tracked->last.bytes);
    tracked->last = now;
    return tracked->gains_items ||
           (tracked->least_gain >= calls && tracked->most_gain / MOST_UNEVENNESS <= tracked->least_gain);
}

/* `self.text += line` makes a new object at each call, which only the attribute's position can follow. */
static void follow_references(struct hs_tracker *tracker, struct hs_candidate *object, const struct look *look)
{
    const struct hs_node_info *info = &look->heap->graph.nodes.items[object->index];
    if (tracker->looks == 1 && !object->gains_items && info->edge_count <= MOST_ATTRIBUTES) {
        object->references.items = hs_arena_alloc(&tracker->arena, info->edge_count, sizeof(int64_t));
        object->references.count = object->references.items ? info->edge_count : 0;
    }
    if (object->references.count != info->edge_count)
        object->references.count = 0;
    for (uint32_t index = 0; index < object->references.count; index++) {
        hs_node child = hs_heap_content(look->heap, info->first_edge + index);
        bool is_own = child != HS_NO_NODE && look->heap->dominators.parent[child] == object->index;
        int64_t *bytes = &object->references.items[index];
        *bytes = is_own && look->nodes[child].bytes > *bytes ? look->nodes[child].bytes : INT64_MAX;
    }
}

static void advance_objects(struct hs_tracker *tracker, const struct look *look, int64_t calls)
{
    size_t kept = 0;
    hs_vec_each (object, &tracker->objects) {
        hs_node node = object->index = hs_graph_find(&look->heap->graph, object->address);
        if (node == HS_NO_NODE || !advance(object, look->nodes[node], calls) ||
            type_of(look->heap, node) != object->type)
            continue;
        follow_references(tracker, object, look);
        tracker->objects.items[kept++] = *object;
    }
    tracker->objects.count = kept;
}

static void advance_rows(struct hs_tracker *tracker, const struct look *look, const struct hs_report *report,
                         int64_t calls)
{
    HS_CLEANUP(hs_string_map_deinit) struct hs_string_map row_at = {0};
    for (size_t index = report->holders.count; index-- > 0;) {
        uint64_t *value = hs_string_map_insert(&row_at, report->holders.items[index].path);
        if (value)
            *value = index;
    }
    size_t kept = 0;
    hs_vec_each (row, &tracker->rows) {
        const uint64_t *index = hs_string_map_find(&row_at, row->path);
        row->index = index ? (uint32_t)*index : 0;
        if (index && advance(row, look->rows[*index], calls))
            tracker->rows.items[kept++] = *row;
    }
    tracker->rows.count = kept;
}

struct hs_error *hs_tracker_add(struct hs_tracker *tracker, const struct hs_per_call_options *options,
                                const struct hs_heap *heap, const struct hs_report *report)
{
    HS_CLEANUP(look_deinit)
    struct look look = {heap, hs_alloc(heap->graph.nodes.count, sizeof(struct hs_kept)),
                        hs_alloc(report->holders.count + 1, sizeof(struct hs_kept)),
                        hs_alloc(heap->graph.nodes.count, sizeof(bool))};
    if (!look.nodes || !look.rows || !look.is_counted)
        return hs_error_no_memory();
    mark_counted(&look, options);
    measure(&look);
    if (tracker->looks) {
        advance_objects(tracker, &look, options->calls);
        advance_rows(tracker, &look, report, options->calls);
    } else {
        start(tracker, &look, report);
    }
    tracker->looks++;
    return NULL;
}

static struct hs_kept gain_of(const struct hs_candidate *tracked)
{
    struct hs_kept gain = tracked->last;
    add_kept(&gain, &tracked->first, -1);
    gain.items = tracked->gains_items ? tracked->last.items - tracked->first.items : 0;
    return gain;
}

/* The object behind the reference that rose at every look, or HS_NO_NODE. */
static hs_node rising_attribute(const struct hs_heap *heap, const struct hs_candidate *object)
{
    for (uint32_t index = 0; index < object->references.count; index++)
        if (object->references.items[index] != INT64_MAX)
            return hs_heap_content(heap, heap->graph.nodes.items[object->index].first_edge + index);
    return HS_NO_NODE;
}

static struct hs_riser name_object(const struct hs_heap *heap, const struct hs_holders *holders, hs_node node,
                                   struct hs_report *report)
{
    struct hs_arena *arena = &report->arena;
    const struct hs_holder *row = &report->holders.items[heap->holder_of[node]];
    struct hs_riser riser = {.holder = {.root = row->root}};
    struct hs_holder *holder = &riser.holder;
    struct hs_contents contents = {0};
    hs_holder_describe(heap, node, arena, holder);
    hs_chains_find(heap, &holders->places, node, best_chain, arena, &contents);
    hs_vec_each (chain, &contents.kept_by)
        hs_vec_each (step, &chain->steps)
            holder->steps = hs_path_extend(arena, holder->steps, step->step);
    holder->steps = holder->steps.count ? holder->steps : row->steps;
    holder->path = hs_path_print(arena, holder->steps);
    hs_node above = heap->dominators.parent[node];
    for (int depth = 0; depth < BOUND_SEARCH_DEPTH && holder->capacity == HS_UNKNOWN; depth++) {
        if (hs_heap_role(heap, above) == HS_ROLE_FUNCTION)
            holder->capacity = hs_heap_capacity(heap, above);
        above = heap->dominators.parent[above];
    }
    hs_vec_each (binding, &holders->places.bindings) {
        if (binding->node != node || holder->location)
            continue;
        struct hs_source_line source = hs_source_of(heap, &holders->places, binding->place, arena);
        holder->location = source.location;
        holder->function = source.function;
    }
    return riser;
}

static int compare_gains(const void *left, const void *right)
{
    const struct hs_candidate *a = left;
    const struct hs_candidate *b = right;
    int order = HS_ORDER(b->gains_items, a->gains_items);
    return order ? order : HS_ORDER(gain_of(b).bytes, gain_of(a).bytes);
}

struct hs_error *hs_tracker_publish(const struct hs_tracker *tracker,
                                    const struct hs_per_call_options *options, const struct hs_heap *heap,
                                    const struct hs_holders *holders, struct hs_report *report)
{
    report->per_call = hs_arena_alloc(&report->arena, 1, sizeof(*report->per_call));
    HS_AUTO_FREE bool *has_riser_below = hs_alloc(heap->graph.nodes.count, sizeof(bool));
    if (!report->per_call || !has_riser_below)
        return hs_error_no_memory();
    report->per_call->calls = options->calls * (int64_t)(tracker->looks - 1);
    hs_vec_each (object, &tracker->objects)
        for (hs_node node = heap->dominators.parent[object->index]; !has_riser_below[node];
             node = heap->dominators.parent[node])
            has_riser_below[node] = true;

    /* An owner whose growth has no name of its own is passed over if a row can name it. */
    HS_AUTO_VEC HS_VEC(struct hs_riser) risers = {0};
    bool needs_rows = true;
    hs_vec_sort(&tracker->objects, compare_gains);
    hs_vec_each (object, &tracker->objects) {
        hs_node node = object->gains_items ? object->index : rising_attribute(heap, object);
        if ((has_riser_below[object->index] && !object->gains_items) || risers.count == MOST_RISERS ||
            (node == HS_NO_NODE && tracker->rows.count && hs_heap_role(heap, object->index) != HS_ROLE_OTHER))
            continue;
        struct hs_riser riser = name_object(heap, holders, node == HS_NO_NODE ? object->index : node, report);
        riser.gain = gain_of(object);
        hs_vec_push(&risers, riser);
        needs_rows = false;
    }
    /* What two variables share, or only native code holds, has no object above it to rise. */
    hs_vec_each (row, &tracker->rows)
        if (needs_rows)
            hs_vec_push(&risers, (struct hs_riser){report->holders.items[row->index], gain_of(row)});
    hs_list_copy(&report->arena, &report->per_call->risers, &risers);
    return NULL;
}

void hs_tracker_deinit(struct hs_tracker *tracker)
{
    hs_vec_deinit(&tracker->objects);
    hs_vec_deinit(&tracker->rows);
    hs_arena_deinit(&tracker->arena);
}
