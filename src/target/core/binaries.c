#include "target/core/binaries.h"

#include <limits.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "target/core/identity.h"
#include "target/core/recovery.h"
#include "target/debuginfod.h"

enum {
    MOST_BINARIES = 8192,
    MOST_SKIPPED_FOLDERS = 16,
    MOST_NAMES_LISTED = 12,
};

struct search {
    struct hs_target *target;
    const struct hs_core_options *options;
    const char *environment; /* the folder that --exe suggests, or NULL */
    struct hs_binary *binary;
    struct hs_span loaded; /* what the core holds of its start */
};

/* Files of the kernel's own file systems look regular, but reading one can block or have effects. */
static int open_stored_file(const char *path)
{
    int file = -1;
    struct statfs system;
    hs_error_destroy(hs_file_open_regular(path, &file));
    if (file < 0 ||
        (fstatfs(file, &system) == 0 && system.f_type != PROC_SUPER_MAGIC && system.f_type != SYSFS_MAGIC &&
         system.f_type != DEBUGFS_MAGIC && system.f_type != TRACEFS_MAGIC))
        return file;
    hs_close_at(&file);
    return -1;
}

static bool is_plain_path(const char *path)
{
    return path[0] == '/' && strlen(path) < PATH_MAX && !strstr(path, "/../");
}

static bool try_file(struct search *search, const char *folder, const char *path)
{
    HS_AUTO_FREE char *candidate = hs_format("%s%s", folder, path);
    HS_AUTO_CLOSE int file = candidate ? open_stored_file(candidate) : -1;
    struct hs_binary *binary = search->binary;
    if (file < 0)
        return false;
    hs_error_destroy(hs_span_map(&binary->image, file, candidate));
    if (search->loaded.size ? !hs_binary_matches(search->loaded, binary->image)
                            : !hs_binary_is_elf(binary->image)) {
        hs_span_unmap(&binary->image);
        binary->status = HS_BINARY_DIFFERENT;
        return false;
    }
    binary->status = search->loaded.size ? HS_BINARY_MATCHED : HS_BINARY_UNCHECKED;
    binary->found_at = hs_arena_string(&search->target->arena, candidate);
    return true;
}

/* `folder` may stand for the target's root, or for any folder on the way to the binary. */
static bool try_below(struct search *search, const char *folder, const char *path)
{
    for (int skipped = 0; folder && path && skipped <= MOST_SKIPPED_FOLDERS; skipped++) {
        if (try_file(search, folder, path))
            return true;
        path = strchr(path + 1, '/');
    }
    return false;
}

static bool is_executable(const struct hs_target *target, const char *name)
{
    return target->process.executable && strcmp(name, target->process.executable) == 0;
}

static void locate(struct search *search)
{
    const struct hs_core_options *options = search->options;
    const char *name = search->binary->name;
    if (options->executable && is_executable(search->target, name)) {
        try_file(search, "", options->executable);
        return;
    }
    if (is_plain_path(name) && (try_below(search, options->sysroot, name) || try_file(search, "", name) ||
                                try_below(search, search->environment, name)))
        return;
    struct hs_span id = hs_binary_build_id(search->loaded);
    HS_AUTO_TEXT struct hs_text digits = {0};
    hs_text_append_hex(&digits, id.bytes, id.size);
    char *fetched = NULL;
    HS_AUTO_CLOSE int file =
        hs_debuginfod_fetch(HS_DEBUGINFOD_BINARY, digits.items, options->progress, &fetched);
    if (file >= 0)
        try_file(search, "", fetched);
    free(fetched);
}

static struct hs_error *add_binary(struct hs_binaries *binaries, struct search *search, const char *name)
{
    if (binaries->list.count == MOST_BINARIES)
        return hs_error_new(HS_ERROR_CORRUPT, "the core names more than %d libraries", MOST_BINARIES);
    if (!hs_vec_reserve(&binaries->list, binaries->list.count + 1))
        return hs_error_no_memory();
    uint64_t *position = hs_string_map_insert(&binaries->positions, name);
    if (!position)
        return hs_error_no_memory();
    *position = binaries->list.count++;
    search->binary = hs_vec_last(&binaries->list);
    *search->binary = (struct hs_binary){.name = name};
    locate(search);
    return hs_progress_tick(search->options->progress, "finding the core's binaries");
}

static const struct hs_binary *binary_named(const struct hs_binaries *binaries, const char *name)
{
    const uint64_t *position = hs_string_map_find(&binaries->positions, name);
    return position ? &binaries->list.items[*position] : NULL;
}

static struct hs_error *require_executable(const struct hs_binaries *binaries, const struct search *search)
{
    const char *name = search->target->process.executable;
    const struct hs_binary *binary = name ? binary_named(binaries, name) : NULL;
    if (!binary || binary->found_at)
        return NULL;
    HS_AUTO_TEXT struct hs_text shown = {0};
    if (search->options->executable)
        name = search->options->executable;
    if (strcmp(name, HS_LOST_PATH) == 0)
        return hs_error_remedy(hs_error_new(HS_ERROR_NOT_FOUND, "the path of the core's executable is lost"),
                               "Name the job's Python with --exe FILE.");
    hs_text_append_inert(&shown, name, strlen(name), PATH_MAX);
    struct hs_error *error =
        binary->status == HS_BINARY_DIFFERENT
            ? hs_error_new(HS_ERROR_NOT_FOUND, "%s is not the executable that the core was made from",
                           hs_text_string(&shown))
            : hs_error_new(HS_ERROR_NOT_FOUND, "the core's executable, %s, is missing",
                           hs_text_string(&shown));
    return hs_error_remedy(error, "Name the same build with --exe FILE, or a copy of the job's files with "
                                  "--sysroot DIR.\nA file from `heapscope dump` needs neither.");
}

