#include "target/core/dump_notes.h"

#include <elf.h>
#include <inttypes.h>
#include <math.h>

#include "base/ranges.h"

/* Raised only for a change that an older reader would misread. New notes and trailing fields are not one. */
#define FORMAT_VERSION 1
#define NOTE_ALIGNMENT 4
#define NO_STRING UINT64_MAX
#define LARGEST_PAGE HS_GIB
/* No real process comes near these, and some later work is quadratic in them. */
#define MOST_ATTACHMENTS 1024
#define MOST_WARNINGS 1024
#define MOST_GPUS 1024
#define MOST_MODULES 8192
#define MOST_TASKS 65536
#define MOST_OPEN_FILES (1 << 19)

static const char OWNER[] = "HEAPSCOPE";

/* These numbers are stored, and so is the order of the fields below: only ever add at the end. */
enum note_type {
    NOTE_VERSION = 0x48530001,
    NOTE_PROCESS,
    NOTE_MAPPING,
    NOTE_MODULE,
    NOTE_THREAD,
    NOTE_RESIDENT,
    NOTE_CHILD,
    NOTE_GPU,
    NOTE_ATTACHMENT,
    NOTE_WARNING,
    NOTE_END,
    NOTE_OPEN_FILES,
};

/* Writes the fields of one note to `out` or, if that is NULL, reads them from `in`. */
struct codec {
    struct hs_text *out;
    struct hs_span in;
    struct hs_arena *arena;
    bool is_damaged;
};

static const uint8_t *take(struct codec *codec, uint64_t size)
{
    const uint8_t *bytes = hs_span_at(codec->in, 0, size);
    codec->is_damaged |= !bytes;
    if (bytes)
        codec->in = (struct hs_span){bytes + size, codec->in.size - size};
    return bytes;
}

/* Any 64-bit value: signed, unsigned or a double. */
static void word(struct codec *codec, void *value)
{
    if (codec->out) {
        hs_text_append_bytes(codec->out, value, sizeof(uint64_t));
        return;
    }
    const uint8_t *bytes = take(codec, sizeof(uint64_t));
    if (bytes)
        memcpy(value, bytes, sizeof(uint64_t));
}

/* A narrower value, stored as a word. */
static uint64_t widened(struct codec *codec, uint64_t value)
{
    word(codec, &value);
    return value;
}

/* A size, which sums of sizes must be able to hold, or HS_UNKNOWN. */
static void amount(struct codec *codec, int64_t *value)
{
    word(codec, value);
    if (!codec->out && (*value < 0 || *value > (int64_t)HS_ADDRESS_LIMIT))
        *value = HS_UNKNOWN;
}

static void seconds(struct codec *codec, double *value)
{
    word(codec, value);
    codec->is_damaged |= !(fabs(*value) < (double)HS_ADDRESS_LIMIT);
}

static void blob(struct codec *codec, struct hs_span *value)
{
    value->size = widened(codec, value->size);
    if (value->size == NO_STRING)
        value->bytes = NULL;
    else if (!codec->out)
        value->bytes = take(codec, value->size);
    else if (value->size)
        hs_text_append_bytes(codec->out, value->bytes, value->size);
}

static void optional_string(struct codec *codec, const char **value)
{
    struct hs_span bytes = {(const uint8_t *)*value, *value ? strlen(*value) : NO_STRING};
    blob(codec, &bytes);
    if (!codec->out)
        *value = bytes.bytes && !codec->is_damaged
                     ? hs_arena_printf(codec->arena, "%.*s", (int)bytes.size, (const char *)bytes.bytes)
                     : NULL;
}

static void string(struct codec *codec, const char **value)
{
    optional_string(codec, value);
    if (!*value)
        *value = "";
}

static void range(struct codec *codec, struct hs_range *value)
{
    word(codec, &value->start);
    word(codec, &value->end);
    codec->is_damaged |= value->start > value->end;
}

