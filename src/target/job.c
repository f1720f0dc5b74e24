#include "target/job.h"

#include <unistd.h>

#include "base/map.h"
#include "base/ranges.h"
#include "target/job_gpu.h"
#include "target/live/remote.h"
#include "target/memory_limit.h"
#include "target/open_files.h"
#include "target/proc/pagemap.h"
#include "target/proc/proc.h"

/* One page in each window is compared with the parent's. */
#define WINDOW_BYTES (64 * HS_KIB)
/* Resident ranges this close together are looked up in one read. */
#define SMALL_GAP HS_MIB

/* Kernels before 4.14 have no rollup, and give the same fields for each mapping. */
struct hs_process_usage hs_job_usage(int64_t pid)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    struct hs_process_usage usage = {0};
    if (hs_proc_read(pid, "smaps_rollup", &text) || hs_proc_read(pid, "smaps", &text)) {
        const char *next = hs_text_string(&text);
        for (const char *end = next + text.count; next < end;) {
            const char *line = next;
            size_t length = (size_t)(hs_proc_take_line(&next, end) - line);
            const struct {
                const char *key;
                int64_t *sum;
            } fields[] = {{"Rss", &usage.rss},
                          {"Pss", &usage.pss},
                          {"Private_Clean", &usage.uss},
                          {"Private_Dirty", &usage.uss}};
            for (size_t index = 0; index < HS_COUNT(fields); index++) {
                int64_t bytes = hs_proc_field(line, length, fields[index].key);
                *fields[index].sum += HS_MAX(bytes, 0);
            }
        }
    }
    if (usage.rss)
        return usage;
    struct hs_proc_status status;
    return (struct hs_process_usage){hs_proc_status(pid, &status) ? status.rss : HS_UNKNOWN, HS_UNKNOWN,
                                     HS_UNKNOWN};
}

/* After a fork, parent and child may each have put new data at one address. A page counts as a copy only
 * if it differs from the parent's in little but reference counts. */
static bool resembles_parent(struct hs_target *target, const struct hs_remote *child, hs_addr page)
{
    uint8_t own[HS_GRANULE];
    const uint8_t *original = hs_memory_at(&target->memory, page);
    if (!original || hs_remote_read(child, page, own, sizeof(own)) != sizeof(own))
        return false;
    size_t same = 0;
    size_t different = 0;
    for (size_t offset = 0; offset < sizeof(own); offset += sizeof(uint64_t)) {
        uint64_t word = hs_word(original, offset);
        same += word && word == hs_word(own, offset);
        different += word != hs_word(own, offset);
    }
    return same >= 2 * different;
}

static void keep_true_copies(struct hs_target *target, const struct hs_remote *child, const hs_ranges *own,
                             hs_ranges *copied)
{
    hs_addr window_end = 0;
    bool is_copy = false;
    hs_vec_each (range, own)
        for (hs_addr page = range->start; page < range->end; page = window_end) {
            if (page >= window_end) {
                window_end = hs_align_down(page, WINDOW_BYTES) + WINDOW_BYTES;
                is_copy = resembles_parent(target, child, page);
            }
            if (is_copy)
                hs_ranges_append(copied, (struct hs_range){page, HS_MIN(range->end, window_end)});
        }
}

static void find_copies(struct hs_target *target, const hs_ranges *writable, struct hs_child *child)
{
    HS_CLEANUP(hs_remote_deinit) struct hs_remote remote;
    if (hs_remote_init(&remote, child->pid, child->pid) != 0 || remote.pagemap < 0)
        return;
    HS_AUTO_VEC hs_ranges own = {0};
    HS_AUTO_VEC hs_page_runs runs = {0};
    for (size_t index = 0; index < writable->count;) {
        struct hs_range span = writable->items[index++];
        while (index < writable->count && writable->items[index].start - span.end <= SMALL_GAP)
            span.end = writable->items[index++].end;
        runs.count = 0;
        if (!hs_pagemap_read(remote.pagemap, span, &runs))
            return;
        hs_vec_each (run, &runs)
            if (run->flags == (HS_PAGE_PRESENT | HS_PAGE_EXCLUSIVE))
                hs_ranges_append(&own, run->range);
    }
    hs_ranges_intersect(&own, writable);
    keep_true_copies(target, &remote, &own, &child->copied);
}

static void survey_children(struct hs_target *target, const hs_pids *pids)
{
    HS_AUTO_VEC hs_ranges writable = {0};
    hs_vec_each (mapping, &target->mappings)
        if ((mapping->flags & (HS_MAPPING_WRITE | HS_MAPPING_SHARED | HS_MAPPING_DEVICE)) == HS_MAPPING_WRITE)
            hs_ranges_append(&writable, mapping->range);
    hs_ranges_intersect(&writable, &target->resident);

    HS_CLEANUP(hs_map_deinit) struct hs_map forks = {0};
    hs_map_set(&forks, (uint64_t)target->process.pid, true);
    hs_vec_each (pid, pids) {
        struct hs_proc_stat stat;
        struct hs_proc_status status;
        if (*pid == getpid() || !hs_proc_stat(*pid, &stat) || stat.state == 'Z' ||
            !hs_proc_status(*pid, &status))
            continue;
        struct hs_process_usage usage = hs_job_usage(*pid);
        struct hs_child child = {
            .pid = *pid,
            .parent = stat.parent,
            .inner_pid = status.inner_pid,
            .name = hs_arena_string(&target->arena, status.name),
            .is_fork = stat.is_fork && hs_map_find(&forks, (uint64_t)stat.parent),
            .rss = usage.rss,
            .pss = usage.pss,
            .uss = usage.uss,
        };
        if (child.is_fork) {
            hs_map_set(&forks, (uint64_t)*pid, true);
            find_copies(target, &writable, &child);
        }
        if (!hs_vec_push(&target->children, child))
            hs_vec_deinit(&child.copied);
    }
}

void hs_job_survey(struct hs_target *target)
{
    struct hs_process *process = &target->process;
    HS_AUTO_VEC hs_pids pids = {0};
    hs_proc_descendants(process->pid, &pids);
    if (pids.count)
        survey_children(target, &pids);
    hs_open_files_survey(target);
    hs_job_survey_gpus(target);
}

void hs_job_survey_limit(struct hs_process *process)
{
    HS_CLEANUP(hs_memory_limit_deinit) struct hs_memory_limit limit;
    hs_memory_limit_init(&limit, "", process->pid);
    struct hs_memory_use use = hs_memory_limit_poll(&limit);
    process->memory_limit = use.limit;
    process->memory_used = use.used;
}
