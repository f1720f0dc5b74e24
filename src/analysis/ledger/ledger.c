#include "analysis/ledger/ledger.h"

#include "analysis/ledger/accounts.h"
#include "base/ranges.h"

enum {
    MOST_GROUPS = 12,
    LONGEST_NAME = 64,
};

static const struct {
    const char *key, *title;
    bool needs_residency; /* its allocated size says little about what it takes */
} PARTS[HS_ACCOUNT_COUNT] = {
    [HS_ACCOUNT_TENSORS] = {"tensors", "tensors", false},
    [HS_ACCOUNT_GRAPH] = {"graph", "graph and tensor bookkeeping", false},
    [HS_ACCOUNT_PYTHON_OBJECTS] = {"python_objects", "Python objects", false},
    [HS_ACCOUNT_ARRAYS] = {"arrays", "array buffers", false},
    [HS_ACCOUNT_PYMALLOC_FREE] = {"pymalloc_free", "free in pymalloc", false},
    [HS_ACCOUNT_MALLOC_FREE] = {"malloc_free", "free in malloc", true},
    [HS_ACCOUNT_MALLOC_OTHER] = {"malloc_other", "other malloc blocks", false},
    [HS_ACCOUNT_SHARED] = {"shared", "shared memory", true},
    [HS_ACCOUNT_FILES] = {"files", "mapped files", true},
    [HS_ACCOUNT_LIBRARY_DATA] = {"library_data", "libraries' data", true},
    [HS_ACCOUNT_GENERATED_CODE] = {"generated_code", "generated code", true},
    [HS_ACCOUNT_STACKS] = {"stacks", "stacks", true},
    [HS_ACCOUNT_UNATTRIBUTED] = {"unattributed", "unattributed", true},
};

void hs_accounts_describe(struct hs_accounts *accounts, enum hs_account account, struct hs_subtotal group)
{
    struct hs_account_book *book = &accounts->books[account];
    if (!group.bytes)
        return;
    const uint64_t *known = hs_string_map_find(&book->group_by_name, group.name);
    if (known) {
        book->groups.items[*known].count += group.count;
        book->groups.items[*known].bytes += group.bytes;
        return;
    }
    group.name = hs_arena_string(&accounts->report->arena, group.name);
    uint64_t *position =
        hs_vec_push(&book->groups, group) ? hs_string_map_insert(&book->group_by_name, group.name) : NULL;
    if (position)
        *position = book->groups.count - 1;
}

void hs_ledger_destroy(struct hs_accounts *accounts)
{
    if (!accounts)
        return;
    for (size_t account = 0; account < HS_ACCOUNT_COUNT; account++) {
        hs_vec_deinit(&accounts->books[account].groups);
        hs_string_map_deinit(&accounts->books[account].group_by_name);
    }
    hs_unclaimed_deinit(&accounts->unclaimed);
    hs_malloc_heap_deinit(&accounts->malloc);
    hs_free(accounts->chunk_owners);
    hs_free(accounts->chunk_accounts);
    hs_vec_deinit(&accounts->mapped);
    hs_free(accounts);
}

static void note_allocator(struct hs_accounts *accounts)
{
    struct hs_allocators found = hs_allocators_detect(accounts->target, &accounts->malloc);
    accounts->allocators = found;
    accounts->report->memory.allocator = found.general;
    if (found.torch_has_mimalloc)
        hs_warn(&accounts->target->warnings,
                "This torch keeps CPU tensors in a mimalloc of its own, whose free "
                "memory is counted as unattributed.");
    if (found.is_glibc)
        return;
    hs_warn(&accounts->target->warnings,
            "The process uses %s, whose heap heapscope cannot walk. Its free memory, and blocks that belong "
            "to no "
            "tensor or Python object, are counted as unattributed.",
            found.general ? found.general : "a malloc that was not recognised");
    hs_malloc_heap_deinit(&accounts->malloc);
    accounts->books[HS_ACCOUNT_MALLOC_FREE].is_unknown = true;
    accounts->books[HS_ACCOUNT_MALLOC_OTHER].is_unknown = true;
}

/* Every resident page has now been taken exactly once, so the parts add up by construction. */
static int64_t close_books(struct hs_accounts *accounts)
{
    hs_accounts_take(accounts, HS_ACCOUNT_UNATTRIBUTED, (struct hs_range){0, HS_ADDRESS_LIMIT});
    int64_t rss = 0;
    for (size_t account = 0; account < HS_ACCOUNT_COUNT; account++)
        rss += accounts->books[account].bytes;
    return rss;
}

