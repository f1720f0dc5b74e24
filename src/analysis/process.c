#include "analysis/process.h"

#include "analysis/gpu/frames.h"
#include "analysis/notes.h"
#include "analysis/timeline.h"
#include "base/units.h"

enum {
    LONGEST_COMMAND = 300,
    LONGEST_NOTE = 5000,
    DEEPEST_STACK = 200
};

static const char *copy(struct hs_arena *arena, const char *string)
{
    return string ? hs_arena_inert(arena, string, strlen(string), LONGEST_COMMAND) : NULL;
}

static const char *describe_layout(struct hs_arena *arena, const struct hs_layout *layout)
{
    const struct hs_layout_identity *identity = hs_layout_identity(layout);
    return hs_arena_printf(arena, "%s %s", copy(arena, identity->origin), copy(arena, identity->version));
}

static void add_stack(const struct hs_heap *heap, const struct hs_python_thread *thread,
                      struct hs_arena *arena, struct hs_stack *stack)
{
    HS_AUTO_VEC HS_VEC(struct hs_stack_frame) frames = {0};
    size_t count = hs_frames_before_observer(heap, &thread->frames);
    for (size_t index = count > DEEPEST_STACK ? count - DEEPEST_STACK : 0; index < count; index++) {
        struct hs_code_place place = {0};
        if (thread->frames.items[index] != HS_NO_NODE &&
            hs_python_place(heap->python, thread->frames.items[index], &place))
            hs_vec_push(&frames, (struct hs_stack_frame){
                                     .function = copy(arena, place.function ? place.function : "<module>"),
                                     .file = copy(arena, place.file ? place.file : "?"),
                                     .line = place.line});
    }
    *stack = (struct hs_stack){.thread_id = thread->id,
                               .name = copy(arena, thread->name),
                               .exception = copy(arena, thread->exception),
                               .has_failed = count < thread->frames.count};
    hs_list_copy(arena, &stack->frames, &frames);
}

static void add_stacks(const struct hs_heap *heap, struct hs_report *report)
{
    size_t count = 0;
    const struct hs_python_thread *threads = hs_python_threads(heap->python, &count);
    report->stacks.items = hs_arena_alloc(&report->arena, count + 1, sizeof(struct hs_stack));
    if (!report->stacks.items)
        return;
    if (heap->failed_frames.count) {
        struct hs_python_thread failed = {.id = HS_UNKNOWN,
                                          .name = "where the exception was raised",
                                          .frames = heap->failed_frames,
                                          .exception = hs_graph_type(&heap->graph, heap->failure)->name};
        add_stack(heap, &failed, &report->arena, &report->stacks.items[report->stacks.count++]);
        report->stacks.items->has_failed = true;
    }
    for (size_t index = 0; index < count; index++)
        add_stack(heap, &threads[index], &report->arena, &report->stacks.items[report->stacks.count++]);
}

void hs_process_describe(const struct hs_heap *heap, struct hs_report *report)
{
    static const char *const sources[] = {[HS_SOURCE_LIVE] = "attach",
                                          [HS_SOURCE_SNAPSHOT] = "attach",
                                          [HS_SOURCE_CORE] = "core",
                                          [HS_SOURCE_DUMP] = "dump",
                                          [HS_SOURCE_DEBUGGER] = "gdb"};
    struct hs_arena *arena = &report->arena;
    const struct hs_process *process = &heap->target->process;
    const struct hs_attachment *trigger = hs_target_attachment(heap->target, HS_NOTE_TRIGGER);
    report->process = (struct hs_process_row){
        .pid = process->pid,
        .rank = process->rank,
        .source = sources[heap->target->source],
        .command = copy(arena, process->command ? process->command : ""),
        .host = copy(arena, process->host),
        .python = copy(arena, hs_python_version(heap->python)),
        .python_layout = describe_layout(arena, hs_python_layout(heap->python)),
        .torch = heap->torch ? copy(arena, hs_torch_version(heap->torch)) : NULL,
        .torch_layout = heap->torch ? describe_layout(arena, hs_torch_layout(heap->torch)) : NULL,
        .pause_seconds = process->pause_seconds,
        .started_at = process->started_at,
        .captured_at = process->captured_at,
        .signal = process->signal,
        .trigger = trigger ? hs_arena_inert(arena, trigger->bytes, trigger->size, LONGEST_NOTE) : NULL,
        .missing_bytes = heap->target->missing_bytes,
    };
    add_stacks(heap, report);
    const struct hs_attachment *timeline = hs_target_attachment(heap->target, HS_NOTE_TIMELINE);
    if (timeline)
        hs_timeline_decode(timeline->bytes, timeline->size, report);
}

void hs_process_copy_warnings(const struct hs_target *target, struct hs_report *report)
{
    /* Whichever reader met them may have taken them for the end of a list, or for a freed object. */
    if (target->memory.lost_bytes)
        hs_report_add_warning(report, "Reading %s of the process's memory failed, so any figure may be off.",
                              hs_bytes_label((int64_t)target->memory.lost_bytes).text);
    hs_vec_each (warning, &target->warnings) {
        if (warning->count > 1)
            hs_report_add_warning(report, "%s (%s times in all)", warning->message,
                                  hs_count_label((int64_t)warning->count).text);
        else
            hs_report_add_warning(report, "%s", warning->message);
    }
}