static void sorted_ranges(struct codec *codec, hs_ranges *ranges)
{
    uint64_t count = widened(codec, ranges->count);
    for (uint64_t index = 0; index < count && !codec->is_damaged; index++) {
        struct hs_range item = codec->out ? ranges->items[index] : (struct hs_range){0};
        range(codec, &item);
        if (codec->out)
            continue;
        codec->is_damaged |= (item.start | item.end) % HS_GRANULE || item.end > HS_ADDRESS_LIMIT ||
                             (ranges->count && item.start < hs_vec_last(ranges)->end);
        hs_vec_push(ranges, item);
    }
}

static void process_fields(struct codec *codec, struct hs_target *target)
{
    struct hs_process *process = &target->process;
    word(codec, &target->page_size);
    amount(codec, &target->missing_bytes);
    word(codec, &process->pid);
    string(codec, &process->command);
    optional_string(codec, &process->executable);
    optional_string(codec, &process->host);
    word(codec, &process->rank);
    word(codec, &process->user_id);
    seconds(codec, &process->started_at);
    seconds(codec, &process->captured_at);
    seconds(codec, &process->pause_seconds);
    process->signal = (uint8_t)widened(codec, (uint64_t)process->signal);
    int64_t *amounts[] = {&process->rss,  &process->pss,          &process->uss,
                          &process->swap, &process->memory_limit, &process->memory_used};
    for (size_t index = 0; index < HS_COUNT(amounts); index++)
        amount(codec, amounts[index]);
}

static void mapping_fields(struct codec *codec, struct hs_mapping *mapping)
{
    range(codec, &mapping->range);
    mapping->flags = (unsigned)widened(codec, mapping->flags);
    word(codec, &mapping->file_offset);
    string(codec, &mapping->name);
    amount(codec, &mapping->resident_bytes);
    amount(codec, &mapping->anonymous_bytes);
}

static void module_fields(struct codec *codec, struct hs_module *module)
{
    string(codec, &module->path);
    range(codec, &module->range);
    word(codec, &module->bias);
    optional_string(codec, &module->build_id);
    module->is_executable = widened(codec, module->is_executable);
    codec->is_damaged |= module->build_id && module->build_id[strspn(module->build_id, "0123456789abcdef")];
}

static void thread_fields(struct codec *codec, struct hs_thread *thread)
{
    word(codec, &thread->id);
    word(codec, &thread->stack_pointer);
    word(codec, &thread->thread_pointer);
}

static void child_fields(struct codec *codec, struct hs_child *child)
{
    word(codec, &child->pid);
    word(codec, &child->parent);
    string(codec, &child->name);
    child->is_fork = widened(codec, child->is_fork);
    amount(codec, &child->rss);
    amount(codec, &child->pss);
    amount(codec, &child->uss);
    sorted_ranges(codec, &child->copied);
    /* The first release's note ends here. */
    if (codec->out || codec->in.size)
        word(codec, &child->inner_pid);
    else
        child->inner_pid = child->pid;
}

static void open_files_fields(struct codec *codec, struct hs_target *target)
{
    uint64_t count = widened(codec, target->open_files.count);
    for (uint64_t index = 0; index < count && !codec->is_damaged; index++) {
        struct hs_open_file file = codec->out ? target->open_files.items[index] : (struct hs_open_file){0};
        word(codec, &file.descriptor);
        word(codec, &file.identity);
        string(codec, &file.name);
        amount(codec, &file.bytes);
        file.is_in_memory = widened(codec, file.is_in_memory);
        if (codec->out)
            continue;
        codec->is_damaged |= file.bytes < 0 || file.bytes > (int64_t)HS_MOST_RESIDENT_BYTES ||
                             target->open_files.count == MOST_OPEN_FILES;
        hs_vec_push(&target->open_files, file);
    }
    target->knows_open_files = true;
}

