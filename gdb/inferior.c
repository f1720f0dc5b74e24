#include "inferior.h"

#include "base/file.h"
#include "base/ranges.h"
#include "base/units.h"
#include "target/core/core.h"
#include "target/core/identity.h"
#include "target/job.h"
#include "target/live.h"
#include "target/modules.h"
#include "target/proc/maps.h"
#include "target/proc/pagemap.h"
#include "target/proc/proc.h"

#define SMALLEST_READ (2 * HS_GRANULE)
#define LARGEST_READ HS_MIB
#define BLOCK_SIZE (8 * HS_MIB)

static bool tick(void *context, const char *stage)
{
    (void)stage;
    struct hs_gdb_source *source = context;
    int answer = HS_GDB_STOP;
    if (!source->is_stopped)
        source->inferior->tick(&answer);
    source->is_stopped = answer == HS_GDB_STOP;
    return !source->is_stopped;
}

/* A read is larger where more of the surrounding megabyte is loaded. So a heap takes few reads, and little
 * of a tensor's data is read by accident. */
static struct hs_range plan_read(const struct hs_memory *memory, struct hs_range limits, hs_addr granule)
{
    hs_addr neighbourhood = hs_align_down(granule, LARGEST_READ);
    uint64_t in_use = 0;
    for (hs_addr at = neighbourhood; at < neighbourhood + LARGEST_READ; at += HS_GRANULE)
        in_use += hs_memory_loaded(memory, at) ? HS_GRANULE : 0;
    uint64_t size = SMALLEST_READ;
    while (size < LARGEST_READ && size < 2 * in_use)
        size *= 2;
    limits = hs_range_common(
        limits, (struct hs_range){hs_align_down(granule, size), hs_align_down(granule, size) + size});
    struct hs_range range = {granule, granule + HS_GRANULE};
    while (range.start > limits.start && !hs_memory_loaded(memory, range.start - HS_GRANULE))
        range.start -= HS_GRANULE;
    while (range.end < limits.end && !hs_memory_loaded(memory, range.end))
        range.end += HS_GRANULE;
    return range;
}

static bool load(struct hs_gdb_source *source, struct hs_range range)
{
    size_t size = hs_range_size(range);
    if (source->spare_size < size) {
        uint8_t *block =
            hs_vec_reserve(&source->blocks, source->blocks.count + 1) ? hs_alloc(1, BLOCK_SIZE) : NULL;
        if (!block)
            return false;
        hs_vec_push(&source->blocks, block);
        source->spare = block;
        source->spare_size = BLOCK_SIZE;
    }
    int answer = HS_GDB_STOP;
    if (!source->is_stopped)
        source->inferior->read(range.start, source->spare, size, &answer);
    source->is_stopped = answer == HS_GDB_STOP;
    if (answer != HS_GDB_YES)
        return false;
    const uint8_t *bytes = source->spare;
    source->spare += size;
    source->spare_size -= size;
    return hs_memory_place(&source->target->memory, range, bytes);
}

static const uint8_t *page_in(void *context, hs_addr granule)
{
    struct hs_gdb_source *source = context;
    struct hs_target *target = source->target;
    const hs_ranges *own = &target->copied;
    size_t index = hs_range_search(own->items, own->count, sizeof(*own->items), 0, granule);
    if (index == own->count || granule < own->items[index].start)
        return source->other_pager ? source->other_pager(source->other_context, granule) : NULL;
    if (load(source, plan_read(&target->memory, own->items[index], granule)) ||
        load(source, (struct hs_range){granule, granule + HS_GRANULE}))
        return hs_memory_loaded(&target->memory, granule);
    return NULL;
}

static void take_over_reads(struct hs_gdb_source *source)
{
    struct hs_memory *memory = &source->target->memory;
    source->target->source = HS_SOURCE_DEBUGGER;
    source->other_pager = memory->pager;
    source->other_context = memory->pager_context;
    hs_memory_clear(memory);
    memory->pager = page_in;
    memory->pager_context = source;
}

static bool is_readable(const struct hs_mapping *mapping)
{
    return (mapping->flags & (HS_MAPPING_READ | HS_MAPPING_DEVICE)) == HS_MAPPING_READ &&
           mapping->range.end <= HS_ADDRESS_LIMIT;
}

/* Reading a page that the process never touched would add it to the process, so gdb is kept off those. */
static void survey_pages(struct hs_target *target)
{
    HS_AUTO_CLOSE int pagemap = hs_pagemap_open(target->process.pid);
    hs_vec_each (mapping, &target->mappings) {
        HS_AUTO_VEC hs_page_runs runs = {0};
        bool is_private = is_readable(mapping) && !(mapping->flags & HS_MAPPING_SHARED);
        if (!hs_pagemap_scan(pagemap, mapping->range, mapping->flags & HS_MAPPING_FILE, &runs) && is_private)
            hs_ranges_append(&target->copied, mapping->range);
        hs_vec_each (run, &runs) {
            if (run->flags & HS_PAGE_PRESENT && !(run->flags & HS_PAGE_ZERO))
                hs_ranges_append(&target->resident, run->range);
            if (is_private && !(run->flags & HS_PAGE_FILE))
                hs_ranges_append(&target->copied, run->range);
        }
    }
    if (target->resident.count)
        target->process.rss = (int64_t)hs_ranges_size(&target->resident);
}

