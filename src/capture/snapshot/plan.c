#include "capture/snapshot/plan.h"

#include "capture/globals.h"
#include "capture/snapshot/pages.h"
#include "capture/snapshot/pause.h"
#include "capture/snapshot/plain.h"
#include "capture/snapshot/survey.h"
#include "capture/unrelated.h"
#include "target/live.h"
#include "target/proc/maps.h"
#include "target/proc/proc.h"

/* So many bytes in large blocks that nothing claims are worth another look: the owners may have come and
 * gone. */
#define SUSPICIOUS_BYTES (64 * HS_MIB)

enum {
    MOST_SURVEYS = 3
};

/* The module's .bss. Empty if it has been unloaded. */
static struct hs_range zeroed_data(const struct hs_module *module, const hs_mappings *mappings)
{
    struct hs_range largest = {0};
    const struct hs_mapping *mapping = hs_mapping_at(mappings, module->range.start);
    if (!mapping || mapping->range.start != module->range.start || strcmp(mapping->name, module->path) != 0)
        return largest;
    for (; mapping < mappings->items + mappings->count && mapping->range.start < module->range.end;
         mapping++) {
        struct hs_range part = hs_range_common(mapping->range, module->range);
        /* It follows the initialised data. What else is anonymous in the range lies in a gap, and is
         * another's. */
        if (hs_mapping_is_anonymous(mapping) && mapping[-1].flags & HS_MAPPING_WRITE &&
            mapping[-1].range.end == part.start && strcmp(mapping[-1].name, module->path) == 0 &&
            hs_range_size(part) > hs_range_size(largest))
            largest = part;
    }
    return largest;
}

struct hs_error *hs_copy_plan_init(struct hs_copy_plan *plan, int64_t pid, const struct hs_progress *progress)
{
    *plan = (struct hs_copy_plan){0};
    HS_TRY(hs_live_open(pid, &plan->target));
    HS_TRY(hs_payload_kinds_init(&plan->kinds, plan->target, progress));
    /* Only a library's zeroed data is ever left out, so one with little of it is not worth the question. */
    hs_vec_each (module, &plan->target->modules)
        if (hs_range_size(zeroed_data(module, &plan->target->mappings)) >= HS_MIB &&
            hs_module_is_unrelated(plan->target, module))
            hs_vec_push(&plan->unrelated, *module);
    return NULL;
}

void hs_copy_plan_unrelated_data(const struct hs_copy_plan *plan, const hs_mappings *mappings,
                                 hs_ranges *pages)
{
    hs_vec_each (module, &plan->unrelated)
        hs_vec_push(pages, hs_range_whole_pages(zeroed_data(module, mappings), plan->target->page_size));
    hs_ranges_order(pages);
    hs_ranges_subtract(pages, &plan->globals);
}

static struct hs_live *live_of(const struct hs_copy_plan *plan)
{
    return plan->target->state;
}

bool hs_copy_plan_is_void(const struct hs_copy_plan *plan)
{
    return plan->target && hs_remote_is_gone(&live_of(plan)->remote);
}

static void find_constants(struct hs_copy_plan *plan, const hs_mappings *mappings, const hs_ranges *written)
{
    plan->estimate.constants.count = 0;
    hs_vec_each (mapping, mappings)
        if ((mapping->flags & (HS_MAPPING_FILE | HS_MAPPING_WRITE)) == HS_MAPPING_FILE &&
            !hs_ranges_overlap(written, mapping->range))
            hs_ranges_append(&plan->estimate.constants, mapping->range);
}

static struct hs_error *read_mappings(struct hs_copy_plan *plan, struct hs_arena *names,
                                      hs_mappings *mappings)
{
    struct hs_live *live = live_of(plan);
    hs_live_forget(live);
    live->remote.thread = hs_proc_living_thread(live->remote.pid);
    return hs_pages_read_mappings(&live->remote, names, mappings) ? NULL : hs_pause_exited(live->remote.pid);
}

