/* Finds the large buffers, of tensors or of arrays, of which Python code can see only a small part. */
#include "analysis/evidence/survey.h"

enum {
    MOST_BASES = 8
};

struct viewing {
    const struct hs_heap *heap;
    struct hs_map viewed; /* from a buffer's node to the bytes of it that Python code can see */
    struct hs_map by_array;
};

static uint64_t buffer_bytes(const struct hs_heap *heap, hs_node buffer)
{
    return hs_heap_payload(heap, buffer) +
           (hs_heap_role(heap, buffer) == HS_ROLE_ARRAY ? heap->host_bytes[buffer] : 0);
}

/* The node whose memory an array or a tensor looks at. */
static hs_node buffer_of(const struct hs_heap *heap, hs_node view)
{
    struct hs_tensor_facts facts;
    for (int depth = 0; depth < MOST_BASES; depth++) {
        if (hs_heap_tensor_facts(heap, view, &facts))
            return facts.storage;
        hs_node base = HS_NO_NODE;
        hs_graph_each_edge (edge, &heap->graph, view)
            if (hs_heap_content(heap, edge) != HS_NO_NODE && hs_step_is_named(heap, edge, "base"))
                base = hs_heap_content(heap, edge);
        if (base == HS_NO_NODE)
            break;
        view = base;
    }
    return view;
}

/* False for a base that only its views refer to, since Python code cannot see its data. */
static bool is_visible_to_python(const struct hs_heap *heap, hs_node view)
{
    hs_each_referrer (referrer, &heap->referrers, view) {
        enum hs_role role = hs_heap_role(heap, referrer->node);
        if (hs_heap_kind(heap, referrer->node) <= HS_KIND_FRAME && role != HS_ROLE_TENSOR &&
            role != HS_ROLE_ARRAY)
            return true;
    }
    return false;
}

static void add_view(struct viewing *viewing, hs_node buffer, uint64_t bytes)
{
    if (buffer == HS_NO_NODE || buffer_bytes(viewing->heap, buffer) < HS_GRANULE)
        return;
    uint64_t *viewed = hs_map_insert(&viewing->viewed, buffer);
    if (viewed)
        *viewed += HS_MIN(bytes, buffer_bytes(viewing->heap, buffer));
}

static bool is_of_small_storage(const struct hs_heap *heap, hs_node view)
{
    hs_node storage = hs_torch_storage_of(&heap->graph, view);
    return storage != HS_NO_NODE && buffer_bytes(heap, storage) < HS_GRANULE;
}

static void measure_views(struct viewing *viewing)
{
    const struct hs_heap *heap = viewing->heap;
    HS_AUTO_TEXT struct hs_text description = {0};
    for (hs_node node = 0; node < heap->graph.nodes.count; node++) {
        enum hs_role role = hs_heap_role(heap, node);
        if ((role != HS_ROLE_TENSOR && role != HS_ROLE_ARRAY) || hs_heap_kind(heap, node) != HS_KIND_OBJECT ||
            is_of_small_storage(heap, node) || !is_visible_to_python(heap, node))
            continue;
        struct hs_tensor_facts facts;
        uint64_t bytes = 0;
        hs_text_truncate(&description, 0);
        if (hs_heap_tensor_facts(heap, node, &facts)) {
            add_view(viewing, facts.storage, facts.viewed_bytes);
        } else if (role == HS_ROLE_TENSOR) {
            add_view(viewing, hs_heap_follow(heap, node, HS_EDGE_HIDDEN), UINT64_MAX);
        } else if (heap->numpy && hs_numpy_describe(heap->numpy, node, &description, &bytes)) {
            hs_node buffer = buffer_of(heap, node);
            add_view(viewing, buffer, bytes);
            hs_map_set(&viewing->by_array, buffer, true);
        }
    }
}

/* A graph that saved the whole tensor would keep it whatever became of the view. */
static bool is_saved_for_backward(const struct hs_heap *heap, hs_node buffer)
{
    hs_each_referrer (tensor, &heap->referrers, buffer)
        hs_each_referrer (referrer, &heap->referrers, tensor->node)
            if (hs_heap_kind(heap, referrer->node) == HS_KIND_AUTOGRAD)
                return true;
    return false;
}

void hs_survey_views(const struct hs_survey *survey)
{
    const struct hs_heap *heap = survey->heap;
    struct viewing viewing = {.heap = heap};
    measure_views(&viewing);
    for (size_t index = 0; index < viewing.viewed.capacity; index++) {
        const struct hs_map_entry *entry = &viewing.viewed.entries[index];
        hs_node buffer = (hs_node)(entry->key_plus_one - 1);
        if (!entry->key_plus_one || !hs_survey_owner(survey, buffer) ||
            entry->value > buffer_bytes(heap, buffer) / HS_SMALL_VIEW_SHARE ||
            is_saved_for_backward(heap, buffer))
            continue;
        struct hs_pinned_buffers *pinned = &hs_survey_owner(survey, buffer)->measures.pinned;
        pinned->count++;
        pinned->viewed_bytes += (int64_t)entry->value;
        pinned->bytes += (int64_t)buffer_bytes(heap, buffer);
        pinned->arrays += hs_map_find(&viewing.by_array, buffer) != NULL;
    }
    hs_map_deinit(&viewing.viewed);
    hs_map_deinit(&viewing.by_array);
}
