#include "target/core/core.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/ranges.h"
#include "base/units.h"
#include "target/core/binaries.h"
#include "target/core/dump_notes.h"
#include "target/core/linux_notes.h"
#include "target/core/recovery.h"
#include "target/core/unpack.h"
#include "target/modules.h"

struct core {
    struct hs_target *target;
    struct hs_span file;
    struct hs_elf_core elf;
    struct hs_binaries binaries;
    bool is_dump;
    size_t own_warnings; /* the first ones, which say what the file or this machine lacks */
};

static const uint8_t *page_in(void *context, hs_addr granule)
{
    static const uint8_t ZEROS[HS_GRANULE];
    const struct core *core = context;
    const struct hs_segment *segment = hs_elf_core_segment_at(&core->elf, granule);
    uint64_t offset = segment ? granule - segment->range.start : 0;
    if (segment && offset + HS_GRANULE <= segment->present)
        return core->file.bytes + segment->offset + offset;
    bool is_lost = segment && offset < segment->written;
    if (core->is_dump)
        return segment && !is_lost ? ZEROS : NULL;

    const struct hs_mapping *mapping = hs_target_mapping_at(core->target, granule);
    if (!mapping || !(mapping->flags & HS_MAPPING_FILE))
        return NULL;
    /* A page is in a core because the process changed it, or because it starts a binary. */
    if (is_lost && (mapping->file_offset || mapping->flags & HS_MAPPING_WRITE))
        return NULL;
    return hs_binaries_page(&core->binaries, mapping, granule);
}

static int open_file(struct hs_target *target, const char *path)
{
    const struct core *core = target->state;
    return core->is_dump ? -1 : hs_binaries_open(&core->binaries, path);
}

static void destroy(void *state)
{
    struct core *core = state;
    hs_binaries_deinit(&core->binaries);
    hs_elf_core_deinit(&core->elf);
    hs_span_unmap(&core->file);
    hs_free(core);
}

static const struct hs_target_operations OPERATIONS = {open_file, destroy};

static void warn_if_truncated(struct core *core)
{
    const struct hs_elf_core *elf = &core->elf;
    if (elf->expected_size <= core->file.size)
        return;
    core->target->missing_bytes = (int64_t)elf->missing_bytes;
    struct hs_label present = hs_bytes_label((int64_t)core->file.size);
    struct hs_label missing = hs_bytes_label((int64_t)(elf->expected_size - core->file.size));
    if (elf->missing_bytes)
        hs_warn(&core->target->warnings,
                "The file is truncated: it ends after %s, and %s are missing. Any figure may be too low, and "
                "holders may be absent or wrongly named.",
                present.text, missing.text);
    else
        hs_warn(&core->target->warnings,
                "The file is truncated: the last %s of its notes are missing, so its process and threads may "
                "be unknown. Its memory is whole.",
                missing.text);
}

/* The kernel leaves out a mapping that was never touched, or all of them where the filter says so. */
static struct hs_error *require_heap(const struct core *core, const char *name)
{
    hs_vec_each (segment, &core->elf.segments)
        if (segment->written && segment->permissions & PF_W)
            return NULL;
    return hs_error_remedy(hs_error_new(HS_ERROR_UNSUPPORTED, "%s holds none of its process's heap", name),
                           "The job's /proc/PID/coredump_filter must include 0x1; the default is 0x33.");
}

/* Cores do not name the heap, but the C library knows where it ends. */
static void name_heap(struct hs_target *target)
{
    hs_addr end = 0;
    hs_addr symbol = hs_target_symbol(target, "__curbrk", NULL);
    if (!symbol || !hs_read_u64(&target->memory, symbol, &end))
        return;
    struct hs_mapping *mapping = (struct hs_mapping *)hs_target_mapping_at(target, end - 1);
    if (mapping && !*mapping->name)
        mapping->name = "[heap]";
}

static struct hs_error *read_process_core(struct core *core, const char *name,
                                          const struct hs_core_options *options)
{
    struct hs_target *target = core->target;
    HS_TRY(require_heap(core, name));
    hs_linux_notes_decode(&core->elf, target);
    if (!target->process.executable)
        HS_TRY(hs_recover_binaries(&core->elf, options->progress, target));
    HS_TRY(hs_binaries_find(&core->binaries, target, &core->elf, options));
    HS_TRY(hs_modules_discover(target));
    name_heap(target);
    return NULL;
}

static void list_contents(const struct hs_elf_core *elf, struct hs_target *target)
{
    hs_vec_each (segment, &elf->segments) {
        hs_addr start = segment->range.start;
        hs_ranges_append(&target->copied,
                         (struct hs_range){start, start + hs_align_down(segment->present, HS_GRANULE)});
        if (target->source == HS_SOURCE_DUMP && !segment->written)
            hs_ranges_append(&target->untouched, segment->range);
    }
}

