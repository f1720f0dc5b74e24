#include "layout/environment.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "layout/dwarf/distil.h"
#include "layout/file/format.h"
#include "layout/find/cache.h"
#include "layout/find/child.h"
#include "layout/find/shipped.h"

#define LINE_MARK "heapscope\t"

/* A line is the mark, then package, version, ABI and binaries, between tabs. */
static struct hs_error *add_package(struct hs_environment *environment, char *line)
{
    struct hs_environment_package package = {.install.root = ""};
    struct hs_install *install = &package.install;
    const char **words[] = {&install->identity.package, &install->identity.version, &install->identity.abi};
    for (size_t i = 0; i < HS_COUNT(words); i++)
        *words[i] = line ? hs_arena_string(&environment->arena, strsep(&line, "\t")) : "";
    HS_TRY(hs_package_named(install->identity.package, &install->package));
    while (line)
        hs_vec_push(&package.binaries, hs_arena_string(&environment->arena, strsep(&line, "\t")));
    install->binary = package.binaries.count ? package.binaries.items[0] : "";
    const struct hs_install *python =
        environment->packages.count ? &environment->packages.items[0].install : install;
    install->python_binary = python->binary;
    install->python_version = python->identity.version;
    install->is_free_threaded = strcmp(python->identity.abi, HS_ABI_FREE_THREADED) == 0;
    if (hs_vec_push(&environment->packages, package))
        return NULL;
    hs_vec_deinit(&package.binaries);
    return hs_error_no_memory();
}

struct hs_error *hs_environment_init(struct hs_environment *environment, const char *python,
                                     const struct hs_progress *progress)
{
    *environment = (struct hs_environment){0};
    struct hs_child_request request = {
        .arguments = (const char *const[]){python, "-B", "-", NULL},
        .input = hs_package_file("probes/environment.py"),
        .stage = "asking Python what it has installed",
        .progress = progress,
    };
    HS_AUTO_TEXT struct hs_text answer = {0};
    struct hs_error *error = hs_child_run(&request, &answer);
    for (char *rest = answer.items, *line; !error && (line = strsep(&rest, "\n"));)
        if (hs_starts_with(line, LINE_MARK))
            error = add_package(environment, line + strlen(LINE_MARK));
    if (!error && !environment->packages.count)
        error = hs_error_new(HS_ERROR_UNSUPPORTED, "%s is not a Python", python);
    if (error && error->kind != HS_ERROR_CANCELLED)
        return hs_error_remedy(error, "Name the CPython that runs your job, such as .venv/bin/python.");
    return error;
}

void hs_environment_deinit(struct hs_environment *environment)
{
    hs_vec_each (package, &environment->packages)
        hs_vec_deinit(&package->binaries);
    hs_vec_deinit(&environment->packages);
    hs_arena_deinit(&environment->arena);
}

static struct hs_error *distil(const struct hs_environment_package *package, const struct hs_headers *headers,
                               const struct hs_progress *progress, struct hs_layout **layout)
{
    const struct hs_install *install = &package->install;
    HS_CLEANUP(hs_recipe_deinit) struct hs_recipe recipe;
    HS_TRY(hs_recipe_init(&recipe, hs_package_file(install->package->roots)));
    HS_CLEANUP(hs_open_files_deinit) hs_open_files files = {0};
    int file = -1;
    HS_TRY(hs_probe_compile(install, headers, &recipe, progress, &file));
    hs_open_files_add(&files, file);
    hs_vec_each (binary, &package->binaries) {
        hs_error_destroy(hs_file_open_regular(*binary, &file));
        hs_open_files_add(&files, file);
    }
    return hs_distil(&files, &recipe, &install->identity, progress, layout);
}

static struct hs_error *write_to_folder(const struct hs_layout *layout, const char *folder, char **path)
{
    HS_AUTO_TEXT struct hs_text bytes = {0};
    HS_TRY(hs_layout_write(layout, true, &bytes));
    HS_AUTO_LAYOUT struct hs_layout *read_back = NULL;
    HS_TRY(hs_layout_read(bytes.items, bytes.count, "probe", &read_back));
    HS_AUTO_TEXT struct hs_text name = {0};
    hs_layout_name_append(&name, hs_layout_identity(layout));
    *path = hs_format("%s/%s" HS_LAYOUT_SUFFIX, folder, hs_text_string(&name));
    return *path ? hs_file_replace(*path, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH, bytes.items, bytes.count)
                 : hs_error_no_memory();
}

static struct hs_error *write_to_cache(struct hs_install install, const struct hs_headers *headers,
                                       struct hs_layout *layout, char **path)
{
    install.identity.machine = hs_layout_identity(layout)->machine;
    HS_AUTO_FREE char *name = hs_cache_name(&install, headers->marker);
    if (!name)
        return hs_error_no_memory();
    HS_AUTO_TEXT struct hs_text bytes = {0};
    HS_TRY(hs_shipped_complete(layout, &bytes));
    HS_TRY(hs_cache_write(name, &bytes));
    HS_AUTO_FREE char *folder = hs_cache_folder();
    *path = folder ? hs_format("%s/%s", folder, name) : NULL;
    return *path ? NULL : hs_error_no_memory();
}

struct hs_error *hs_environment_build(const struct hs_environment_package *package, const char *folder,
                                      const struct hs_progress *progress, char **path)
{
    *path = NULL;
    HS_CLEANUP(hs_headers_deinit) struct hs_headers headers;
    HS_TRY(hs_headers_init(&headers, &package->install));
    HS_AUTO_LAYOUT struct hs_layout *layout = NULL;
    HS_TRY(distil(package, &headers, progress, &layout));
    return folder ? write_to_folder(layout, folder, path)
                  : write_to_cache(package->install, &headers, layout, path);
}