static struct hs_error *find_globals(struct hs_copy_plan *plan)
{
    const struct hs_remote *remote = &live_of(plan)->remote;
    HS_CLEANUP(hs_arena_deinit) struct hs_arena names = {0};
    HS_AUTO_VEC hs_mappings mappings = {0};
    HS_AUTO_VEC hs_ranges heap = {0};
    HS_AUTO_VEC hs_ranges data = {0};
    HS_CLEANUP(hs_pages_deinit) struct hs_pages pages = {0};
    HS_TRY(read_mappings(plan, &names, &mappings));
    hs_heap_ranges(plan->target, &mappings, &heap);
    hs_copy_plan_unrelated_data(plan, &mappings, &data);
    if (!hs_pages_add(&pages, remote, &mappings, &data))
        return hs_pause_exited(remote->pid);
    hs_keep_pages_pointing_into(remote, plan->target->page_size, &heap, &pages.written);
    hs_ranges_unite(&plan->globals, &pages.written);
    return NULL;
}

/* One pass over the running process. */
struct pass {
    struct hs_arena names;
    hs_mappings mappings;
    struct hs_pages pages; /* `written` loses what needs no copy */
};

static void pass_deinit(struct pass *pass)
{
    hs_pages_deinit(&pass->pages);
    hs_vec_deinit(&pass->mappings);
    hs_arena_deinit(&pass->names);
}

/* Starts the payloads anew with the free memory, and the plain blocks with those that allocators list. */
static struct hs_error *begin_pass(struct hs_copy_plan *plan, struct pass *pass)
{
    const struct hs_remote *remote = &live_of(plan)->remote;
    struct hs_copy_estimate *estimate = &plan->estimate;
    HS_AUTO_VEC hs_ranges private = {0};
    HS_TRY(read_mappings(plan, &pass->names, &pass->mappings));
    hs_mappings_select(&pass->mappings, hs_mapping_is_private, &private);
    if (!hs_pages_add(&pass->pages, remote, &pass->mappings, &private))
        return hs_pause_exited(remote->pid);
    find_constants(plan, &pass->mappings, &pass->pages.written);

    estimate->payloads.count = estimate->plain_blocks.count = 0;
    hs_copy_plan_unrelated_data(plan, &pass->mappings, &estimate->payloads);
    struct hs_heap_view view = {&plan->target->memory, &pass->mappings, &pass->pages.written};
    hs_payloads_free_blocks(&plan->kinds, &view, plan->target->page_size, &estimate->payloads,
                            &estimate->plain_blocks);
    hs_ranges_subtract(&pass->pages.written, &estimate->payloads);
    return NULL;
}

static struct hs_plain_search plain_search(const struct hs_copy_plan *plan, const struct pass *pass)
{
    return (struct hs_plain_search){&live_of(plan)->remote, plan->kinds.allocators, &pass->mappings,
                                    &pass->pages.written, plan->target->page_size};
}

static void end_pass(struct hs_copy_plan *plan, struct pass *pass)
{
    struct hs_copy_estimate *estimate = &plan->estimate;
    hs_live_forget(live_of(plan));
    struct hs_plain_search plain = plain_search(plan, pass);
    hs_plain_blocks_pick(&plain, &estimate->payloads, &estimate->plain_blocks);
    hs_plain_blocks_pages(&estimate->plain_blocks, plan->target->page_size, &estimate->payloads);
    hs_ranges_subtract(&pass->pages.written, &estimate->payloads);
}

/* `unclaimed` gets the large blocks that are no payload. */
static struct hs_error *survey_once(struct hs_copy_plan *plan, hs_ranges *unclaimed)
{
    struct hs_copy_estimate *estimate = &plan->estimate;
    HS_CLEANUP(pass_deinit) struct pass pass = {0};
    HS_TRY(begin_pass(plan, &pass));
    struct hs_survey reading = {&live_of(plan)->remote,  &pass.mappings, &plan->target->memory,
                                plan->target->page_size, &plan->kinds,   0,
                                &estimate->plain_blocks};
    hs_survey_run(&reading, &pass.pages.written, &estimate->owners, unclaimed);
    hs_payloads_seen(&estimate->owners, plan->target->page_size, &estimate->payloads);
    end_pass(plan, &pass);
    hs_ranges_subtract(unclaimed, &estimate->payloads);
    estimate->objects.count = 0;
    hs_ranges_unite(&estimate->objects, &pass.pages.written);
    hs_ranges_subtract(&estimate->objects, unclaimed);
    return NULL;
}