/* Appends the names of the first few that have `status`, and gives how many have it. */
static size_t list_names(const struct hs_binaries *binaries, enum hs_binary_status status,
                         struct hs_text *names)
{
    size_t count = 0;
    hs_vec_each (binary, &binaries->list) {
        if (binary->status != status || ++count > MOST_NAMES_LISTED)
            continue;
        /* One whole path shows where they were; the rest would only repeat it. */
        const char *name = count == 1 ? binary->name : hs_base_name(binary->name);
        hs_text_append(names, count == 1 ? "" : ", ");
        hs_text_append_inert(names, name, strlen(name), PATH_MAX);
    }
    if (count > MOST_NAMES_LISTED)
        hs_text_printf(names, " and %zu more", count - MOST_NAMES_LISTED);
    return count;
}

static void warn(const struct hs_binaries *binaries, hs_warnings *warnings)
{
    static const char *const PROBLEMS[] = {
        [HS_BINARY_MISSING] = "are missing here, so the objects that they define may be unnamed or uncounted",
        [HS_BINARY_DIFFERENT] = ("differ from the files here, which were not used, so the objects that they "
                                 "define may be unnamed or uncounted"),
        [HS_BINARY_UNCHECKED] = "could not be checked against the files here, so type names may be wrong",
    };
    for (size_t status = 0; status < HS_COUNT(PROBLEMS); status++) {
        HS_AUTO_TEXT struct hs_text message = {0};
        hs_text_printf(&message, "Some of the core's binaries %s: ", PROBLEMS[status]);
        if (!list_names(binaries, status, &message))
            continue;
        hs_text_append(&message,
                       status == HS_BINARY_UNCHECKED ? "." : ". Name their folder with --sysroot DIR.");
        hs_warn_verbatim(warnings, hs_text_string(&message), 1);
    }
}

/* The executable of a Python environment is ENVIRONMENT/bin/python. */
static const char *environment_of(struct hs_arena *arena, const char *executable)
{
    const char *slash = strrchr(executable, '/');
    return slash ? hs_arena_printf(arena, "%.*s/..", (int)(slash - executable), executable) : "..";
}

struct hs_error *hs_binaries_find(struct hs_binaries *binaries, struct hs_target *target,
                                  const struct hs_elf_core *core, const struct hs_core_options *options)
{
    struct search search = {.target = target, .options = options};
    if (options->executable)
        search.environment = environment_of(&target->arena, options->executable);
    binaries->sysroot = hs_arena_string(&target->arena, options->sysroot ? options->sysroot : "");
    hs_vec_each (mapping, &target->mappings) {
        if (!(mapping->flags & HS_MAPPING_FILE) || mapping->flags & HS_MAPPING_DEVICE ||
            mapping->file_offset || binary_named(binaries, mapping->name))
            continue;
        search.loaded = hs_elf_core_bytes_from(core, mapping->range.start);
        if (search.loaded.size < HS_GRANULE)
            search.loaded.size = 0;
        bool is_binary = search.loaded.size ? hs_binary_is_elf(search.loaded)
                                            : is_executable(target, mapping->name) ||
                                                  strstr(hs_base_name(mapping->name), ".so");
        if (is_binary)
            HS_TRY(add_binary(binaries, &search, mapping->name));
    }
    warn(binaries, &target->warnings);
    return require_executable(binaries, &search);
}

void hs_binaries_deinit(struct hs_binaries *binaries)
{
    hs_vec_each (binary, &binaries->list)
        hs_span_unmap(&binary->image);
    hs_vec_deinit(&binaries->list);
    hs_string_map_deinit(&binaries->positions);
}

const uint8_t *hs_binaries_page(const struct hs_binaries *binaries, const struct hs_mapping *mapping,
                                hs_addr address)
{
    const struct hs_binary *binary = binary_named(binaries, mapping->name);
    uint64_t offset = mapping->file_offset + (address - mapping->range.start);
    /* The kernel fills a file's last page with zeros, here as it did in the target. */
    return binary && offset % HS_GRANULE == 0 ? hs_span_at(binary->image, offset, 1) : NULL;
}

/* The length of the folders that two paths share. */
static size_t shared_folders(const char *one, const char *other)
{
    size_t shared = 0;
    for (size_t index = 0; one[index] && one[index] == other[index]; index++)
        if (one[index] == '/')
            shared = index;
    return shared;
}

int hs_binaries_open(const struct hs_binaries *binaries, const char *path)
{
    const struct hs_binary *named = binary_named(binaries, path);
    if (named)
        return named->found_at ? open_stored_file(named->found_at) : -1;
    if (!is_plain_path(path))
        return -1;
    const char *folder = binaries->sysroot;
    size_t folder_length = strlen(folder);
    size_t replaced = 0;
    hs_vec_each (binary, &binaries->list) {
        size_t shared = shared_folders(binary->name, path);
        if (shared > replaced && binary->found_at && hs_ends_with(binary->found_at, binary->name + shared)) {
            folder = binary->found_at;
            folder_length = strlen(folder) - strlen(binary->name + shared);
            replaced = shared;
        }
    }
    HS_AUTO_FREE char *moved = hs_format("%.*s%s", (int)folder_length, folder, path + replaced);
    return moved ? open_stored_file(moved) : -1;
}
