#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "cli/arguments.h"
#include "cli/console.h"
#include "layout/environment.h"
#include "layout/file/format.h"
#include "layout/find/cache.h"
#include "layout/find/shipped.h"

#define ROW "%-8s %-14s %-9s %-8s %s\n"

static void print_row(const struct hs_layout_name *name, const char *where)
{
    printf(ROW, name->package, name->version, *name->abi ? name->abi : "-", name->machine, where);
}

static struct hs_error *list(void)
{
    printf(ROW, "PACKAGE", "VERSION", "ABI", "MACHINE", "WHERE");
    HS_AUTO_VEC hs_shipped_list all = {0};
    hs_shipped_all(&all);
    hs_vec_each (shipped, &all)
        print_row(&shipped->name, "shipped");

    HS_CLEANUP(hs_arena_deinit) struct hs_arena arena = {0};
    HS_AUTO_VEC hs_strings files = {0};
    HS_AUTO_FREE char *folder = hs_cache_folder();
    hs_cache_list(&arena, &files);
    hs_vec_each (file, &files) {
        struct hs_layout_name name;
        if (folder && hs_layout_name_parse(*file, &name))
            print_row(&name, hs_arena_printf(&arena, "%s/%s", folder, *file));
    }
    return NULL;
}

static struct hs_error *read_named(const char *name, struct hs_text *bytes)
{
    if (strchr(name, '/') || hs_ends_with(name, HS_LAYOUT_SUFFIX))
        return hs_file_read(name, HS_LAYOUT_MOST_BYTES, bytes);
    HS_AUTO_VEC hs_shipped_list all = {0};
    hs_shipped_all(&all);
    hs_vec_each (shipped, &all) {
        if (hs_starts_with(shipped->file_name, name) && strchr("-.", shipped->file_name[strlen(name)])) {
            hs_text_append_bytes(bytes, shipped->bytes, shipped->size);
            return NULL;
        }
    }
    return hs_error_remedy(
        hs_error_new(HS_ERROR_NOT_FOUND, "no shipped layout is named '%s'", name),
        "Give PACKAGE-VERSION, as in torch-2.3.1, or a file. `heapscope layouts` lists them.");
}

static struct hs_error *show(const char *name)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    HS_TRY(read_named(name, &text));
    HS_AUTO_LAYOUT struct hs_layout *layout = NULL;
    HS_TRY(hs_layout_read(hs_text_string(&text), text.count, "shipped", &layout));
    hs_text_truncate(&text, 0);
    hs_layout_write_text(layout, &text);
    return hs_file_write_all(fileno(stdout), text.items, text.count, "the layout");
}

static struct hs_error *build_one(const struct hs_environment_package *package, const char *folder)
{
    HS_AUTO_FREE char *path = NULL;
    HS_TRY(hs_environment_build(package, folder, hs_console_progress(), &path));
    hs_console_clear();
    printf("%s %s: %s\n", package->install.identity.package, package->install.identity.version, path);
    (void)fflush(stdout);
    return NULL;
}

static struct hs_error *build(const char *python, const char *only, const char *folder)
{
    const struct hs_package *wanted = NULL;
    if (only)
        HS_TRY(hs_package_named(only, &wanted));
    hs_console_catch_interrupts();
    HS_CLEANUP(hs_environment_deinit) struct hs_environment environment;
    HS_TRY(hs_environment_init(&environment, python, hs_console_progress()));
    bool has_built = false;
    hs_vec_each (package, &environment.packages) {
        if (wanted && package->install.package != wanted)
            continue;
        HS_TRY(build_one(package, folder));
        has_built = true;
    }
    return has_built ? NULL : hs_error_new(HS_ERROR_NOT_FOUND, "%s has no %s", python, only);
}

static struct hs_error *run(struct hs_arguments *arguments)
{
    char **words = arguments->operands;
    int count = arguments->operand_count;
    if (count >= 2 && strcmp(words[0], "build") == 0)
        return build(words[1], words[2], arguments->out_folder);
    if (!arguments->out_folder && count == 0)
        return list();
    if (!arguments->out_folder && count == 2 && strcmp(words[0], "show") == 0)
        return show(words[1]);
    return hs_error_remedy(
        hs_error_new(HS_ERROR_USAGE,
                     "layouts takes nothing, `build PYTHON [PACKAGE] [--out DIR]` or `show NAME`"),
        "See `heapscope layouts --help`.");
}

const struct hs_command hs_command_layouts = {
    .name = "layouts",
    .operands = "[build PYTHON]",
    .summary = "list the known type layouts, or make those of an environment",
    .details =
        "A layout tells where the fields of CPython's, torch's or numpy's types are. Most releases have one\n"
        "built in, and `attach` makes a missing one when it can.\n\n"
        "`layouts build PYTHON [PACKAGE]` makes them ahead of time, from the headers that PYTHON has\n"
        "installed, and keeps them in ~/.cache/heapscope, or in the folder that --out names. It runs\n"
        "PYTHON and a compiler. PACKAGE is cpython, torch or numpy.\n\n"
        "`layouts show NAME` prints a shipped layout, or a file, as text.",
    .examples = "heapscope layouts\n"
                "heapscope layouts build .venv/bin/python\n"
                "heapscope layouts show torch-2.3.1\n",
    .options = HS_OPTION_OUT,
    .reworded = {{HS_OPTION_OUT, "where `layouts build` writes"}},
    .most_operands = 3,
    .run = run,
};
