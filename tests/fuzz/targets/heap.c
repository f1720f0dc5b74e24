/*
 * The walkers, the analysis and the renderers, over damaged dumps of real processes. FUZZ_DUMPS lists those,
 * like PATH. An input is a question, then patches.
 */
#include <stdio.h>

#include "allocator/allocator.h"
#include "analysis/ranks.h"
#include "fuzz/support/patches.h"
#include "inspection/inspection.h"

struct question {
    uint8_t dump, kind;
    uint16_t choice;
    uint8_t top, width, unused[2];
};

enum kind {
    KIND_SHOW,
    KIND_WHY,
    KIND_GROWTH,
    KIND_RANKS,
    KIND_COUNT = 8, /* the rest ask for a plain report */
};

struct dump {
    struct fuzz_patcher patcher;
    struct hs_report *sound;
};

static HS_VEC(struct dump *) dumps;

static void add_dump(const char *path)
{
    struct dump *dump = hs_alloc(1, sizeof(*dump));
    struct hs_target *target = NULL;
    FUZZ_REQUIRE(dump && hs_vec_push(&dumps, dump));
    fuzz_subject_init(&dump->patcher.subject, path);
    fuzz_require_success(fuzz_subject_open(&dump->patcher.subject, &target));
    fuzz_reads.recorder = &dump->patcher.reads;
    struct hs_inspector *inspector = NULL;
    fuzz_require_success(hs_inspector_open_target(target, NULL, &inspector));
    fuzz_require_success(hs_inspector_finish_only_look(&inspector, HS_FORMAT_HTML, &dump->sound));
    fuzz_reads.recorder = NULL;
    hs_target_destroy(target);
    dump->sound->process.captured_at -= 1;
    (void)fprintf(stderr, "%s: %lld objects, %lld tensors, %llu reads at %zu sites\n", path,
                  (long long)dump->sound->python_objects, (long long)dump->sound->tensors,
                  (unsigned long long)dump->patcher.reads.events, dump->patcher.reads.count);
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count;
    (void)arguments;
    FUZZ_REQUIRE(getenv("FUZZ_DUMPS"));
    HS_AUTO_FREE char *paths = hs_strdup(getenv("FUZZ_DUMPS"));
    for (char *rest = paths; rest;)
        add_dump(strsep(&rest, ":"));
    return 0;
}

/* A report may follow a show or a why, so each stage also runs late. */
static void inspect(const struct dump *dump, struct question question, struct hs_inspector *inspector)
{
    const struct fuzz_sites *reads = &dump->patcher.reads;
    const struct hs_report *answer = NULL;
    const char *path = dump->sound->holders.items[question.choice % dump->sound->holders.count].path;
    hs_addr address = fuzz_site_sample(&reads->items[question.choice % reads->count], 0)->address;
    if (fuzz_is_refused(question.kind % KIND_COUNT == KIND_SHOW
                            ? hs_inspector_show(inspector, path, &answer)
                            : hs_inspector_why(inspector, address, &answer)))
        return;
    fuzz_require_sound(answer);
    fuzz_render(answer, question.top, question.width);
}

static void render_as_ranks(struct hs_report *const *reports, size_t count)
{
    HS_CLEANUP(hs_job_report_deinit) struct hs_job_report job = {0};
    fuzz_require_success(hs_job_report_init(&job, reports, count));
    for (enum hs_format format = HS_FORMAT_TEXT; format <= HS_FORMAT_PPROF; format++) {
        HS_AUTO_TEXT struct hs_text out = {0};
        fuzz_is_refused(hs_render_job(&job, &(struct hs_render_options){.format = format, .top = 1}, &out));
    }
    job.ranks.count = 0; /* they were only lent */
}

static void answer(const struct dump *dump, struct question question, struct hs_target *target)
{
    HS_AUTO_VEC hs_ranges insides = {0};
    HS_AUTO_REPORT struct hs_report *report = NULL;
    struct hs_inspector *inspector = NULL;
    fuzz_require_success(hs_inspector_open_target(target, NULL, &inspector));
    if (question.kind % KIND_COUNT <= KIND_WHY)
        inspect(dump, question, inspector);
    if (fuzz_is_refused(hs_inspector_finish_only_look(&inspector, HS_FORMAT_HTML, &report)))
        return;
    struct hs_heap_view view = {&target->memory, &target->mappings, &target->copied};
    hs_allocators_free_ranges(hs_allocators_of(target), &view, HS_KIB, &insides, NULL);
    fuzz_require_sound(report);
    struct hs_report *both[] = {dump->sound, report};
    if (question.kind % KIND_COUNT == KIND_GROWTH)
        fuzz_is_refused(hs_reports_compare_looks(&(hs_reports){.items = both, .count = HS_COUNT(both)}));
    if (question.kind % KIND_COUNT == KIND_RANKS)
        render_as_ranks(both, HS_COUNT(both));
    else
        fuzz_render(report, question.top, question.width);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct {
        struct question question;
        struct fuzz_patch patches[UINT8_MAX];
    } input;
    if (size < sizeof(input.question) || size > sizeof(input))
        return 0;
    memcpy(&input, bytes, size);
    size_t count = (size - sizeof(input.question)) / sizeof(struct fuzz_patch);
    struct dump *dump = dumps.items[input.question.dump % dumps.count];

    for (size_t index = 0; index < count; index++)
        fuzz_patch_file(&dump->patcher, input.patches[index]);
    struct hs_target *target = NULL;
    if (!fuzz_is_refused(fuzz_subject_open(&dump->patcher.subject, &target))) {
        for (size_t index = 0; index < count; index++)
            fuzz_patch_target(&dump->patcher, input.patches[index], target);
        answer(dump, input.question, target);
    }
    hs_target_destroy(target);
    fuzz_patches_undo(&dump->patcher);
    return 0;
}