static struct hs_error *open_local(struct hs_gdb_source *source)
{
    HS_TRY(hs_live_open(source->inferior->pid, &source->target));
    survey_pages(source->target);
    take_over_reads(source);
    struct hs_process *process = &source->target->process;
    hs_job_survey(source->target);
    /* The shares are worth their time only when there are children to compare with. */
    if (source->target->children.count) {
        struct hs_process_usage usage = hs_job_usage(process->pid);
        process->pss = usage.pss;
        process->uss = usage.uss;
    }
    return NULL;
}

static struct hs_error *open_core(struct hs_gdb_source *source)
{
    const struct hs_gdb_inferior *inferior = source->inferior;
    struct hs_core_options options = {inferior->sysroot, inferior->executable, &source->progress};
    HS_TRY(hs_core_open(inferior->core, &options, &source->target));
    take_over_reads(source);
    return NULL;
}

/* A library can be hundreds of megabytes, so it is never fetched; a copy here serves if it is the same. */
static int open_remote_file(struct hs_target *target, const char *path)
{
    struct hs_gdb_source *source = target->state;
    int file = -1;
    hs_vec_each (module, &target->modules) {
        if (strcmp(module->path, path) != 0)
            continue;
        const char *sysroot = source->inferior->sysroot;
        HS_AUTO_FREE char *local = hs_format("%s%s", sysroot ? sysroot : "", path);
        HS_CLEANUP(hs_span_unmap) struct hs_span copy = {0};
        struct hs_span loaded = {hs_memory_at(&target->memory, module->range.start), HS_GRANULE};
        if (local && loaded.bytes)
            hs_error_destroy(hs_file_open_regular(local, &file));
        if (file >= 0)
            hs_error_destroy(hs_span_map(&copy, file, local));
        if (file >= 0 && hs_binary_matches(loaded, copy))
            return file;
        hs_close_at(&file);
        return -1;
    }
    source->inferior->fetch(path, &file);
    return file;
}

static struct hs_error *open_remote(struct hs_gdb_source *source)
{
    static const struct hs_target_operations operations = {.open_file = open_remote_file};
    const struct hs_gdb_inferior *inferior = source->inferior;
    HS_TRY(hs_target_create(HS_SOURCE_DEBUGGER, &operations, page_in, source, &source->target));
    struct hs_target *target = source->target;
    struct hs_proc_status status;
    hs_proc_parse_status(inferior->status, strlen(inferior->status), &status);
    target->machine = (uint16_t)inferior->machine;
    target->process.pid = inferior->pid;
    target->process.command = hs_arena_string(&target->arena, inferior->command);
    target->process.captured_at = hs_wall_seconds();
    target->process.rss = status.rss;
    target->process.swap = status.swap;
    int64_t page_size = hs_proc_field(inferior->maps, strlen(inferior->maps), "MMUPageSize");
    if (page_size > (int64_t)HS_GRANULE && (page_size & (page_size - 1)) == 0)
        target->page_size = (uint64_t)page_size;
    if (!hs_maps_parse(inferior->maps, strlen(inferior->maps), &target->arena, &target->mappings))
        return hs_error_no_memory();
    hs_vec_each (mapping, &target->mappings) {
        bool is_untouched =
            mapping->resident_bytes == 0 && status.swap == 0 && !(mapping->flags & HS_MAPPING_FILE);
        if (is_readable(mapping) && !is_untouched)
            hs_ranges_append(&target->copied, mapping->range);
    }
    return hs_modules_discover(target);
}

struct hs_error *hs_gdb_source_init(struct hs_gdb_source *source, const struct hs_gdb_inferior *inferior)
{
    *source = (struct hs_gdb_source){.inferior = inferior, .progress = {tick, source}};
    if (inferior->core)
        return open_core(source);
    HS_TRY(inferior->maps ? open_remote(source) : open_local(source));
    for (size_t index = 0; index < inferior->thread_count; index++) {
        const struct hs_gdb_thread *thread = &inferior->threads[index];
        hs_vec_push(&source->target->threads,
                    (struct hs_thread){thread->id, thread->stack_pointer, thread->thread_pointer});
    }
    return NULL;
}

void hs_gdb_source_deinit(struct hs_gdb_source *source)
{
    hs_target_destroy(source->target);
    hs_vec_each (block, &source->blocks)
        hs_free(*block);
    hs_vec_deinit(&source->blocks);
}
