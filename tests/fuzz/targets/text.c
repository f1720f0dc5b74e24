/*
 * /proc and cgroup files, and what a user types. The first byte of an input picks the parser. Paths are
 * looked up in the dump that FUZZ_DUMPS names.
 */
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/inspect/lookup.h"
#include "base/units.h"
#include "capture/supervisor/pressure.h"
#include "fuzz/support/subject.h"
#include "layout/find/package.h"
#include "report/render.h"
#include "target/proc/maps.h"
#include "target/proc/pagemap.h"
#include "target/proc/proc.h"

/* An input has these one after another, with a NUL between. Any cgroup's folder leads to the same files. */
static const char *const LIMIT_FILES[] = {
    "proc/1/cgroup",  "proc/self/mountinfo", "proc/meminfo",  "memory.max",
    "memory.current", "memory.stat",         "memory.events", "proc/vmstat",
};

static struct {
    struct fuzz_subject subject;
    struct hs_target *target;
    struct hs_heap *heap;
    struct hs_holders holders;
    struct hs_report *report;
} sound;

/* It works in the current folder, which must be an empty one. */
static void make_limit_folders(void)
{
    static const char *const FOLDERS[] = {"proc", "proc/1", "proc/self"};
    static const char *const LINKS[][2] = {
        {".", "sys"},
        {".", "fs"},
        {".", "cgroup"},
        {".", "memory"},
        {"memory.max", "memory.limit_in_bytes"},
        {"memory.current", "memory.usage_in_bytes"},
        {"memory.events", "memory.oom_control"},
    };
    for (size_t index = 0; index < HS_COUNT(FOLDERS); index++)
        FUZZ_REQUIRE(mkdir(FOLDERS[index], S_IRWXU) == 0);
    for (size_t index = 0; index < HS_COUNT(LINKS); index++)
        FUZZ_REQUIRE(symlink(LINKS[index][0], LINKS[index][1]) == 0);
}

static struct fuzz_file limit_files[HS_COUNT(LIMIT_FILES)];

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count;
    (void)arguments;
    FUZZ_REQUIRE(getenv("FUZZ_DUMPS"));
    fuzz_subject_init(&sound.subject, getenv("FUZZ_DUMPS"));
    sound.report = hs_report_create();
    fuzz_require_success(fuzz_subject_open(&sound.subject, &sound.target));
    fuzz_require_success(hs_heap_create(sound.target, HS_HEAP_FOR_QUESTIONS, NULL, &sound.heap));
    fuzz_require_success(hs_heap_trace_native(sound.heap));
    fuzz_require_success(hs_heap_settle(sound.heap));
    fuzz_require_success(hs_holders_init(&sound.holders, sound.heap));
    fuzz_require_success(hs_holders_find(&sound.holders, sound.heap, sound.report));

    make_limit_folders();
    for (size_t index = 0; index < HS_COUNT(LIMIT_FILES); index++) {
        limit_files[index] = fuzz_file_create("", 0);
        FUZZ_REQUIRE(symlink(limit_files[index].path, LIMIT_FILES[index]) == 0);
    }
    return 0;
}

static void parse_proc(const char *bytes, size_t size)
{
    HS_CLEANUP(hs_arena_deinit) struct hs_arena names = {0};
    HS_AUTO_VEC hs_mappings mappings = {0};
    FUZZ_REQUIRE(hs_maps_parse(bytes, size, &names, &mappings));
    fuzz_require_ordered(&mappings);

    struct hs_proc_status status;
    struct hs_proc_stat stat;
    hs_proc_parse_status(bytes, size, &status);
    FUZZ_REQUIRE(strlen(status.name) < sizeof(status.name) && (status.rss >= 0 || status.rss == HS_UNKNOWN));
    hs_proc_parse_stat(bytes, size, &stat);
    int64_t rank = hs_environ_rank(bytes, size);
    FUZZ_REQUIRE(rank >= 0 || rank == HS_UNKNOWN);

    HS_AUTO_VEC hs_page_runs runs = {0};
    HS_AUTO_FREE uint64_t *entries = hs_alloc(size, 1);
    FUZZ_REQUIRE(entries);
    FUZZ_REQUIRE(
        hs_pagemap_parse(memcpy(entries, bytes, size), size / sizeof(*entries), 0, HS_GRANULE, &runs));
}

static void parse_limits(const char *bytes, size_t size)
{
    for (size_t index = 0; index < HS_COUNT(limit_files); index++) {
        size_t length = strnlen(bytes, size);
        FUZZ_REQUIRE(ftruncate(limit_files[index].file, 0) == 0);
        FUZZ_REQUIRE(pwrite(limit_files[index].file, bytes, length, 0) == (ssize_t)length);
        length += length < size;
        bytes += length;
        size -= length;
    }
    HS_CLEANUP(hs_memory_limit_deinit) struct hs_memory_limit limit;
    hs_memory_limit_init(&limit, ".", 1);
    struct hs_memory_use use = hs_memory_limit_poll(&limit);
    FUZZ_REQUIRE((use.limit >= 0 || use.limit == HS_UNKNOWN) && (use.used >= 0 || use.used == HS_UNKNOWN));
}

/* These errors quote what the user typed, which is theirs to see as it is. */
static bool is_accepted(struct hs_error *error)
{
    bool accepted = !error;
    hs_error_destroy(error);
    return accepted;
}

static void parse_typed(const char *bytes, size_t size)
{
    HS_AUTO_FREE char *typed = hs_format("%.*s", (int)size, bytes);
    uint64_t amount = 0;
    double seconds = 0;
    struct hs_pressure pressure;
    enum hs_format format;
    if (is_accepted(hs_parse_size(typed, &amount)))
        FUZZ_REQUIRE((int64_t)amount > 0 && *hs_bytes_label((int64_t)amount).text != '-');
    if (is_accepted(hs_parse_duration(typed, &seconds)))
        FUZZ_REQUIRE(isfinite(seconds) && seconds > 0 && *hs_duration_label(seconds).text != '-');
    if (is_accepted(hs_pressure_init(&pressure, typed)))
        FUZZ_REQUIRE(pressure.size || (pressure.share > 0 && pressure.share <= 1));
    is_accepted(hs_format_parse(typed, &format));
    hs_format_of_file(typed, &format);
    FUZZ_REQUIRE(hs_version_parse(typed).count <= HS_VERSION_NUMBERS);

    HS_AUTO_TEXT struct hs_text inert = {0};
    hs_text_append_inert(&inert, bytes, size, size);
    fuzz_require_inert(hs_text_string(&inert));
}

static void parse_path(const char *bytes, size_t size)
{
    HS_CLEANUP(hs_arena_deinit) struct hs_arena arena = {0};
    struct hs_lookup found;
    const char *typed = hs_arena_printf(&arena, "%.*s", (int)size, bytes);
    if (is_accepted(hs_lookup_path(sound.heap, &sound.holders, typed, &arena, &found)))
        FUZZ_REQUIRE(found.position.node < sound.heap->graph.nodes.count && found.path.count);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    /* seeds.py uses the same letters. */
    static void (*const PARSERS[UINT8_MAX + 1])(const char *, size_t) = {
        ['p'] = parse_proc, ['l'] = parse_limits, ['t'] = parse_typed, ['s'] = parse_path};
    if (size && PARSERS[bytes[0]])
        PARSERS[bytes[0]]((const char *)bytes + 1, size - 1);
    return 0;
}
