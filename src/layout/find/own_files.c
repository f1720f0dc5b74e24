#include "layout/find/own_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/units.h"
#include "layout/dwarf/distil.h"
#include "layout/find/cache.h"
#include "layout/find/debug_file.h"
#include "layout/find/shipped.h"
#include "target/debuginfod.h"
#include "target/modules.h"

static void add_debug_file(struct hs_layout_search *search, hs_open_files *files, int file)
{
    int supplement = hs_debug_file_open_supplement(search->target, file, search->progress);
    hs_open_files_add(files, file);
    hs_open_files_add(files, supplement);
}

/* Appends the layout file that `debug_file` and the probe give together. Either may be absent: -1, or no
 * headers. */
static struct hs_error *make(struct hs_layout_search *search, const struct hs_headers *headers,
                             int debug_file, struct hs_text *bytes)
{
    const struct hs_install *install = &search->install;
    HS_CLEANUP(hs_recipe_deinit) struct hs_recipe recipe;
    HS_TRY(hs_recipe_init(&recipe, hs_package_file(install->package->roots)));
    HS_CLEANUP(hs_open_files_deinit) hs_open_files files = {0};
    if (headers) {
        int object = -1;
        HS_TRY(hs_probe_compile(install, headers, &recipe, search->progress, &object));
        hs_open_files_add(&files, object);
    }
    if (debug_file >= 0) {
        add_debug_file(search, &files, fcntl(debug_file, F_DUPFD_CLOEXEC, 0));
        for (const char *const *name = install->package->companions; *name; name++) {
            const struct hs_module *module = hs_module_named(search->target, *name);
            if (module && module != search->request->module)
                add_debug_file(search, &files, hs_debug_file_open(search->target, module));
        }
    }
    HS_AUTO_LAYOUT struct hs_layout *layout = NULL;
    HS_TRY(hs_distil(&files, &recipe, &install->identity, search->progress, &layout));
    return hs_shipped_complete(layout, bytes);
}

/* An empty file in the cache records that these symbols have no types, which can take minutes to learn. */
static struct hs_error *offer_debug_file(struct hs_layout_search *search, int file)
{
    HS_AUTO_FREE char *name = file < 0 ? NULL : hs_cache_name(&search->install, file);
    HS_AUTO_TEXT struct hs_text bytes = {0};
    if (name && !hs_cache_read(name, &bytes)) {
        struct hs_error *ignored = NULL;
        HS_TRY(hs_search_note(&ignored, make(search, NULL, file, &bytes)));
        hs_error_destroy(ignored);
        hs_error_destroy(hs_cache_write(name, &bytes));
    }
    return bytes.count ? hs_search_offer(search, bytes.items, bytes.count, "debug symbols") : NULL;
}

struct hs_error *hs_search_debug_symbols(struct hs_layout_search *search)
{
    const struct hs_module *module = search->request->module;
    HS_AUTO_CLOSE int file = module ? hs_debug_file_open(search->target, module) : -1;
    return offer_debug_file(search, file);
}

struct hs_error *hs_search_debuginfod(struct hs_layout_search *search)
{
    const struct hs_module *module = search->request->module;
    HS_AUTO_CLOSE int file =
        module ? hs_debuginfod_fetch(HS_DEBUGINFOD_SYMBOLS, module->build_id, search->progress, NULL) : -1;
    return offer_debug_file(search, file);
}

/* The files beside a binary that was replaced belong to another release. */
static struct hs_error *find_headers(struct hs_layout_search *search, struct hs_headers *headers)
{
    HS_TRY(hs_headers_init(headers, &search->install));
    const struct hs_module *module = search->request->module;
    HS_AUTO_CLOSE int opened = module ? hs_target_open_file(search->target, module->path) : -1;
    HS_AUTO_CLOSE int on_disk = -1;
    hs_error_destroy(hs_file_open_regular(
        hs_arena_printf(&search->arena, "%s%s", search->install.root, search->install.binary), &on_disk));
    struct stat loaded, current;
    if (fstat(opened, &loaded) != 0 || fstat(on_disk, &current) != 0 || loaded.st_size != current.st_size ||
        loaded.st_mtime != current.st_mtime)
        return hs_error_new(HS_ERROR_NOT_FOUND, "the %s on disk is not the one that was loaded",
                            search->install.package->name);
    return NULL;
}

struct hs_error *hs_search_cached_probe(struct hs_layout_search *search)
{
    HS_CLEANUP(hs_headers_deinit) struct hs_headers headers;
    struct hs_error *error = find_headers(search, &headers);
    if (error)
        return hs_search_note(&search->obstacle, error);
    HS_AUTO_TEXT struct hs_text bytes = {0};
    /* What `layouts build` made serves every user's process. */
    struct hs_install own = search->install;
    own.user = 0;
    HS_AUTO_FREE char *own_name = hs_cache_name(&own, headers.marker);
    HS_AUTO_FREE char *name = hs_cache_name(&search->install, headers.marker);
    if (!own_name || !name || !(hs_cache_read(own_name, &bytes) || hs_cache_read(name, &bytes)))
        return NULL;
    HS_TRY(hs_search_offer(search, bytes.items, bytes.count, "probe"));
    /* A cached layout that did not fit is not compiled again, since the result would be the same. A
     * damaged one is. */
    if (!search->found && search->refusal && search->refusal->kind != HS_ERROR_CORRUPT)
        search->obstacle = hs_error_new(HS_ERROR_UNSUPPORTED, "its headers do not describe it");
    return NULL;
}

static struct hs_error *may_compile(const struct hs_layout_search *search)
{
    const struct hs_target *target = search->target;
    if (target->source != HS_SOURCE_LIVE && target->source != HS_SOURCE_SNAPSHOT)
        return hs_error_new(HS_ERROR_UNSUPPORTED, "nothing is compiled for a core, a dump or a debugger");
    int64_t limit = target->process.memory_limit, used = target->process.memory_used;
    int64_t needed = (int64_t)search->install.package->probe_bytes;
    if (limit != HS_UNKNOWN && used != HS_UNKNOWN && limit - used < needed)
        return hs_error_new(HS_ERROR_UNSUPPORTED,
                            "compiling a probe takes up to %s, which the job cannot spare",
                            hs_bytes_label(needed).text);
    return NULL;
}

static struct hs_error *compile_and_keep(struct hs_layout_search *search, struct hs_text *bytes)
{
    HS_TRY(may_compile(search));
    HS_CLEANUP(hs_headers_deinit) struct hs_headers headers;
    HS_TRY(find_headers(search, &headers));
    /* A minor version that has no shipped layout to borrow from needs its symbols and its headers at once. */
    HS_AUTO_CLOSE int debug_file = hs_debug_file_open(search->target, search->request->module);
    HS_TRY(make(search, &headers, debug_file, bytes));
    HS_AUTO_FREE char *name = hs_cache_name(&search->install, headers.marker);
    if (name)
        hs_error_destroy(hs_cache_write(name, bytes));
    return NULL;
}

struct hs_error *hs_search_probe(struct hs_layout_search *search)
{
    HS_AUTO_TEXT struct hs_text bytes = {0};
    if (!search->obstacle)
        HS_TRY(hs_search_note(&search->obstacle, compile_and_keep(search, &bytes)));
    return search->obstacle ? NULL : hs_search_offer(search, bytes.items, bytes.count, "probe");
}
