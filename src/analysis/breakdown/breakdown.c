#include "analysis/breakdown/breakdown.h"

#include "analysis/breakdown/parts.h"
#include "base/ranges.h"

enum {
    MOST_GROUPS = 12,
    LONGEST_NAME = 64,
};

static const struct {
    const char *key, *title;
    bool needs_residency; /* its allocated size says little about what it takes */
} PARTS[HS_PART_COUNT] = {
    [HS_PART_TENSORS] = {"tensors", "tensors", false},
    [HS_PART_GRAPH] = {"graph", "graph and tensor bookkeeping", false},
    [HS_PART_PYTHON_OBJECTS] = {"python_objects", "Python objects", false},
    [HS_PART_ARRAYS] = {"arrays", "array buffers", false},
    [HS_PART_PYMALLOC_FREE] = {"pymalloc_free", "free in pymalloc", false},
    [HS_PART_MALLOC_FREE] = {"malloc_free", "free in malloc", true},
    [HS_PART_MALLOC_OTHER] = {"malloc_other", "other malloc blocks", false},
    [HS_PART_SHARED] = {"shared", "shared memory", true},
    [HS_PART_FILES] = {"files", "mapped files", true},
    [HS_PART_LIBRARY_DATA] = {"library_data", "libraries' data", true},
    [HS_PART_GENERATED_CODE] = {"generated_code", "generated code", true},
    [HS_PART_STACKS] = {"stacks", "stacks", true},
    [HS_PART_UNATTRIBUTED] = {"unattributed", "unattributed", true},
};

void hs_breakdown_describe(struct hs_breakdown *breakdown, enum hs_part_kind part, struct hs_subtotal group)
{
    struct hs_part_total *total = &breakdown->parts[part];
    if (!group.bytes)
        return;
    const uint64_t *known = hs_string_map_find(&total->group_by_name, group.name);
    if (known) {
        total->groups.items[*known].count += group.count;
        total->groups.items[*known].bytes += group.bytes;
        return;
    }
    group.name = hs_arena_string(&breakdown->report->arena, group.name);
    uint64_t *position =
        hs_vec_push(&total->groups, group) ? hs_string_map_insert(&total->group_by_name, group.name) : NULL;
    if (position)
        *position = total->groups.count - 1;
}

void hs_breakdown_destroy(struct hs_breakdown *breakdown)
{
    if (!breakdown)
        return;
    for (size_t part = 0; part < HS_PART_COUNT; part++) {
        hs_vec_deinit(&breakdown->parts[part].groups);
        hs_string_map_deinit(&breakdown->parts[part].group_by_name);
    }
    hs_unclaimed_deinit(&breakdown->unclaimed);
    hs_free(breakdown->block_owners);
    hs_free(breakdown->block_parts);
    hs_vec_deinit(&breakdown->mapped);
    hs_free(breakdown);
}

static void note_allocator(struct hs_breakdown *breakdown)
{
    const struct hs_allocator *malloc = breakdown->blocks->allocators.items;
    breakdown->report->memory.allocator = malloc->name;
    breakdown->parts[HS_PART_MALLOC_FREE].is_unknown = !malloc->reader;
    breakdown->parts[HS_PART_MALLOC_OTHER].is_unknown = !malloc->reader;
}

/* What no part has taken is unattributed. Gives the sum of the parts, which is all that is resident. */
static int64_t take_the_rest(struct hs_breakdown *breakdown)
{
    hs_breakdown_take(breakdown, HS_PART_UNATTRIBUTED, (struct hs_range){0, HS_ADDRESS_LIMIT});
    int64_t rss = 0;
    for (size_t part = 0; part < HS_PART_COUNT; part++)
        rss += breakdown->parts[part].bytes;
    return rss;
}

static int compare_groups(const void *left, const void *right)
{
    const struct hs_subtotal *a = left;
    const struct hs_subtotal *b = right;
    return a->bytes != b->bytes ? HS_ORDER(b->bytes, a->bytes) : strcmp(a->name, b->name);
}

