#include "capture/snapshot/copy.h"

#include "base/parallel.h"
#include "base/units.h"
#include "capture/snapshot/gpu.h"
#include "capture/snapshot/pause.h"
#include "capture/snapshot/plain.h"
#include "capture/snapshot/survey.h"
#include "target/job.h"
#include "target/modules.h"
#include "target/proc/maps.h"
#include "target/proc/proc.h"

/* An inaccessible mapping that is larger is a reservation, such as CUDA's, with nothing in it. */
#define LARGEST_GUARDED HS_GIB

enum {
    /* Scanning the copy for new owners costs about as much as copying one part in this many of it. */
    SCAN_SHARE = 4,
};

static const uint8_t *page_in(void *context, hs_addr granule)
{
    struct hs_copy *copy = context;
    const uint8_t *bytes = hs_store_find(&copy->store, granule);
    if (bytes || copy->is_taking)
        return bytes ? bytes : hs_live_page_in(&copy->live, granule);
    const struct hs_mapping *mapping = hs_target_mapping_at(copy->live.target, granule);
    if (!mapping || hs_ranges_overlap(&copy->withheld, (struct hs_range){granule, granule + 1}))
        return NULL;
    return hs_live_unwritten(&copy->live, mapping, granule);
}

static void destroy(void *state)
{
    struct hs_copy *copy = state;
    hs_live_deinit(&copy->live);
    hs_store_deinit(&copy->store);
    hs_pages_deinit(&copy->before);
    hs_pages_deinit(&copy->pages);
    hs_vec_deinit(&copy->examined);
    hs_vec_deinit(&copy->withheld);
    hs_free(copy);
}

static bool is_only_counted(const struct hs_mapping *mapping)
{
    return !hs_mapping_is_private(mapping) && mapping->range.end <= HS_ADDRESS_LIMIT &&
           (mapping->flags & HS_MAPPING_READ || hs_range_size(mapping->range) <= LARGEST_GUARDED);
}

/* Walking the page tables of payloads and files would make the pause grow with them, so that is done now. */
static void look_ahead(struct hs_copy *copy, const struct hs_copy_plan *plan)
{
    HS_CLEANUP(hs_arena_deinit) struct hs_arena names = {0};
    HS_AUTO_VEC hs_mappings mappings = {0};
    HS_AUTO_VEC hs_ranges where = {0};
    if (copy->live.remote.pagemap < 0 || !hs_pages_read_mappings(&copy->live.remote, &names, &mappings))
        return;
    hs_mappings_select(&mappings, is_only_counted, &where);
    hs_ranges_unite(&where, &plan->estimate.payloads);
    hs_ranges_unite(&where, &plan->estimate.constants);
    hs_pages_add(&copy->before, &copy->live.remote, &mappings, &where);
}

static struct hs_error *prepare(struct hs_copy *copy, const struct hs_copy_plan *plan)
{
    struct hs_target *target = copy->live.target;
    HS_TRY(hs_live_init(&copy->live, plan->target->process.pid));
    hs_live_describe(&copy->live, target);
    hs_vec_each (attachment, &plan->target->attachments)
        hs_target_attach(target, attachment->name, attachment->bytes, attachment->size);
    /* These serve until hs_copy_finish finds the snapshot's own. */
    hs_vec_each (module, &plan->target->modules) {
        hs_vec_push(&target->modules, *module);
        hs_live_files_keep(&copy->live.files, hs_target_mapping_at(plan->target, module->range.start));
    }
    /* Later, the copy itself would count as memory in use. */
    hs_job_survey_limit(&target->process);
    copy->store.spare = plan->spare;
    hs_store_reserve(&copy->store, plan->estimate.expected_bytes + hs_copy_spare_bytes(&plan->estimate));
    look_ahead(copy, plan);
    return NULL;
}

struct hs_error *hs_copy_prepare(const struct hs_copy_plan *plan, struct hs_copy **copy)
{
    static const struct hs_target_operations operations = {.open_file = hs_live_open_file,
                                                           .destroy = destroy};
    *copy = NULL;
    struct hs_copy *created = hs_alloc(1, sizeof(*created));
    if (!created)
        return hs_error_no_memory();
    created->live = HS_LIVE_CLOSED;
    struct hs_target *target = NULL;
    HS_TRY(hs_target_create(HS_SOURCE_SNAPSHOT, &operations, page_in, created, &target));
    created->live.target = target;
    struct hs_error *error = prepare(created, plan);
    if (error)
        hs_target_destroy(target);
    else
        *copy = created;
    return error;
}

