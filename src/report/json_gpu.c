#include "report/json_gpu.h"

#include "analysis/gpu/gpu_memory.h"
#include "base/units.h"

enum {
    /* The page draws the largest segments, and no piece narrower than a pixel or two. */
    MOST_SEGMENTS_DRAWN = 200,
    PIECES_PER_SEGMENT = 200,
    MOST_PIECES_DRAWN = 20000,
};

static json_t *allocator_json(const struct hs_cuda_figures *figures)
{
    if (!figures)
        return json_null();
    return json_pack("{so so so so so so so so so so so}", "reserved", integer(figures->reserved),
                     "allocated", integer(figures->allocated), "requested", integer(figures->requested),
                     "pending_free", integer(figures->pending_free), "cached", integer(figures->cached),
                     "largest_free_block", integer(figures->largest_free_block), "peak_allocated",
                     integer(figures->peak_allocated), "peak_reserved", integer(figures->peak_reserved),
                     "segments", integer(figures->segments), "retries", integer(figures->retries), "ooms",
                     integer(figures->ooms));
}

static json_t *neighbour_json(const struct hs_gpu_neighbour *neighbour)
{
    return json_pack("{so so so}", "pid", integer(neighbour->pid), "name", string(neighbour->name), "bytes",
                     integer(neighbour->bytes));
}

/* [bytes, part, holder]. Blocks that are too narrow to see go as one piece, whose part is null if they
 * differ. */
static json_t *pieces_json(const struct hs_gpu *gpu, const struct hs_cuda_segment *segment, int64_t narrowest,
                           const struct hs_report *report, json_t *paths)
{
    json_t *pieces = json_array();
    const struct hs_gpu_block *block = &gpu->blocks.items[segment->first_block];
    const struct hs_gpu_block *end = block + segment->block_count;
    while (block < end) {
        const struct hs_gpu_block *first = block++;
        int64_t size = first->size;
        bool is_mixed = false;
        for (; block < end; size += block++->size) {
            bool is_alike = block->part == first->part && block->holder == first->holder;
            if ((size >= narrowest || block->size >= narrowest) && (!is_alike || is_mixed))
                break;
            is_mixed |= !is_alike;
        }
        bool has_holder = !is_mixed && first->holder < report->holders.count;
        struct hs_label row = hs_count_label(first->holder);
        if (has_holder && !json_object_get(paths, row.text))
            json_object_set_new(paths, row.text, words(report->holders.items[first->holder].path));
        pieces = appended(pieces, json_pack("[o o o]", integer(size),
                                            string(is_mixed ? NULL : hs_gpu_part_key(first->part)),
                                            string(has_holder ? row.text : NULL)));
    }
    return pieces;
}

static int by_size(const void *left, const void *right)
{
    const struct hs_cuda_segment *a = left;
    const struct hs_cuda_segment *b = right;
    return a->size != b->size ? HS_ORDER(b->size, a->size) : HS_ORDER(a->address, b->address);
}

static json_t *drawing_json(const struct hs_gpu *gpu, const struct hs_report *report, size_t most_segments)
{
    HS_AUTO_VEC HS_VEC(struct hs_cuda_segment) segments = {0};
    hs_vec_each (segment, &gpu->segments)
        hs_vec_push(&segments, *segment);
    hs_vec_sort(&segments, by_size);
    segments.count = HS_MIN(segments.count, most_segments);
    size_t each = HS_MIN(PIECES_PER_SEGMENT, MOST_PIECES_DRAWN / 2 / HS_MAX(segments.count, 1));
    json_t *paths = json_object();
    json_t *titles = json_object();
    for (int part = 0; part < HS_GPU_PARTS; part++)
        titles = with(titles, hs_gpu_part_key(part), words(hs_gpu_part_title(part)));
    json_t *rows =
        ARRAY_OF(segment, &segments,
                 json_pack("{so so}", "bytes", integer((int64_t)segment->size), "pieces",
                           pieces_json(gpu, segment, (int64_t)(segment->size / each), report, paths)));
    return json_pack("{so so so}", "titles", titles, "paths", paths, "segments", rows);
}

static json_t *gpu_json(const struct hs_gpu *gpu, const struct hs_view *view, bool with_segments)
{
    json_t *parts = json_object();
    for (int part = 0; part < HS_GPU_PARTS; part++)
        parts = with(parts, hs_gpu_part_key(part), integer(gpu->parts[part]));
    json_t *object =
        json_pack("{so so so so so so so so so}", "device", words(gpu->device), "process_bytes",
                  integer(gpu->process_bytes), "live_tensor_bytes", integer(gpu->tensor_bytes), "total_bytes",
                  integer(gpu->total_bytes), "free_bytes", integer(gpu->free_bytes), "parts", parts,
                  "other_processes", ARRAY_OF(neighbour, &gpu->neighbours, neighbour_json(neighbour)),
                  "allocator", allocator_json(gpu->allocator), "allocator_unread", string(gpu->unread));
    if (!with_segments)
        return object;
    /* The page lowers `top` until it is small enough, and each process of a job has its share. */
    size_t most = HS_MIN(view->options->top ? view->options->top : SIZE_MAX, MOST_SEGMENTS_DRAWN);
    return with(object, "drawing", drawing_json(gpu, view->report, most));
}

static json_t *failure_json(const struct hs_gpu_failure *failure)
{
    if (!failure)
        return json_null();
    return json_pack("{so so sb so so so so so so}", "device",
                     string(failure->gpu ? failure->gpu->device : NULL), "summary", words(failure->summary),
                     "at_instant", failure->is_instant, "requested", integer(failure->requested),
                     "free_bytes", integer(failure->free_bytes), "total_bytes", integer(failure->total_bytes),
                     "allowed", integer(failure->allowed), "allocated", integer(failure->allocated),
                     "reserved", integer(failure->reserved));
}

json_t *hs_json_with_gpus(json_t *memory, const struct hs_view *view, bool with_segments)
{
    static const struct hs_gpu_memory none;
    const struct hs_gpu_memory *gpus = view->report->gpu_memory ? view->report->gpu_memory : &none;
    const struct hs_pinned_memory *pinned = gpus->pinned;
    memory = with(memory, "gpus", ARRAY_OF(gpu, &gpus->gpus, gpu_json(gpu, view, with_segments)));
    memory = with(memory, "gpu_failure", failure_json(gpus->failure));
    return with(memory, "pinned",
                pinned ? json_pack("{so so}", "reserved", integer(pinned->reserved), "allocated",
                                   integer(pinned->allocated))
                       : json_null());
}
