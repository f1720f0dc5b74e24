#include "layout/store.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "layout/dwarf/distil.h"
#include "layout/file/format.h"
#include "layout/find/cache.h"
#include "layout/find/own_files.h"
#include "layout/find/shipped.h"
#include "target/modules.h"

#define NEAREST "nearest"

enum {
    NOBODY = 65534,
    MOST_NEAREST = 6,
    MOST_VERSION_LENGTH = 40,
};

static const char *attached_origin(struct hs_layout_search *search)
{
    static const char *const origins[] = {NEAREST, "debug symbols", "shipped", "probe"};
    const struct hs_attachment *origin = hs_target_attachment(
        search->target, hs_arena_printf(&search->arena, HS_ORIGIN_ATTACHMENT, search->request->package));
    /* A layout from a dump has the origin "dump", unless it was only the nearest, which the report must
     * say. */
    size_t count = search->target->source == HS_SOURCE_DUMP ? 1 : HS_COUNT(origins);
    for (size_t i = 0; origin && i < count; i++)
        if (origin->size == strlen(origins[i]) && memcmp(origin->bytes, origins[i], origin->size) == 0)
            return origins[i];
    return "dump";
}

static struct hs_error *try_attachment(struct hs_layout_search *search)
{
    const struct hs_attachment *attached = hs_target_attachment(
        search->target, hs_arena_printf(&search->arena, HS_LAYOUT_ATTACHMENT, search->request->package));
    if (!attached)
        return NULL;
    return hs_search_note(&search->refusal,
                          hs_search_check(search, attached->bytes, attached->size, attached_origin(search)));
}

/* Whether `shipped` is known to serve the target, so that no probe is worth the wait. */
static bool is_alike(const struct hs_install *install, const struct hs_shipped *shipped)
{
    return strcmp(shipped->name.machine, install->identity.machine) == 0 &&
           (strcmp(shipped->name.version, install->identity.version) == 0 ||
            (hs_version_parse(install->identity.version).is_release &&
             shipped->shared_numbers >= install->package->alike_numbers));
}

static struct hs_error *offer_shipped(struct hs_layout_search *search, bool alike)
{
    const struct hs_install *install = &search->install;
    HS_AUTO_VEC hs_shipped_list near = {0};
    hs_shipped_near(&install->identity, &near);
    bool is_versioned = search->request->version;
    unsigned tried = 0;
    hs_vec_each (shipped, &near) {
        if (is_alike(install, shipped) != alike ||
            (is_versioned && shipped->shared_numbers < install->package->least_numbers))
            continue;
        if (search->found || (is_versioned && tried++ == MOST_NEAREST))
            break;
        bool is_exact = alike && strcmp(shipped->name.version, install->identity.version) == 0;
        HS_TRY(hs_search_offer(search, shipped->bytes, shipped->size, is_exact ? "shipped" : NEAREST));
    }
    return NULL;
}

static struct hs_error *try_shipped(struct hs_layout_search *search)
{
    return offer_shipped(search, true);
}

static struct hs_error *try_nearest(struct hs_layout_search *search)
{
    return offer_shipped(search, false);
}

/* Tries cached layouts of other installs of this version. Cores and containers with no compiler need them. */
static struct hs_error *try_cached_version(struct hs_layout_search *search)
{
    HS_AUTO_TEXT struct hs_text prefix = {0};
    hs_layout_name_append(&prefix, &search->install.identity);
    hs_text_append(&prefix, ".");
    /* Nightlies and vendors' builds differ under one version. */
    const char *origin = hs_version_parse(search->install.identity.version).is_release ? "probe" : NEAREST;
    HS_AUTO_VEC hs_strings names = {0};
    hs_cache_list(&search->arena, &names);
    hs_vec_each (name, &names) {
        HS_AUTO_TEXT struct hs_text bytes = {0};
        if (!search->found && hs_starts_with(*name, hs_text_string(&prefix)) &&
            !hs_cache_name_is_for_another_user(*name) && hs_cache_read(*name, &bytes))
            HS_TRY(hs_search_offer(search, bytes.items, bytes.count, origin));
    }
    return NULL;
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat left, right;
    return stat(a, &left) == 0 && stat(b, &right) == 0 && left.st_dev == right.st_dev &&
           left.st_ino == right.st_ino;
}

/* Root runs a compiler as itself only for its own processes outside containers, and never for a core. */
static void choose_root_and_user(struct hs_layout_search *search)
{
    const struct hs_target *target = search->target;
    struct hs_install *install = &search->install;
    bool is_running = target->source == HS_SOURCE_LIVE || target->source == HS_SOURCE_SNAPSHOT;
    const char *root = hs_arena_printf(&search->arena, "/proc/%" PRId64 "/root", target->process.pid);
    const char *mounts = hs_arena_printf(&search->arena, "/proc/%" PRId64 "/ns/mnt", target->process.pid);
    bool is_contained = is_running && !(is_same_file(root, "/") && is_same_file(mounts, "/proc/self/ns/mnt"));
    install->root = is_contained ? root : "";
    int64_t user = target->process.user_id;
    if (geteuid() == 0 && (user != 0 || is_contained || !is_running))
        install->user = is_running && user > 0 && user < UINT32_MAX ? (uid_t)user : NOBODY;
}

static void note_python(struct hs_layout_search *search, const char *version, const char *abi)
{
    search->install.python_version = version ? hs_arena_string(&search->arena, version) : NULL;
    search->install.is_free_threaded = strcmp(abi, HS_ABI_FREE_THREADED) == 0;
}