static int compare_groups(const void *left, const void *right)
{
    const struct hs_subtotal *a = left;
    const struct hs_subtotal *b = right;
    return a->bytes != b->bytes ? HS_ORDER(b->bytes, a->bytes) : strcmp(a->name, b->name);
}

static void publish_parts(struct hs_accounts *accounts)
{
    struct hs_report *report = accounts->report;
    HS_AUTO_VEC HS_VEC(struct hs_ledger_part) parts = {0};
    for (size_t account = 0; account < HS_ACCOUNT_COUNT; account++) {
        struct hs_account_book *book = &accounts->books[account];
        struct hs_ledger_part part = {
            .key = PARTS[account].key, .title = PARTS[account].title, .bytes = HS_UNKNOWN};
        if (!book->is_unknown && (accounts->knows_residency || !PARTS[account].needs_residency)) {
            part.bytes = book->bytes;
            hs_vec_sort(&book->groups, compare_groups);
            book->groups.count = HS_MIN(book->groups.count, MOST_GROUPS);
            hs_list_copy(&report->arena, &part.groups, &book->groups);
        }
        hs_vec_push(&parts, part);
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

static void publish_gpus(const struct hs_target *target, struct hs_report *report)
{
    HS_AUTO_VEC HS_VEC(struct hs_gpu_row) rows = {0};
    hs_vec_each (gpu, &target->gpus) {
        /* A GPU whose number in the target is not known goes by its UUID, and has no tensors to set beside
         * it. */
        struct hs_gpu_row row = {inert(report, gpu->device), gpu->process_bytes,
                                 hs_starts_with(gpu->device, "cuda:") ? 0 : HS_UNKNOWN, gpu->total_bytes};
        for (size_t device = 0; report->totals.tensor_bytes && device < report->devices.count; device++)
            if (strcmp(report->devices.items[device], gpu->device) == 0)
                row.tensor_bytes = report->totals.tensor_bytes[device];
        hs_vec_push(&rows, row);
    }
    hs_list_copy(&report->arena, &report->memory.gpus, &rows);
}

static struct hs_error *fill_accounts(struct hs_accounts *accounts, const struct hs_progress *progress)
{
    HS_TRY(hs_progress_tick(progress, "walking malloc's heap"));
    hs_malloc_heap_init(&accounts->malloc, accounts->target);
    note_allocator(accounts);
    accounts->chunk_owners = hs_alloc(accounts->malloc.chunks.count + 1, sizeof(*accounts->chunk_owners));
    accounts->chunk_accounts = hs_alloc(accounts->malloc.chunks.count + 1, sizeof(*accounts->chunk_accounts));
    if (!accounts->chunk_owners || !accounts->chunk_accounts)
        return hs_error_no_memory();
    HS_TRY(hs_progress_tick(progress, "accounting for resident memory"));
    hs_accounts_add_objects(accounts);
    hs_accounts_add_chunks(accounts);
    if (accounts->knows_residency)
        hs_accounts_add_mappings(accounts);
    return NULL;
}

struct hs_error *hs_ledger_create(struct hs_heap *heap, const struct hs_progress *progress,
                                  struct hs_report *report, struct hs_accounts **accounts)
{
    struct hs_target *target = heap->target;
    struct hs_accounts *created = *accounts = hs_alloc(1, sizeof(*created));
    if (!created)
        return hs_error_no_memory();
    *created = (struct hs_accounts){
        .heap = heap,
        .target = target,
        .report = report,
        .knows_residency = target->resident.count,
        .unclaimed.resident = target->resident.count ? &target->resident : &created->mapped,
    };
    hs_vec_each (mapping, &target->mappings)
        hs_ranges_append(&created->mapped, mapping->range);
    return fill_accounts(created, progress);
}

void hs_ledger_publish(struct hs_accounts *accounts)
{
    struct hs_target *target = accounts->target;
    struct hs_report *report = accounts->report;
    const struct hs_process *process = &target->process;
    report->memory.rss = process->rss;
    report->memory.swap = process->swap;
    report->memory.limit = process->memory_limit;
    report->memory.limit_used = process->memory_used;
    if (accounts->knows_residency) {
        report->memory.rss = close_books(accounts);
        hs_measure_holes(accounts);
    } else if (process->rss != HS_UNKNOWN) {
        hs_warn(&target->warnings,
                "Which pages are resident is not known, so the parts of resident memory are "
                "the sizes allocated, and do not add up to it.");
    }
    publish_parts(accounts);
    publish_children(target, report);
    publish_gpus(target, report);
    hs_measure_worker_copies(accounts->heap, report);
}