static void publish_parts(struct hs_breakdown *breakdown)
{
    struct hs_report *report = breakdown->report;
    HS_AUTO_VEC HS_VEC(struct hs_resident_part) parts = {0};
    for (size_t part = 0; part < HS_PART_COUNT; part++) {
        struct hs_part_total *total = &breakdown->parts[part];
        struct hs_resident_part row = {
            .key = PARTS[part].key, .title = PARTS[part].title, .bytes = HS_UNKNOWN};
        if (!total->is_unknown && (breakdown->knows_residency || !PARTS[part].needs_residency)) {
            row.bytes = total->bytes;
            hs_vec_sort(&total->groups, compare_groups);
            total->groups.count = HS_MIN(total->groups.count, MOST_GROUPS);
            hs_list_copy(&report->arena, &row.groups, &total->groups);
        }
        hs_vec_push(&parts, row);
    }
    hs_list_copy(&report->arena, &report->memory.parts, &parts);
}

static const char *inert(struct hs_report *report, const char *raw)
{
    return hs_arena_inert(&report->arena, raw, strlen(raw), LONGEST_NAME);
}

static int64_t add_known(int64_t a, int64_t b)
{
    int64_t sum = 0;
    return a < 0 || b < 0 || __builtin_add_overflow(a, b, &sum) ? HS_UNKNOWN : sum;
}

static void publish_children(const struct hs_target *target, struct hs_report *report)
{
    HS_AUTO_VEC HS_VEC(struct hs_child_row) rows = {0};
    report->memory.job_bytes = target->process.pss;
    hs_vec_each (child, &target->children) {
        struct hs_child_row row = {
            child->pid, child->parent, inert(report, child->name), child->rss, child->pss, child->uss, 0};
        /* Its pages can be seen exactly when its share of them can. */
        if (child->is_fork)
            row.copied_bytes =
                child->pss == HS_UNKNOWN ? HS_UNKNOWN : (int64_t)hs_ranges_size(&child->copied);
        hs_vec_push(&rows, row);
        report->memory.job_bytes = add_known(report->memory.job_bytes, child->pss);
    }
    hs_list_copy(&report->arena, &report->children, &rows);
}

static struct hs_error *fill_parts(struct hs_breakdown *breakdown, const struct hs_progress *progress)
{
    note_allocator(breakdown);
    breakdown->block_owners =
        hs_alloc(hs_block_count(breakdown->blocks) + 1, sizeof(*breakdown->block_owners));
    breakdown->block_parts = hs_alloc(hs_block_count(breakdown->blocks) + 1, sizeof(*breakdown->block_parts));
    if (!breakdown->block_owners || !breakdown->block_parts)
        return hs_error_no_memory();
    HS_TRY(hs_progress_tick(progress, "accounting for resident memory"));
    hs_breakdown_add_objects(breakdown);
    hs_breakdown_add_blocks(breakdown);
    if (breakdown->knows_residency)
        hs_breakdown_add_mappings(breakdown);
    return NULL;
}

struct hs_error *hs_breakdown_create(struct hs_heap *heap, const struct hs_progress *progress,
                                     struct hs_report *report, struct hs_breakdown **breakdown)
{
    struct hs_target *target = heap->target;
    struct hs_breakdown *created = *breakdown = hs_alloc(1, sizeof(*created));
    if (!created)
        return hs_error_no_memory();
    *created = (struct hs_breakdown){
        .heap = heap,
        .target = target,
        .report = report,
        .blocks = &heap->native.allocations.blocks,
        .knows_residency = target->resident.count,
        .unclaimed.resident = target->resident.count ? &target->resident : &created->mapped,
    };
    hs_vec_each (mapping, &target->mappings)
        hs_ranges_append(&created->mapped, mapping->range);
    return fill_parts(created, progress);
}

void hs_breakdown_publish(struct hs_breakdown *breakdown)
{
    struct hs_target *target = breakdown->target;
    struct hs_report *report = breakdown->report;
    const struct hs_process *process = &target->process;
    report->memory.rss = process->rss;
    report->memory.swap = process->swap;
    report->memory.limit = process->memory_limit;
    report->memory.limit_used = process->memory_used;
    if (breakdown->knows_residency) {
        report->memory.rss = take_the_rest(breakdown);
        hs_measure_holes(breakdown);
    } else if (process->rss != HS_UNKNOWN) {
        hs_warn(&target->warnings,
                "Which pages are resident is not known, so the parts of resident memory are "
                "the sizes allocated, and do not add up to it.");
    }
    publish_parts(breakdown);
    publish_children(target, report);
    hs_measure_worker_copies(breakdown->heap, report);
}