/*
 * Checks the owners and blocks of an earlier survey, and looks for no others. `suffices` says whether they
 * still keep the copy about as small as it was then.
 */
static struct hs_error *revise(struct hs_copy_plan *plan, bool *suffices)
{
    struct hs_copy_estimate *estimate = &plan->estimate;
    HS_AUTO_VEC hs_ranges earlier = {0};
    hs_vec_append(&earlier, &estimate->plain_blocks);
    HS_CLEANUP(pass_deinit) struct pass pass = {0};
    HS_TRY(begin_pass(plan, &pass));
    struct hs_plain_search plain = plain_search(plan, &pass);
    hs_plain_blocks_confirm(&plain, &estimate->plain_blocks, &earlier);
    hs_vec_append(&estimate->plain_blocks, &earlier);
    hs_payloads_confirmed(&estimate->owners, &plan->kinds, plan->target, &estimate->payloads);
    end_pass(plan, &pass);
    hs_ranges_subtract(&estimate->objects, &estimate->payloads);
    /* The other half is for what the process allocates from now on. */
    *suffices =
        hs_ranges_size(&pass.pages.written) <= estimate->expected_bytes + hs_copy_spare_bytes(estimate) / 2;
    return NULL;
}

static struct hs_error *survey(struct hs_copy_plan *plan, const struct hs_progress *progress)
{
    hs_owners_deinit(&plan->estimate.owners);
    HS_AUTO_VEC hs_ranges lasting = {0};
    hs_ranges_append(&lasting, (struct hs_range){0, HS_ADDRESS_LIMIT});
    for (int count = 0; count < MOST_SURVEYS; count++) {
        HS_TRY(hs_progress_tick(progress, "planning the copy"));
        HS_AUTO_VEC hs_ranges unclaimed = {0};
        HS_TRY(survey_once(plan, &unclaimed));
        uint64_t before = hs_ranges_size(&lasting);
        hs_ranges_intersect(&lasting, &unclaimed);
        uint64_t after = hs_ranges_size(&lasting);
        plan->estimate.expected_bytes = hs_ranges_size(&plan->estimate.objects) + after;
        if (after < HS_MAX(SUSPICIOUS_BYTES, plan->estimate.expected_bytes / 4) || before == after)
            break;
    }
    return NULL;
}

struct hs_error *hs_copy_plan_update(struct hs_copy_plan *plan, const struct hs_progress *progress)
{
    if (!plan->cuda_devices.count)
        hs_cuda_find_counters(plan->target, &plan->cuda_devices);
    HS_TRY(find_globals(plan));
    bool suffices = false;
    if (plan->may_revise && plan->estimate.expected_bytes)
        HS_TRY(revise(plan, &suffices));
    return suffices ? NULL : survey(plan, progress);
}

void hs_copy_estimate_deinit(struct hs_copy_estimate *estimate)
{
    hs_owners_deinit(&estimate->owners);
    hs_vec_deinit(&estimate->objects);
    hs_vec_deinit(&estimate->payloads);
    hs_vec_deinit(&estimate->plain_blocks);
    hs_vec_deinit(&estimate->constants);
    estimate->expected_bytes = 0;
}

void hs_copy_plan_deinit(struct hs_copy_plan *plan)
{
    hs_copy_estimate_deinit(&plan->estimate);
    hs_vec_deinit(&plan->unrelated);
    hs_vec_deinit(&plan->globals);
    hs_vec_deinit(&plan->cuda_devices);
    hs_payload_kinds_deinit(&plan->kinds);
    hs_target_destroy(plan->target);
    *plan = (struct hs_copy_plan){0};
}