static void gpu_fields(struct codec *codec, struct hs_gpu_use *gpu)
{
    string(codec, &gpu->device);
    amount(codec, &gpu->process_bytes);
    amount(codec, &gpu->total_bytes);
    /* The first release's note ends here. */
    if (!codec->out && !codec->in.size) {
        gpu->free_bytes = gpu->others_bytes = HS_UNKNOWN;
        return;
    }
    amount(codec, &gpu->free_bytes);
    amount(codec, &gpu->others_bytes);
    gpu->is_outdated = widened(codec, gpu->is_outdated);
    word(codec, &gpu->neighbours.count);
    codec->is_damaged |= gpu->neighbours.count > HS_MOST_GPU_NEIGHBOURS;
    for (size_t index = 0; !codec->is_damaged && index < gpu->neighbours.count; index++) {
        word(codec, &gpu->neighbours.items[index].pid);
        amount(codec, &gpu->neighbours.items[index].bytes);
        optional_string(codec, &gpu->neighbours.items[index].name);
    }
}

static void attachment_fields(struct codec *codec, struct hs_attachment *attachment)
{
    struct hs_span content = {attachment->bytes, attachment->size};
    string(codec, &attachment->name);
    blob(codec, &content);
    codec->is_damaged |= content.size == NO_STRING;
    attachment->bytes = content.bytes;
    attachment->size = content.size;
}

static void warning_fields(struct codec *codec, struct hs_warning *warning)
{
    string(codec, (const char **)&warning->message);
    word(codec, &warning->count);
}

static void append_padded(struct hs_text *notes, const void *bytes, size_t size)
{
    static const char PADDING[NOTE_ALIGNMENT];
    hs_text_append_bytes(notes, bytes, size);
    hs_text_append_bytes(notes, PADDING, hs_align_up(size, NOTE_ALIGNMENT) - size);
}

/* Wraps the fields moved so far as one note. */
static void finish_note(struct codec *codec, enum note_type type, struct hs_text *notes)
{
    Elf64_Nhdr header = {sizeof(OWNER), (Elf64_Word)codec->out->count, type};
    append_padded(notes, &header, sizeof(header));
    append_padded(notes, OWNER, sizeof(OWNER));
    append_padded(notes, hs_text_string(codec->out), codec->out->count);
    hs_text_truncate(codec->out, 0);
}

#define ENCODE_EACH(vec, fields, type)    \
    hs_vec_each (item, vec) {             \
        __typeof__(*item) copy = *item;   \
        (fields)(&codec, &copy);          \
        finish_note(&codec, type, notes); \
    }

void hs_dump_notes_encode(const struct hs_target *target, struct hs_text *notes)
{
    HS_AUTO_TEXT struct hs_text fields = {0};
    struct codec codec = {.out = &fields};
    struct hs_target facts = *target;
    widened(&codec, FORMAT_VERSION);
    finish_note(&codec, NOTE_VERSION, notes);
    process_fields(&codec, &facts);
    finish_note(&codec, NOTE_PROCESS, notes);
    sorted_ranges(&codec, &facts.resident);
    finish_note(&codec, NOTE_RESIDENT, notes);
    ENCODE_EACH(&target->mappings, mapping_fields, NOTE_MAPPING)
    ENCODE_EACH(&target->modules, module_fields, NOTE_MODULE)
    ENCODE_EACH(&target->threads, thread_fields, NOTE_THREAD)
    ENCODE_EACH(&target->children, child_fields, NOTE_CHILD)
    ENCODE_EACH(&target->gpus, gpu_fields, NOTE_GPU)
    ENCODE_EACH(&target->attachments, attachment_fields, NOTE_ATTACHMENT)
    ENCODE_EACH(&target->warnings, warning_fields, NOTE_WARNING)
    if (target->knows_open_files) {
        open_files_fields(&codec, &facts);
        finish_note(&codec, NOTE_OPEN_FILES, notes);
    }
    finish_note(&codec, NOTE_END, notes);
}

static void decode_attachment(struct codec *codec, struct hs_target *target)
{
    struct hs_attachment attachment = {0};
    attachment_fields(codec, &attachment);
    codec->is_damaged |= target->attachments.count == MOST_ATTACHMENTS;
    if (!codec->is_damaged)
        hs_target_attach(target, attachment.name, attachment.bytes, attachment.size);
}

