#include "target/live.h"

#include <elf.h>
#include <errno.h>
#include <link.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/units.h"
#include "target/job.h"
#include "target/live/access.h"
#include "target/live/source.h"
#include "target/modules.h"
#include "target/proc/maps.h"
#include "target/proc/pagemap.h"
#include "target/proc/proc.h"

/* The linker's name for this program's own ELF header. */
extern const ElfW(Ehdr) __ehdr_start; /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

struct hs_error *hs_live_init(struct hs_live *live, int64_t pid)
{
    *live = HS_LIVE_CLOSED;
    int64_t thread = 0;
    HS_TRY(hs_access_find(&pid, &thread));
    int refusal = hs_remote_init(&live->remote, pid, thread);
    if (refusal)
        return hs_access_explain(pid, thread, refusal);
    hs_live_files_init(&live->files, thread);
    return NULL;
}

void hs_live_deinit(struct hs_live *live)
{
    hs_remote_deinit(&live->remote);
    hs_live_files_deinit(&live->files);
    hs_arena_deinit(&live->granules);
}

void hs_live_describe(struct hs_live *live, struct hs_target *target)
{
    live->target = target;
    target->machine = __ehdr_start.e_machine;
    target->page_size = (uint64_t)sysconf(_SC_PAGESIZE);

    struct hs_process *process = &target->process;
    int64_t thread = live->remote.thread;
    process->pid = live->remote.pid;
    process->rank = hs_proc_rank(thread);
    process->captured_at = hs_wall_seconds();
    HS_AUTO_TEXT struct hs_text text = {0};
    if (hs_proc_command(thread, &text))
        process->command = hs_arena_string(&target->arena, hs_text_string(&text));
    if (hs_proc_read_link(thread, "exe", &text) && text.count) {
        hs_path_cut_deleted(text.items);
        process->executable = hs_arena_string(&target->arena, text.items);
    }
    struct utsname system;
    if (uname(&system) == 0)
        process->host = hs_arena_string(&target->arena, system.nodename);
    struct hs_proc_stat stat;
    if (hs_proc_stat(process->pid, &stat))
        process->started_at = hs_proc_start_time(&stat);
    struct hs_proc_status status;
    hs_proc_status(thread, &status);
    process->user_id = status.user_id;
    process->rss = status.rss;
    process->swap = status.swap;
}

void hs_live_forget(struct hs_live *live)
{
    hs_memory_clear(&live->target->memory);
    hs_arena_deinit(&live->granules);
}

static const uint8_t *keep_granule(struct hs_live *live, const uint8_t *bytes)
{
    return hs_arena_copy(&live->granules, bytes, HS_GRANULE, 1);
}

static const uint8_t *from_process(struct hs_live *live, hs_addr granule)
{
    uint8_t bytes[HS_GRANULE];
    return hs_remote_read_carefully(&live->remote, granule, bytes, sizeof(bytes)) == sizeof(bytes)
               ? keep_granule(live, bytes)
               : NULL;
}

/* Of enum hs_page_flags; 0 if the page does not exist. False if the kernel will not tell. */
static bool page_flags(const struct hs_live *live, hs_addr granule, unsigned *flags)
{
    hs_addr page = hs_align_down(granule, live->target->page_size);
    HS_AUTO_VEC hs_page_runs runs = {0};
    bool told =
        hs_pagemap_read(live->remote.pagemap, (struct hs_range){page, page + live->target->page_size}, &runs);
    *flags = runs.count ? runs.items[0].flags : 0;
    return told;
}

const uint8_t *hs_live_unwritten(struct hs_live *live, const struct hs_mapping *mapping, hs_addr granule)
{
    static const uint8_t zeros[HS_GRANULE];
    if ((mapping->flags & (HS_MAPPING_READ | HS_MAPPING_SHARED | HS_MAPPING_DEVICE)) != HS_MAPPING_READ)
        return NULL;
    if (hs_mapping_is_anonymous(mapping))
        return zeros;
    uint8_t from_file[HS_GRANULE];
    if (hs_live_files_read(&live->files, mapping, granule, from_file))
        return keep_granule(live, from_file);
    /* The last resort maps a page of the file into the process, which may have written to it since. */
    const uint8_t *bytes = from_process(live, granule);
    unsigned flags = 0;
    return !(mapping->flags & HS_MAPPING_WRITE) || (page_flags(live, granule, &flags) && flags & HS_PAGE_FILE)
               ? bytes
               : NULL;
}

const uint8_t *hs_live_page_in(void *context, hs_addr granule)
{
    struct hs_live *live = context;
    const struct hs_mapping *mapping = hs_target_mapping_at(live->target, granule);
    if (mapping && mapping->flags & HS_MAPPING_DEVICE)
        return NULL;
    unsigned flags = 0;
    if (!page_flags(live, granule, &flags))
        return mapping ? from_process(live, granule) : NULL;
    /* Private pages count even in no known mapping: the heap may have grown since the list was read. */
    if (flags && (mapping || !(flags & HS_PAGE_FILE)))
        return from_process(live, granule);
    return mapping ? hs_live_unwritten(live, mapping, granule) : NULL;
}

bool hs_read_now(struct hs_target *target, hs_addr address, void *out, size_t size)
{
    if (target->source != HS_SOURCE_LIVE)
        return hs_read(&target->memory, address, out, size);
    const struct hs_live *live = target->state;
    const struct hs_mapping *mapping = hs_target_mapping_at(target, address);
    /* A stale pointer must not lead a read into a device, or page a shared file in. */
    if (address >= HS_ADDRESS_LIMIT || (mapping && mapping->flags & (HS_MAPPING_DEVICE | HS_MAPPING_SHARED)))
        return false;
    return hs_remote_read_carefully(&live->remote, address, out, size) == size;
}

int hs_live_open_file(struct hs_target *target, const char *path)
{
    struct hs_live *live = target->state;
    hs_vec_each (mapping, &target->mappings)
        if (mapping->flags & HS_MAPPING_FILE && strcmp(mapping->name, path) == 0)
            return hs_live_files_open_mapped(&live->files, mapping);
    return hs_live_files_open(&live->files, path);
}

static void destroy(void *state)
{
    hs_live_deinit(state);
    hs_free(state);
}

static struct hs_error *fill(struct hs_target *target, int64_t pid)
{
    struct hs_live *live = target->state;
    HS_TRY(hs_live_init(live, pid));
    hs_live_describe(live, target);
    if (!hs_maps_read(live->remote.thread, "maps", &target->arena, &target->mappings))
        return hs_access_explain(live->remote.pid, live->remote.thread, errno);
    return hs_modules_discover(target);
}

struct hs_error *hs_live_open(int64_t pid, struct hs_target **target)
{
    static const struct hs_target_operations operations = {.open_file = hs_live_open_file,
                                                           .destroy = destroy};
    *target = NULL;
    struct hs_live *live = hs_alloc(1, sizeof(*live));
    if (!live)
        return hs_error_no_memory();
    *live = HS_LIVE_CLOSED;
    HS_TRY(hs_target_create(HS_SOURCE_LIVE, &operations, hs_live_page_in, live, target));
    struct hs_error *error = fill(*target, pid);
    if (error) {
        hs_target_destroy(*target);
        *target = NULL;
        return error;
    }
    /* Finding a layout may take a compiler, which must fit beside the job. */
    hs_job_survey_limit(&(*target)->process);
    return NULL;
}