/* Learns what is in those pages of `where` that it has not looked at yet. */
static bool examine(struct hs_copy *copy, hs_ranges *where)
{
    hs_ranges_subtract(where, &copy->examined);
    hs_ranges_unite(&copy->examined, where);
    return hs_pages_add(&copy->pages, &copy->live.remote, &copy->live.target->mappings, where);
}

static void list_copied(struct hs_copy *copy)
{
    hs_ranges *copied = &copy->live.target->copied;
    copied->count = 0;
    hs_vec_each (extent, &copy->store.extents)
        hs_ranges_append(copied, extent->range);
}

/* Replaces `pending` by the written pages that are neither copied nor withheld. */
static void list_pending(const struct hs_copy *copy, hs_ranges *pending)
{
    pending->count = 0;
    hs_ranges_unite(pending, &copy->pages.written);
    hs_ranges_subtract(pending, &copy->live.target->copied);
    hs_ranges_subtract(pending, &copy->withheld);
}

static void fetch(struct hs_copy *copy, const hs_ranges *pages, double deadline)
{
    hs_store_copy(&copy->store, &copy->live.remote, pages, deadline);
    list_copied(copy);
}

/* A busy job has made new tensors since the plan. Their owners are in the copy, or among the pending pages.
 */
static void withhold_new_payloads(struct hs_copy *copy, const struct hs_copy_plan *plan, double deadline)
{
    struct hs_target *target = copy->live.target;
    HS_CLEANUP(hs_owners_deinit) struct hs_owners owners = {0};
    hs_store_find_owners(&copy->store, &plan->kinds, &target->memory, &owners);
    hs_payloads_confirmed(&owners, &plan->kinds, target, &copy->withheld);
    hs_owners_deinit(&owners);

    HS_AUTO_VEC hs_ranges pending = {0};
    list_pending(copy, &pending);
    struct hs_survey survey = {&copy->live.remote,
                               &target->mappings,
                               &target->memory,
                               target->page_size,
                               &plan->kinds,
                               deadline,
                               NULL};
    hs_survey_run(&survey, &pending, &owners, NULL);
    hs_payloads_confirmed(&owners, &plan->kinds, target, &copy->withheld);
}

static void withhold_plain_blocks(struct hs_copy *copy, const struct hs_copy_plan *plan,
                                  hs_ranges *live_blocks)
{
    if (!plan->estimate.plain_blocks.count)
        return;
    struct hs_target *target = copy->live.target;
    HS_AUTO_VEC hs_ranges written = {0};
    HS_AUTO_VEC hs_ranges blocks = {0};
    hs_ranges_unite(&written, &copy->pages.written);
    hs_ranges_unite(&written, &copy->before.written);
    hs_vec_append(&blocks, &plan->estimate.plain_blocks);
    struct hs_plain_search search = {&copy->live.remote, plan->kinds.allocators, &target->mappings, &written,
                                     target->page_size};
    hs_plain_blocks_confirm(&search, live_blocks, &blocks);
    hs_plain_blocks_pages(&blocks, target->page_size, &copy->withheld);
}

/* The mappings that may hold something of the process's own. */
static void list_changeable(const struct hs_copy *copy, const struct hs_copy_plan *plan, hs_ranges *ranges)
{
    hs_vec_each (mapping, &copy->live.target->mappings) {
        bool is_constant =
            (mapping->flags & (HS_MAPPING_FILE | HS_MAPPING_WRITE)) == HS_MAPPING_FILE &&
            hs_ranges_overlap(&plan->estimate.constants, mapping->range) == hs_range_size(mapping->range) &&
            !hs_ranges_overlap(&copy->before.written, mapping->range);
        if (hs_mapping_is_private(mapping) && !is_constant)
            hs_ranges_append(ranges, mapping->range);
    }
}

