#include "allocator/cuda/history.h"

#include "analysis/gpu/gpu.h"
#include "base/hash.h"

/* A million events have only a few hundred distinct tracebacks, so each is put into words once. */
struct tracebacks {
    const struct hs_heap *heap;
    struct hs_arena *arena;
    HS_VEC(hs_frame_list) list;
    struct hs_map by_hash; /* 1 more than the index */
    hs_cuda_frames raw;
};

static hs_frame_list name_frames(struct tracebacks *self)
{
    HS_AUTO_VEC HS_VEC(struct hs_stack_frame) frames = {0};
    hs_vec_each (raw, &self->raw) {
        struct hs_code_place place;
        if (hs_python_code_place(self->heap->python, raw->code, (uint64_t)HS_MAX(raw->instruction, 0),
                                 &place))
            hs_vec_push(&frames,
                        (struct hs_stack_frame){hs_arena_string(self->arena, place.function),
                                                hs_arena_string(self->arena, place.file ? place.file : "?"),
                                                place.line});
    }
    hs_frame_list list;
    hs_list_copy(self->arena, &list, &frames);
    return list;
}

static uint32_t index_of(struct tracebacks *self, hs_addr traceback)
{
    uint64_t hash = 0;
    self->raw.count = 0;
    hs_cuda_read_traceback(self->heap->target, traceback, &self->raw);
    hs_vec_each (frame, &self->raw)
        hash = hs_hash_u64(hs_hash_u64(hash + frame->code) + (uint32_t)frame->instruction);
    uint64_t *known = hs_map_insert(&self->by_hash, hash >> 1);
    if (known && !*known) {
        hs_frame_list frames = name_frames(self);
        *known = hs_vec_push(&self->list, frames) ? self->list.count : 0;
    }
    return known ? (uint32_t)*known - 1 : UINT32_MAX;
}

void hs_gpu_describe_history(const struct hs_heap *heap, struct hs_report *report)
{
    if (!report->gpu_memory || report->gpu_memory->tracebacks.count)
        return;
    struct tracebacks tracebacks = {.heap = heap, .arena = &report->arena};
    HS_CLEANUP(hs_cuda_deinit) struct hs_cuda cuda;
    hs_cuda_init(&cuda, heap->target);
    hs_vec_each (gpu, &report->gpu_memory->gpus) {
        HS_AUTO_VEC hs_cuda_events events = {0};
        if (gpu->allocator && (size_t)gpu->index < cuda.devices.count)
            hs_cuda_read_history(heap->target, &cuda.devices.items[gpu->index], &events);
        gpu->history.items = hs_arena_alloc(&report->arena, events.count + 1, sizeof(*gpu->history.items));
        for (size_t index = 0; gpu->history.items && index < events.count; index++) {
            const struct hs_cuda_event *event = &events.items[index];
            gpu->history.items[gpu->history.count++] =
                (struct hs_gpu_event){event->action, event->address, event->size, event->stream,
                                      index_of(&tracebacks, event->traceback)};
        }
    }
    hs_list_copy(&report->arena, &report->gpu_memory->tracebacks, &tracebacks.list);
    hs_vec_deinit(&tracebacks.list);
    hs_vec_deinit(&tracebacks.raw);
    hs_map_deinit(&tracebacks.by_hash);
}
