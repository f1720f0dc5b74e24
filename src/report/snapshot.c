/*
 * The file that torch.cuda.memory._dump_snapshot writes, for PyTorch's memory_viz. That shows a stack for
 * each block, and here the stack starts with the path of the block's holder.
 */
#include <stdlib.h>
#include <string.h>

#include "analysis/gpu/gpu_memory.h"
#include "report/formats.h"
#include "report/pickle.h"

struct writer {
    struct hs_pickle pickle;
    const struct hs_report *report;
    const struct hs_gpu *gpu;
    struct hs_map births; /* from a live block's address to the event of the history that allocated it */
};

static void put_integer(struct writer *self, const char *key, uint64_t value)
{
    hs_pickle_string(&self->pickle, key);
    hs_pickle_integer(&self->pickle, value);
}

static void put_string(struct writer *self, const char *key, const char *value)
{
    hs_pickle_string(&self->pickle, key);
    hs_pickle_string(&self->pickle, value);
}

static void open_list(struct writer *self, const char *key)
{
    hs_pickle_string(&self->pickle, key);
    hs_pickle_open(&self->pickle, HS_PICKLE_LIST);
}

/* `key` stands for the frame, which is stored once. */
static void put_frame(struct writer *self, const void *key, const char *name, const char *file,
                      size_t file_length, long line)
{
    if (hs_pickle_recall(&self->pickle, key))
        return;
    hs_pickle_open(&self->pickle, HS_PICKLE_DICT);
    put_string(self, "name", name);
    hs_pickle_string(&self->pickle, "filename");
    hs_pickle_bytes(&self->pickle, file, file_length);
    put_integer(self, "line", (uint64_t)HS_MAX(line, 0));
    hs_pickle_close(&self->pickle, HS_PICKLE_DICT);
    hs_pickle_remember(&self->pickle, key);
}

static void put_owner(struct writer *self, const struct hs_gpu_block *block)
{
    static const char part_keys[HS_GPU_PARTS];
    if (block->holder < self->report->holders.count) {
        const struct hs_holder *holder = &self->report->holders.items[block->holder];
        const char *colon = holder->location ? strrchr(holder->location, ':') : NULL;
        const char *file = colon ? holder->location : "<holder>";
        put_frame(self, holder, holder->path, file, colon ? (size_t)(colon - file) : strlen(file),
                  colon ? strtol(colon + 1, NULL, 10) : 0);
    }
    put_frame(self, &part_keys[block->part], hs_gpu_part_title(block->part), "<role>", strlen("<role>"), 0);
}

/* Either may be NULL. */
static void put_frames(struct writer *self, const struct hs_gpu_block *block,
                       const struct hs_gpu_event *event)
{
    const struct hs_gpu_memory *memory = self->report->gpu_memory;
    open_list(self, "frames");
    if (block)
        put_owner(self, block);
    if (event && event->traceback < memory->tracebacks.count)
        hs_vec_each (frame, &memory->tracebacks.items[event->traceback])
            put_frame(self, frame, frame->function, frame->file, strlen(frame->file), frame->line);
    hs_pickle_close(&self->pickle, HS_PICKLE_LIST);
}

static const struct hs_gpu_event *birth_of(const struct writer *self, hs_addr address)
{
    const uint64_t *index = hs_map_find(&self->births, address);
    return index && *index ? &self->gpu->history.items[*index - 1] : NULL;
}

static void find_births(struct writer *self, const struct hs_gpu *gpu)
{
    self->gpu = gpu;
    hs_map_deinit(&self->births);
    hs_vec_each (event, &gpu->history) {
        bool is_birth = strcmp(event->action, "alloc") == 0;
        if (is_birth || strcmp(event->action, "free_completed") == 0)
            hs_map_set(&self->births, event->address,
                       is_birth ? (uint64_t)(event - gpu->history.items) + 1 : 0);
    }
}

static void put_block(struct writer *self, const struct hs_gpu_block *block)
{
    static const char *const states[] = {[HS_CUDA_FREE] = "inactive",
                                         [HS_CUDA_ALLOCATED] = "active_allocated",
                                         [HS_CUDA_PENDING] = "active_pending_free"};
    bool is_free = block->state == HS_CUDA_FREE;
    hs_pickle_open(&self->pickle, HS_PICKLE_DICT);
    put_integer(self, "address", block->address);
    put_integer(self, "size", (uint64_t)block->size);
    put_integer(self, "requested_size", (uint64_t)block->requested);
    put_string(self, "state", states[block->state]);
    put_frames(self, is_free ? NULL : block, is_free ? NULL : birth_of(self, block->address));
    hs_pickle_close(&self->pickle, HS_PICKLE_DICT);
}

