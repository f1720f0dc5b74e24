#include "analysis/growth/per_call.h"

#include "base/hash.h"

enum {
    /* A collection counts if it gains an item at least once in this many calls. */
    MOST_CALLS_PER_ITEM = 3,
    /* Bytes count only at an even pace. Caches that are warming up gain much at first, and then little. */
    MOST_UNEVENNESS = 8,
    /* An object with more references is a collection, and its items have no names to offer. */
    MOST_ATTRIBUTES = 1024,
};

/* One reference of an object at the first look, and what it led to. */
struct hs_first_reference {
    hs_edge_label label;
    struct hs_kept kept;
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

static void add_kept(struct hs_kept *sum, const struct hs_kept *part)
{
    sum->bytes += part->bytes;
    sum->tensor_bytes += part->tensor_bytes;
    sum->tensors += part->tensors;
    sum->graph_nodes += part->graph_nodes;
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
        add_kept(&look->rows[heap->holder_of[node]], &own);
        add_kept(&look->nodes[node], &own);
        add_kept(&look->nodes[heap->dominators.parent[node]], &look->nodes[node]);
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

/* What `edge` of `owner` leads to, if that is the owner's alone and the label means the same at each look. */
static hs_node own_child(const struct hs_heap *heap, hs_node owner, uint32_t edge)
{
    enum hs_spelling spelling = hs_edge_spelling(heap->graph.edge_labels.items[edge]);
    hs_node child = hs_heap_content(heap, edge);
    bool is_stable = spelling == HS_EDGE_HIDDEN ? hs_heap_role(heap, owner) == HS_ROLE_CELL
                                                : spelling != HS_EDGE_FIELD && spelling != HS_EDGE_MEMBER;
    return is_stable && child != HS_NO_NODE && heap->dominators.parent[child] == owner ? child : HS_NO_NODE;
}

static void start_object(struct hs_tracker *tracker, const struct look *look, hs_node node)
{
    const struct hs_graph *graph = &look->heap->graph;
    struct hs_candidate object = start_tracking(look->nodes[node]);
    object.address = hs_graph_address(graph, node);
    object.type = type_of(look->heap, node);
    object.first_reference = (uint32_t)tracker->references.count;
    hs_graph_each_edge (edge, graph, node) {
        hs_node child = own_child(look->heap, node, edge);
        if (child != HS_NO_NODE && graph->nodes.items[node].edge_count <= MOST_ATTRIBUTES)
            object.reference_count +=
                hs_vec_push(&tracker->references,
                            (struct hs_first_reference){graph->edge_labels.items[edge], look->nodes[child]});
    }
    hs_vec_push(&tracker->objects, object);
}

static void start(struct hs_tracker *tracker, const struct look *look, const struct hs_report *report)
{
    for (hs_node node = 1; node < look->heap->graph.nodes.count; node++)
        if (look->is_counted[node] && hs_graph_address(&look->heap->graph, node) &&
            hs_heap_kind(look->heap, node) <= HS_KIND_FRAME)
            start_object(tracker, look, node);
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

static bool advance_object(struct hs_candidate *object, const struct look *look, int64_t calls)
{
    const struct hs_heap *heap = look->heap;
    hs_node owner = hs_graph_find(&heap->graph, object->address);
    if (owner == HS_NO_NODE)
        return false;
    hs_node node = object->is_reference ? HS_NO_NODE : owner;
    if (object->is_reference)
        hs_graph_each_edge (edge, &heap->graph, owner)
            if (heap->graph.edge_labels.items[edge] == object->label)
                node = own_child(heap, owner, edge);
    object->index = node;
    return node != HS_NO_NODE && advance(object, look->nodes[node], calls) &&
           type_of(heap, owner) == object->type;
}

/* References become candidates at the second look, when few objects are left. */
static void advance_objects(struct hs_tracker *tracker, const struct look *look, int64_t calls)
{
    __typeof__(tracker->objects) rising = {0};
    hs_vec_each (object, &tracker->objects) {
        if (!advance_object(object, look, calls) || !hs_vec_push(&rising, *object) || tracker->looks > 1)
            continue;
        for (uint32_t index = 0; !object->gains_items && index < object->reference_count; index++) {
            const struct hs_first_reference *first =
                &tracker->references.items[object->first_reference + index];
            struct hs_candidate reference = start_tracking(first->kept);
            reference.address = object->address;
            reference.type = object->type;
            reference.is_reference = true;
            reference.label = first->label;
            if (advance_object(&reference, look, calls))
                hs_vec_push(&rising, reference);
        }
    }
    hs_vec_deinit(&tracker->objects);
    hs_vec_deinit(&tracker->references);
    tracker->objects = rising;
}

/* A chain gets a row of its own only once it is some items long, which may be after the first look. */
static void start_late_rows(struct hs_tracker *tracker, const struct hs_report *report)
{
    HS_CLEANUP(hs_string_map_deinit) struct hs_string_map known = {0};
    hs_vec_each (row, &tracker->rows)
        hs_string_map_insert(&known, row->path);
    hs_vec_each (holder, &report->holders) {
        if (hs_string_map_find(&known, holder->path))
            continue;
        struct hs_candidate row = start_tracking((struct hs_kept){0});
        row.path = hs_arena_string(&tracker->arena, holder->path);
        hs_string_map_insert(&known, holder->path);
        hs_vec_push(&tracker->rows, row);
    }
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
    if (tracker->looks == 1)
        start_late_rows(tracker, report);
    if (tracker->looks) {
        advance_objects(tracker, &look, options->calls);
        advance_rows(tracker, &look, report, options->calls);
    } else {
        start(tracker, &look, report);
    }
    tracker->looks++;
    return NULL;
}

void hs_tracker_deinit(struct hs_tracker *tracker)
{
    hs_vec_deinit(&tracker->objects);
    hs_vec_deinit(&tracker->rows);
    hs_vec_deinit(&tracker->references);
    hs_arena_deinit(&tracker->arena);
}