static struct hs_error *read_file(struct core *core, int file, const char *name,
                                  const struct hs_core_options *options)
{
    struct hs_target *target = core->target;
    HS_TRY(hs_core_unpack(file, name, options->progress, &core->file));
    HS_TRY(hs_elf_core_init(&core->elf, core->file, name));
    target->machine = core->elf.machine;
    core->is_dump = hs_dump_notes_present(&core->elf);
    target->source = core->is_dump ? HS_SOURCE_DUMP : HS_SOURCE_CORE;
    list_contents(&core->elf, target);
    warn_if_truncated(core);
    core->own_warnings = target->warnings.count;
    if (core->is_dump) {
        int64_t cut_off = target->missing_bytes;
        HS_TRY(hs_dump_notes_decode(&core->elf, name, target));
        target->missing_bytes = HS_MAX(target->missing_bytes, 0) + cut_off;
        return NULL;
    }
    struct stat status;
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode))
        target->process.captured_at = (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9;
    struct hs_error *error = read_process_core(core, name, options);
    if (error)
        return hs_core_explain(target, error);
    core->own_warnings = target->warnings.count;
    return NULL;
}

static struct hs_error *check_options(const struct hs_core_options *options)
{
    struct stat status;
    if (options->sysroot && stat(options->sysroot, &status) != 0)
        return hs_error_errno(errno, "cannot use --sysroot %s", options->sysroot);
    if (options->sysroot && !S_ISDIR(status.st_mode))
        return hs_error_errno(ENOTDIR, "cannot use --sysroot %s", options->sysroot);
    if (options->executable && stat(options->executable, &status) != 0)
        return hs_error_errno(errno, "cannot use --exe %s", options->executable);
    HS_AUTO_CLOSE int executable = -1;
    return options->executable ? hs_file_open_regular(options->executable, &executable) : NULL;
}

struct hs_error *hs_core_open(const char *path, const struct hs_core_options *options,
                              struct hs_target **target)
{
    *target = NULL;
    HS_TRY(check_options(options));
    bool is_stdin = strcmp(path, "-") == 0;
    const char *name = is_stdin ? "standard input" : path;
    HS_AUTO_CLOSE int file =
        is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (file < 0)
        return hs_error_errno(errno, "cannot open %s", name);
    struct core *core = hs_alloc(1, sizeof(*core));
    if (!core)
        return hs_error_no_memory();
    uint64_t failures = hs_alloc_failures();
    HS_TRY(hs_target_create(HS_SOURCE_CORE, &OPERATIONS, page_in, core, target));
    core->target = *target;
    struct hs_error *error = read_file(core, file, name, options);
    if (hs_alloc_failures() != failures) {
        hs_error_destroy(error);
        error = hs_error_no_memory();
    }
    if (error) {
        hs_target_destroy(*target);
        *target = NULL;
    }
    return error;
}

static void explain_truncation(const struct core *core, struct hs_text *remedy)
{
    hs_text_printf(remedy, "It ends after %s of %s. If it was cut short in a copy, copy it again.",
                   hs_bytes_label((int64_t)core->file.size).text,
                   hs_bytes_label((int64_t)core->elf.expected_size).text);
    if (!core->is_dump)
        hs_text_append(remedy, "\nFor a whole core, raise `ulimit -c` or systemd-coredump's size limits and "
                               "free some disk; `heapscope run` leaves a far smaller dump.");
}

struct hs_error *hs_core_explain(const struct hs_target *target, struct hs_error *error)
{
    const struct core *core = target->operations == &OPERATIONS ? target->state : NULL;
    if (!error || !core || !core->own_warnings || error->kind == HS_ERROR_CANCELLED ||
        error->kind == HS_ERROR_NO_MEMORY || error->kind == HS_ERROR_USAGE)
        return error;
    bool is_truncated = core->elf.expected_size > core->file.size;
    HS_AUTO_TEXT struct hs_text remedy = {0};
    if (is_truncated)
        explain_truncation(core, &remedy);
    /* The first warning, on truncation, is about figures. A failed analysis has none, so it is skipped. */
    for (size_t index = is_truncated; index < core->own_warnings; index++)
        hs_text_printf(&remedy, "%s%s", index ? "\n" : "", target->warnings.items[index].message);
    if (error->remedy)
        hs_text_printf(&remedy, "\n%s", error->remedy);
    struct hs_error *explained = hs_error_new(
        error->kind, "%s: %s", is_truncated ? "the file is truncated" : "binaries of the core are lacking",
        error->message);
    hs_error_destroy(error);
    return hs_error_remedy(explained, "%s", hs_text_string(&remedy));
}