static void decode_warning(struct codec *codec, struct hs_target *target)
{
    struct hs_warning warning = {0};
    HS_AUTO_TEXT struct hs_text inert = {0};
    warning_fields(codec, &warning);
    hs_text_append_inert(&inert, warning.message, strlen(warning.message), 4 * HS_KIB);
    hs_warn_verbatim(&target->warnings, hs_text_string(&inert), warning.count);
}

#define DECODE_ONE(vec, fields) \
    (hs_vec_push(vec, (__typeof__(*(vec)->items)){0}) ? (fields)(codec, hs_vec_last(vec)) : (void)0)

static void decode_note(struct codec *codec, uint32_t type, struct hs_target *target)
{
    if (type == NOTE_PROCESS)
        process_fields(codec, target);
    else if (type == NOTE_RESIDENT)
        sorted_ranges(codec, &target->resident);
    else if (type == NOTE_MAPPING)
        DECODE_ONE(&target->mappings, mapping_fields);
    else if (type == NOTE_MODULE)
        DECODE_ONE(&target->modules, module_fields);
    else if (type == NOTE_THREAD)
        DECODE_ONE(&target->threads, thread_fields);
    else if (type == NOTE_CHILD)
        DECODE_ONE(&target->children, child_fields);
    else if (type == NOTE_OPEN_FILES)
        open_files_fields(codec, target);
    else if (type == NOTE_GPU)
        DECODE_ONE(&target->gpus, gpu_fields);
    else if (type == NOTE_ATTACHMENT)
        decode_attachment(codec, target);
    else if (type == NOTE_WARNING)
        decode_warning(codec, target);
}

static bool is_within_limits(const struct hs_target *target)
{
    return target->warnings.count <= MOST_WARNINGS && target->gpus.count <= MOST_GPUS &&
           target->modules.count <= MOST_MODULES && target->threads.count <= MOST_TASKS &&
           target->children.count <= MOST_TASKS &&
           hs_ranges_size(&target->resident) <= HS_MOST_RESIDENT_BYTES;
}

static bool is_consistent(const struct hs_target *target)
{
    hs_addr end = 0;
    hs_vec_each (mapping, &target->mappings) {
        struct hs_range span = mapping->range;
        if (span.start < end || span.start == span.end || span.start % HS_GRANULE || span.end % HS_GRANULE)
            return false;
        end = span.end;
    }
    for (size_t index = 1; index < target->modules.count; index++)
        if (target->modules.items[index].range.start < target->modules.items[index - 1].range.start)
            return false;
    uint64_t page = target->page_size;
    return page >= HS_GRANULE && page <= LARGEST_PAGE && (page & (page - 1)) == 0;
}

bool hs_dump_notes_present(const struct hs_elf_core *core)
{
    return core->notes.count && strcmp(core->notes.items[0].owner, OWNER) == 0;
}

struct hs_error *hs_dump_notes_decode(const struct hs_elf_core *core, const char *name,
                                      struct hs_target *target)
{
    struct codec codec = {.in = core->notes.items[0].content, .arena = &target->arena};
    uint64_t version = core->notes.items[0].type == NOTE_VERSION ? widened(&codec, 0) : 0;
    if (version > FORMAT_VERSION)
        return hs_error_remedy(
            hs_error_new(HS_ERROR_UNSUPPORTED,
                         "%s is a dump from a newer heapscope: its format is version %" PRIu64
                         ", and this one reads up to %d",
                         name, version, FORMAT_VERSION),
            "Upgrade heapscope to open it.");
    bool has_end = false;
    hs_vec_each (note, &core->notes) {
        if (codec.is_damaged || strcmp(note->owner, OWNER) != 0)
            continue;
        codec.in = note->content;
        decode_note(&codec, note->type, target);
        has_end |= note->type == NOTE_END;
    }
    if (version && has_end && !codec.is_damaged && is_consistent(target) && is_within_limits(target))
        return NULL;
    return hs_error_remedy(hs_error_new(HS_ERROR_CORRUPT, "%s is %s", name,
                                        core->expected_size > core->image.size ? "truncated inside its notes"
                                                                               : "a damaged dump"),
                           "Copy it again from where it was written, or take a new one.");
}