/* CPython's layout is found before any other, and tells its version and ABI. */
static void identify_python(struct hs_layout_search *search)
{
    if (strcmp(search->request->package, "cpython") == 0) {
        note_python(search, search->request->version, search->install.identity.abi);
        return;
    }
    const struct hs_attachment *attached = hs_target_attachment(
        search->target, hs_arena_printf(&search->arena, HS_LAYOUT_ATTACHMENT, "cpython"));
    HS_AUTO_LAYOUT struct hs_layout *layout = NULL;
    if (attached)
        hs_error_destroy(hs_layout_read(attached->bytes, attached->size, "dump", &layout));
    if (layout)
        note_python(search, hs_layout_identity(layout)->version, hs_layout_identity(layout)->abi);
}

static struct hs_error *locate_python(struct hs_layout_search *search)
{
    const struct hs_module *python = NULL;
    search->install.python_binary =
        hs_target_symbol(search->target, "PyType_Type", &python) ? python->path : NULL;
    identify_python(search);
    return NULL;
}

/* The version comes from the target. A local label, as in 2.3.1+cu121, does not change a layout. */
static const char *plain_version(struct hs_arena *arena, const char *version)
{
    size_t length = version ? strspn(version, "0123456789.abcdefghijklmnopqrstuvwxyz") : 0;
    return length ? hs_arena_printf(arena, "%.*s", (int)HS_MIN(length, MOST_VERSION_LENGTH), version)
                  : "unknown";
}

static struct hs_error *nothing_fits(const struct hs_layout_search *search)
{
    const struct hs_layout_identity *wanted = &search->install.identity;
    const struct hs_error *refusal = search->refusal, *obstacle = search->obstacle;
    struct hs_error *error =
        hs_error_new(HS_ERROR_UNSUPPORTED, "no type layout fits %s%s %s on %s%s%s%s%s",
                     strcmp(wanted->abi, HS_ABI_FREE_THREADED) == 0 ? "free-threaded " : "", wanted->package,
                     wanted->version, wanted->machine, refusal ? ": " : "", refusal ? refusal->message : "",
                     obstacle ? "; none was made, because " : "", obstacle ? obstacle->message : "");
    const char *remedy = obstacle && obstacle->remedy ? obstacle->remedy : "";
    return hs_error_remedy(
        error,
        "%s%sRun `heapscope layouts build PYTHON` with the job's Python, or upgrade heapscope.\n"
        "`heapscope layouts` lists the versions that it knows.",
        remedy, *remedy ? "\n" : "");
}

/* Another patch release's layout nearly always fits, so it gets no warning. The report gives its origin. */
static void warn_if_distant(const struct hs_layout_search *search)
{
    const struct hs_layout_identity *wanted = &search->install.identity,
                                    *found = hs_layout_identity(search->found);
    unsigned shared =
        hs_version_shared_numbers(hs_version_parse(wanted->version), hs_version_parse(found->version));
    if (strcmp(found->origin, NEAREST) != 0 || !search->request->version ||
        (shared >= HS_MIN(HS_MINOR_NUMBERS, search->install.package->alike_numbers) &&
         (hs_version_parse(wanted->version).is_release || !search->install.package->is_cpp) &&
         strcmp(wanted->machine, found->machine) == 0))
        return;
    HS_AUTO_FREE char *message = hs_format(
        "%s %s was read with the layout of %s for %s. That passed its checks, but types that changed may "
        "be miscounted; `heapscope layouts build PYTHON` makes the exact one.",
        wanted->package, wanted->version, found->version, found->machine);
    hs_vec_each (warning, &search->target->warnings)
        if (message && warning->message && strcmp(warning->message, message) == 0)
            return;
    if (message)
        hs_warn_verbatim(&search->target->warnings, message, 1);
}

static struct hs_error *run_steps(struct hs_layout_search *search)
{
    /* Ubuntu sets DEBUGINFOD_URLS for everyone, so a download waits until the shipped layouts have failed. */
    static struct hs_error *(*const steps[])(struct hs_layout_search *) = {
        try_attachment,  hs_search_debug_symbols, try_shipped,
        locate_python,   hs_search_cached_probe,  hs_search_debuginfod,
        hs_search_probe, try_cached_version,      try_nearest,
    };
    const struct hs_layout_request *request = search->request;
    struct hs_install *install = &search->install;
    HS_TRY(hs_package_named(request->package, &install->package));
    install->identity = (struct hs_layout_identity){
        request->package, plain_version(&search->arena, request->version), request->abi ? request->abi : "",
        hs_machine_name(search->target->machine), ""};
    install->binary = request->module ? request->module->path : "";
    choose_root_and_user(search);
    for (size_t i = 0; i < HS_COUNT(steps) && !search->found; i++)
        HS_TRY(steps[i](search));
    if (!search->found)
        return nothing_fits(search);
    warn_if_distant(search);
    return NULL;
}

struct hs_error *hs_layout_find(struct hs_target *target, const struct hs_layout_request *request,
                                const struct hs_progress *progress, struct hs_layout **layout)
{
    struct hs_layout_search search = {.target = target, .request = request, .progress = progress};
    struct hs_error *error = run_steps(&search);
    *layout = search.found;
    hs_error_destroy(search.refusal);
    hs_error_destroy(search.obstacle);
    hs_arena_deinit(&search.arena);
    return error;
}