static void put_segment(struct writer *self, const struct hs_cuda_segment *segment)
{
    uint64_t allocated = 0;
    uint64_t active = 0;
    uint64_t requested = 0;
    hs_pickle_open(&self->pickle, HS_PICKLE_DICT);
    open_list(self, "blocks");
    for (uint32_t index = 0; index < segment->block_count; index++) {
        const struct hs_gpu_block *block = &self->gpu->blocks.items[segment->first_block + index];
        put_block(self, block);
        allocated += block->state == HS_CUDA_ALLOCATED ? (uint64_t)block->size : 0;
        active += block->state != HS_CUDA_FREE ? (uint64_t)block->size : 0;
        requested += block->state != HS_CUDA_FREE ? (uint64_t)block->requested : 0;
    }
    hs_pickle_close(&self->pickle, HS_PICKLE_LIST);
    put_integer(self, "device", (uint64_t)self->gpu->index);
    put_integer(self, "address", segment->address);
    put_integer(self, "total_size", segment->size);
    put_integer(self, "allocated_size", allocated);
    put_integer(self, "active_size", active);
    put_integer(self, "requested_size", requested);
    put_integer(self, "stream", segment->stream);
    put_string(self, "segment_type", segment->is_small ? "small" : "large");
    put_integer(self, "segment_pool_id", segment->pool[0]);
    hs_pickle_integer(&self->pickle, segment->pool[1]);
    hs_pickle_pair(&self->pickle);
    hs_pickle_string(&self->pickle, "is_expandable");
    hs_pickle_boolean(&self->pickle, segment->is_expandable);
    put_frames(self, NULL, NULL);
    hs_pickle_close(&self->pickle, HS_PICKLE_DICT);
}

static int to_block(const void *address, const void *block)
{
    return HS_ORDER(*(const hs_addr *)address, ((const struct hs_gpu_block *)block)->address);
}

static void put_event(struct writer *self, const struct hs_gpu_event *event)
{
    const struct hs_gpu *gpu = self->gpu;
    const struct hs_gpu_block *block =
        gpu->blocks.count && birth_of(self, event->address) == event
            ? bsearch(&event->address, gpu->blocks.items, gpu->blocks.count, sizeof(*block), to_block)
            : NULL;
    hs_pickle_open(&self->pickle, HS_PICKLE_DICT);
    put_string(self, "action", event->action);
    put_integer(self, strcmp(event->action, "oom") == 0 ? "device_free" : "addr", event->address);
    put_integer(self, "size", event->size);
    put_integer(self, "stream", event->stream);
    put_frames(self, block && block->state != HS_CUDA_FREE ? block : NULL, event);
    hs_pickle_close(&self->pickle, HS_PICKLE_DICT);
}

/* One list for each device up to the last one that is used. */
static void put_traces(struct writer *self, const struct hs_view *view)
{
    int next = 0;
    open_list(self, "device_traces");
    hs_vec_each (gpu, &self->report->gpu_memory->gpus) {
        for (; next <= gpu->index; next++) {
            hs_pickle_open(&self->pickle, HS_PICKLE_LIST);
            if (next == gpu->index && hs_view_shows_device(view, gpu->device)) {
                find_births(self, gpu);
                hs_vec_each (event, &gpu->history)
                    put_event(self, event);
            }
            hs_pickle_close(&self->pickle, HS_PICKLE_LIST);
        }
    }
    hs_pickle_close(&self->pickle, HS_PICKLE_LIST);
}

static struct hs_error *check_devices(const struct hs_view *view)
{
    const struct hs_gpu_memory *memory = view->report->gpu_memory;
    if (!memory)
        return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "a snapshot is of a whole process"),
                               "Use it with attach or core, or choose another format.");
    bool has_any = false;
    hs_vec_each (gpu, &memory->gpus) {
        if (!hs_view_shows_device(view, gpu->device))
            continue;
        if (gpu->unread)
            return hs_error_remedy(
                hs_error_new(HS_ERROR_UNSUPPORTED, "there is no snapshot of %s", gpu->device),
                "%s The other formats still show its tensors.", gpu->unread);
        has_any |= gpu->allocator != NULL;
    }
    return has_any ? NULL
                   : hs_error_remedy(
                         hs_error_new(HS_ERROR_NOT_FOUND, "torch has no GPU memory in this process%s%s",
                                      view->options->device ? " on " : "",
                                      view->options->device ? view->options->device : ""),
                         "A snapshot shows only the CUDA allocator. For host memory, use --format html.");
}

struct hs_error *hs_write_snapshot(struct hs_subject subject, const struct hs_render_options *options,
                                   struct hs_text *out)
{
    if (hs_subject_count(subject) != 1)
        return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "a snapshot is of one process, and there are %zu",
                                            hs_subject_count(subject)),
                               "Name one pid, or one dump.");
    struct hs_view view = {hs_subject_report(subject, 0), options};
    HS_TRY(check_devices(&view));
    struct writer self = {.pickle = hs_pickle_begin(out), .report = view.report};
    hs_pickle_open(&self.pickle, HS_PICKLE_DICT);
    open_list(&self, "segments");
    hs_vec_each (gpu, &view.report->gpu_memory->gpus) {
        if (!hs_view_shows_device(&view, gpu->device))
            continue;
        find_births(&self, gpu);
        hs_vec_each (segment, &gpu->segments)
            put_segment(&self, segment);
    }
    hs_pickle_close(&self.pickle, HS_PICKLE_LIST);
    put_traces(&self, &view);
    hs_pickle_close(&self.pickle, HS_PICKLE_DICT);
    hs_pickle_end(&self.pickle);
    hs_map_deinit(&self.births);
    return NULL;
}
