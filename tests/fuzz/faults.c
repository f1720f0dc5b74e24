/*
 * faults STRIDE DUMP...: opens, analyses, renders and dumps each file again and again, with one thing
 * failing.
 *
 * That is an allocation (the first, and one more, at each site), a page of the target, or a read or write of
 * a file. Of those it takes one in STRIDE. Each run must give an error, a new warning or the same report, and
 * leak nothing. The program is linked with --wrap for calloc and the system calls.
 */
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/hash.h"
#include "capture/dump.h"
#include "fuzz/support/subject.h"
#include "inspection/inspection.h"
#include "target/core/core.h"

enum {
    /* Up to six calls lie between the code that wants memory and calloc. */
    ALLOCATION_DEPTH = 8,
    SHOWN_BYTES = 60,
};

struct result {
    bool is_error;
    uint64_t warnings; /* a hash of them */
    struct hs_text outputs;
};

struct tally {
    const char *name;
    uint64_t errors, warned, same, wrong;
};

static struct fuzz_sites allocations;
static bool records_allocations;
static uint64_t calls, failing_call, stride;

/* NOLINTBEGIN: the linker chooses these names. */
#define WRAP(type, name, parameters) \
    type __real_##name parameters;   \
    type __wrap_##name parameters;   \
    type __wrap_##name parameters

WRAP(void *, calloc, (size_t count, size_t size))
{
    if (records_allocations)
        fuzz_sites_record(&allocations, ALLOCATION_DEPTH, 0, size);
    return __real_calloc(count, size);
}

static bool call_fails(void)
{
    errno = EIO;
    return ++calls == failing_call;
}

WRAP(ssize_t, read, (int file, void *bytes, size_t size))
{
    return call_fails() ? -1 : __real_read(file, bytes, size);
}

WRAP(ssize_t, write, (int file, const void *bytes, size_t size))
{
    return call_fails() ? -1 : __real_write(file, bytes, size);
}

WRAP(ssize_t, pwrite, (int file, const void *bytes, size_t size, off_t offset))
{
    return call_fails() ? -1 : __real_pwrite(file, bytes, size, offset);
}
/* NOLINTEND */

static struct hs_error *report_on(struct hs_target *target, const char *path, struct result *result)
{
    HS_AUTO_INSPECTOR struct hs_inspector *inspector = NULL;
    const struct hs_report *report = NULL;
    HS_TRY(hs_inspector_open_target(target, NULL, &inspector));
    HS_TRY(path ? hs_inspector_show(inspector, path, &report)
                : hs_inspector_report(inspector, HS_FORMAT_HTML, &report));
    hs_vec_each (warning, &report->warnings)
        result->warnings += hs_hash_string(*warning);
    for (enum hs_format format = HS_FORMAT_TEXT; format <= HS_FORMAT_PPROF; format++)
        HS_TRY(hs_render(report, &(struct hs_render_options){.format = format}, &result->outputs));
    return NULL;
}

/* Each kind of work takes the subject and the file that it came from. */
typedef struct hs_error *work(struct fuzz_subject *subject, const char *path, struct result *result);

static void target_destroy_at(struct hs_target **target)
{
    hs_target_destroy(*target);
}

static struct hs_error *report(struct fuzz_subject *subject, const char *path, struct result *result)
{
    (void)path;
    HS_CLEANUP(target_destroy_at) struct hs_target *target = NULL;
    HS_TRY(fuzz_subject_open(subject, &target));
    return report_on(target, NULL, result);
}

static struct hs_error *show(struct fuzz_subject *subject, const char *path, struct result *result)
{
    (void)path;
    HS_CLEANUP(target_destroy_at) struct hs_target *target = NULL;
    HS_TRY(fuzz_subject_open(subject, &target));
    return report_on(target, "kept[0]", result);
}

/* The copy is whole or absent, and nothing else is left in the current folder. */
static struct hs_error *unpack_and_dump(struct fuzz_subject *subject, const char *path, struct result *result)
{
    static const char COPY[] = "copy.dump";
    (void)subject;
    HS_CLEANUP(target_destroy_at) struct hs_target *target = NULL;
    uint64_t size = 0;
    HS_TRY(hs_core_open(path, &(struct hs_core_options){0}, &target));
    struct hs_error *error = hs_dump_write(target, COPY, NULL, &size);
    FUZZ_REQUIRE((unlink(COPY) == 0) == !error);
    hs_alloc_fail_nth(0);
    records_allocations = false;
    hs_text_printf(&result->outputs, "%" PRIu64, size);
    return error;
}

static int first_free_descriptor(void)
{
    int file = dup(STDERR_FILENO);
    close(file);
    return file;
}