static bool copy_memory(struct hs_copy *copy, const struct hs_copy_plan *plan, double deadline)
{
    struct hs_target *target = copy->live.target;
    HS_AUTO_VEC hs_ranges pages = {0};
    list_changeable(copy, plan, &pages);
    hs_ranges_subtract(&pages, &plan->estimate.payloads);
    if (!examine(copy, &pages))
        return false;
    list_pending(copy, &pages);
    hs_ranges_intersect(&pages, &plan->estimate.objects);
    fetch(copy, &pages, deadline);

    /* From here on, only the still process is believed. */
    hs_payloads_confirmed(&plan->estimate.owners, &plan->kinds, target, &copy->withheld);
    hs_copy_plan_unrelated_data(plan, &target->mappings, &copy->withheld);
    struct hs_heap_view view = {&target->memory, &target->mappings, &copy->pages.written};
    HS_AUTO_VEC hs_ranges live_blocks = {0};
    hs_payloads_free_blocks(&plan->kinds, &view, target->page_size, &copy->withheld, &live_blocks);
    withhold_plain_blocks(copy, plan, &live_blocks);
    HS_AUTO_VEC hs_ranges settled = {0};
    hs_ranges_unite(&settled, &copy->withheld);
    hs_ranges_intersect(&settled, &copy->before.resident);
    pages.count = 0;
    list_changeable(copy, plan, &pages);
    hs_ranges_subtract(&pages, &settled);
    if (!examine(copy, &pages))
        return false;

    list_pending(copy, &pages);
    if (hs_owners_overlap(&plan->kinds) &&
        hs_ranges_size(&pages) > hs_ranges_size(&target->copied) / SCAN_SHARE) {
        withhold_new_payloads(copy, plan, deadline);
        list_pending(copy, &pages);
    }
    fetch(copy, &pages, deadline);
    list_pending(copy, &pages);
    target->missing_bytes = (int64_t)hs_ranges_size(&pages);
    hs_ranges_unite(&copy->withheld, &pages);
    return true;
}

struct hs_error *hs_copy_take(struct hs_copy *copy, const struct hs_copy_plan *plan,
                              const hs_threads *threads, double deadline)
{
    struct hs_target *target = copy->live.target;
    struct hs_remote *remote = &copy->live.remote;
    uint64_t failures = hs_alloc_failures();
    hs_vec_each (thread, threads)
        hs_vec_push(&target->threads, *thread);
    struct hs_proc_status status = {.rss = HS_UNKNOWN, .swap = HS_UNKNOWN};
    /* A thread that is exiting has let go of the memory. */
    for (size_t index = 0; index < threads->count && status.rss == HS_UNKNOWN; index++) {
        remote->thread = copy->live.files.thread = threads->items[index].id;
        hs_proc_status(remote->thread, &status);
    }
    target->process.rss = status.rss;
    target->process.swap = status.swap;
    target->process.captured_at = hs_wall_seconds();

    copy->is_taking = true;
    hs_parallel_set_paused(true);
    bool copied = hs_pages_read_mappings(remote, &target->arena, &target->mappings) &&
                  copy_memory(copy, plan, deadline);
    hs_parallel_set_paused(false);
    copy->is_taking = false;
    if (failures != hs_alloc_failures())
        return hs_error_no_memory();
    return copied && !hs_remote_is_gone(remote) && !hs_copy_plan_is_void(plan) ? NULL
                                                                               : hs_pause_exited(remote->pid);
}

static bool starts_as_zeros(const struct hs_mapping *mapping)
{
    return hs_mapping_is_private(mapping) && hs_mapping_is_anonymous(mapping);
}

struct finishing {
    struct hs_copy *copy;
    int64_t thread;
    struct hs_error *error;
    struct hs_process_usage usage;
};

static void read_usage(void *context)
{
    struct finishing *finishing = context;
    finishing->usage = hs_job_usage(finishing->thread);
}

static void complete_target(void *context)
{
    struct finishing *finishing = context;
    struct hs_copy *copy = finishing->copy;
    struct hs_target *target = copy->live.target;
    hs_store_finish(&copy->store);
    hs_live_forget(&copy->live);
    hs_vec_each (extent, &copy->store.extents)
        hs_memory_place(&target->memory, extent->range, extent->bytes);
    hs_mappings_select(&target->mappings, starts_as_zeros, &target->untouched);
    hs_ranges_subtract(&target->untouched, &target->copied);
    hs_ranges_subtract(&target->untouched, &copy->withheld);
    if (target->missing_bytes)
        hs_warn(&target->warnings,
                "%s of the process's memory could not be read, so every figure may be too low.",
                hs_bytes_label(target->missing_bytes).text);
    hs_copy_count_resident(copy);
    finishing->error = hs_modules_discover(target);
    if (!finishing->error && !hs_remote_is_gone(&copy->live.remote)) {
        hs_job_survey(target);
        hs_gpu_mark_outdated(target, &copy->live.remote);
    }
}

struct hs_error *hs_copy_finish(struct hs_copy *copy)
{
    uint64_t failures = hs_alloc_failures();
    struct finishing finishing = {.copy = copy, .thread = copy->live.remote.thread};
    hs_parallel_pair(complete_target, read_usage, &finishing);
    HS_TRY(finishing.error);
    copy->live.target->process.pss = finishing.usage.pss;
    copy->live.target->process.uss = finishing.usage.uss;
    return failures == hs_alloc_failures() ? NULL : hs_error_no_memory();
}
