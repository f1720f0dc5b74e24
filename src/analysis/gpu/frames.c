#include "analysis/gpu/frames.h"

#include "analysis/layers/phase.h"
#include "analysis/notes.h"

/* Modules, classes and functions lead to every global, which is not what a frame works with. */
static bool is_data(const struct hs_heap *heap, hs_node node)
{
    enum hs_role role = hs_heap_role(heap, node);
    return role != HS_ROLE_MODULE && role != HS_ROLE_CLASS && role != HS_ROLE_FUNCTION &&
           role != HS_ROLE_FRAME && role != HS_ROLE_EXCEPTION;
}

static void mark_from(const struct hs_heap *heap, hs_node frame, uint32_t depth, uint32_t *node_depths)
{
    HS_AUTO_VEC hs_nodes pending = {0};
    hs_vec_push(&pending, frame);
    while (pending.count) {
        hs_node node = hs_vec_pop(&pending);
        hs_graph_each_edge (edge, &heap->graph, node) {
            hs_node child = hs_heap_content(heap, edge);
            if (child == HS_NO_NODE || node_depths[child] || !is_data(heap, child))
                continue;
            node_depths[child] = depth;
            hs_vec_push(&pending, child);
        }
    }
}

size_t hs_frames_before_observer(const struct hs_heap *heap, const hs_nodes *frames)
{
    for (size_t depth = 0; depth < frames->count; depth++) {
        struct hs_code_place place;
        if (frames->items[depth] != HS_NO_NODE &&
            hs_python_place(heap->python, frames->items[depth], &place) &&
            hs_is_gpu_observer(place.function, place.file))
            return depth;
    }
    return frames->count;
}

/* The frames of the call that failed. The autograd engine's threads have none: the main thread waits for
 * them. */
static hs_nodes failed_frames(const struct hs_heap *heap)
{
    size_t count = 0;
    const struct hs_python_thread *threads = hs_python_threads(heap->python, &count);
    if (heap->failed_frames.count || !count)
        return heap->failed_frames;
    for (size_t index = 0; index < count; index++) {
        hs_nodes frames = threads[index].frames;
        frames.count = hs_frames_before_observer(heap, &frames);
        if (frames.count && frames.count < threads[index].frames.count)
            return frames;
    }
    return threads[0].frames;
}

static uint32_t find_step(const struct hs_heap *heap, const hs_nodes *frames)
{
    for (uint32_t index = 0; index < frames->count; index++) {
        struct hs_code_place place;
        if (frames->items[index] != HS_NO_NODE &&
            hs_python_place(heap->python, frames->items[index], &place) &&
            hs_phase_of_call(place.function, place.file) != HS_PHASE_NONE)
            return index + 1;
    }
    return 0;
}

/* What only native code has during a step is an operator's result, or a gradient on its way. */
static bool is_temporary(const struct hs_holders *holders, size_t row, const hs_nodes *frames, uint32_t step)
{
    const struct hs_place *place = hs_holder_place(holders, row);
    while (place->parent != HS_NO_PLACE)
        place = &holders->places.tree.items[place->parent];
    for (size_t index = step - 1; index < frames->count; index++)
        if (frames->items[index] == place->position.node)
            return true;
    return place->root == HS_ROOT_NATIVE;
}

struct hs_frame_use *hs_frame_uses(const struct hs_heap *heap, const struct hs_holders *holders,
                                   uint32_t *step_depth)
{
    HS_AUTO_FREE uint32_t *node_depths = hs_alloc(heap->graph.nodes.count + 1, sizeof(*node_depths));
    struct hs_frame_use *uses = node_depths ? hs_alloc(holders->rows.count + 1, sizeof(*uses)) : NULL;
    hs_nodes frames = failed_frames(heap);
    *step_depth = find_step(heap, &frames);
    if (!uses)
        return NULL;
    for (size_t depth = frames.count; depth > 0; depth--)
        if (frames.items[depth - 1] != HS_NO_NODE)
            mark_from(heap, frames.items[depth - 1], (uint32_t)depth, node_depths);
    hs_vec_each (payload, &heap->graph.payloads) {
        uint32_t row = heap->holder_of[payload->owner];
        if (row < holders->rows.count)
            uses[row].depth = HS_MAX(uses[row].depth, node_depths[payload->owner]);
    }
    for (size_t row = 0; *step_depth && row < holders->rows.count; row++)
        uses[row].is_temporary = is_temporary(holders, row, &frames, *step_depth);
    return uses;
}