static struct result run(work *work, struct fuzz_subject *subject, const char *path)
{
    struct result result = {0};
    int descriptor = first_free_descriptor();
    calls = 0;
    struct hs_error *error = work(subject, path, &result);
    hs_alloc_fail_nth(0);
    records_allocations = false;
    failing_call = subject->lost_page = 0;
    result.is_error = fuzz_is_refused(error);
    FUZZ_REQUIRE(first_free_descriptor() == descriptor);
    return result;
}

/* The offset of the first byte that differs, or SIZE_MAX. */
static size_t find_difference(const struct hs_text *a, const struct hs_text *b)
{
    size_t offset = 0;
    while (offset < HS_MIN(a->count, b->count) && a->items[offset] == b->items[offset])
        offset++;
    return offset == a->count && offset == b->count ? SIZE_MAX : offset;
}

static void print_around(const struct hs_text *text, size_t offset)
{
    size_t start = offset - HS_MIN(offset, SHOWN_BYTES);
    HS_AUTO_TEXT struct hs_text shown = {0};
    hs_text_append_inert(&shown, hs_text_string(text) + start, text->count - start, 2 * SHOWN_BYTES);
    printf("  %s\n", hs_text_string(&shown));
}

static void judge(struct tally *tally, uint64_t number, const struct result *sound, struct result result)
{
    size_t difference = find_difference(&sound->outputs, &result.outputs);
    if (result.is_error) {
        tally->errors++;
    } else if (result.warnings != sound->warnings) {
        tally->warned++;
    } else if (difference == SIZE_MAX) {
        tally->same++;
    } else {
        tally->wrong++;
        printf("%s: failing number %" PRIu64 " changed the report without a word\n", tally->name, number);
        print_around(&sound->outputs, difference);
        print_around(&result.outputs, difference);
    }
    hs_text_deinit(&result.outputs);
}

static bool is_chosen(uint64_t number)
{
    return hs_hash_u64(number) % stride == 0;
}

static struct tally tallies[] = {{.name = "allocations"}, {.name = "pages"}, {.name = "system calls"}};

static void try_failures(work *work, struct fuzz_subject *subject, const char *path)
{
    /* Sites that earlier work has reached are done. */
    size_t first_site = allocations.count;
    allocations.events = 0;
    records_allocations = true;
    struct result sound = run(work, subject, path);
    FUZZ_REQUIRE(!sound.is_error);
    uint64_t all_calls = calls;
    uint64_t all_pages = work == report ? subject->pages : 0;

    for (size_t choice = 2 * first_site; choice < 2 * allocations.count; choice++) {
        const struct fuzz_site *site = &allocations.items[choice / 2];
        if (!is_chosen(choice) || choice % 2 >= site->events)
            continue;
        uint64_t number = fuzz_site_sample(site, choice % 2)->number;
        hs_alloc_fail_nth(number);
        judge(&tallies[0], number, &sound, run(work, subject, path));
    }
    for (uint64_t page = 1; page <= all_pages; page++) {
        if (!is_chosen(page))
            continue;
        subject->lost_page = page;
        judge(&tallies[1], page, &sound, run(work, subject, path));
    }
    for (uint64_t call = 1; call <= all_calls; call++) {
        if (!is_chosen(call))
            continue;
        failing_call = call;
        judge(&tallies[2], call, &sound, run(work, subject, path));
    }
    hs_text_deinit(&sound.outputs);
}

/* With one core there is one thread, so the Nth allocation is the same in every run. */
static void keep_to_one_core(void)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET((size_t)sched_getcpu(), &cores);
    FUZZ_REQUIRE(sched_setaffinity(0, sizeof(cores), &cores) == 0);
}

int main(int count, char **arguments)
{
    FUZZ_REQUIRE(count > 2);
    stride = strtoull(arguments[1], NULL, 0);
    FUZZ_REQUIRE(stride);
    keep_to_one_core();
    for (int index = 2; index < count; index++) {
        struct fuzz_subject subject;
        fuzz_subject_init(&subject, arguments[index]);
        try_failures(report, &subject, arguments[index]);
        try_failures(show, &subject, arguments[index]);
        if (index == 2)
            try_failures(unpack_and_dump, &subject, arguments[index]);
        fuzz_subject_deinit(&subject);
    }
    uint64_t wrong = 0;
    for (const struct tally *tally = tallies; tally < tallies + HS_COUNT(tallies); tally++) {
        printf("failed %s: %" PRIu64 " errors, %" PRIu64 " warnings, %" PRIu64 " the same, %" PRIu64
               " wrong\n",
               tally->name, tally->errors, tally->warned, tally->same, tally->wrong);
        wrong += tally->wrong;
    }
    return wrong || !tallies[0].errors ? EXIT_FAILURE : EXIT_SUCCESS;
}
