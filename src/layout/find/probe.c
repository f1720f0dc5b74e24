#include "layout/find/probe.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/file.h"
#include "layout/find/child.h"

/* The compiler reaches folders and its output by descriptor, so it needs no right to the paths above them. */
#define BY_DESCRIPTOR "/proc/self/fd/%d"

struct compiler {
    const struct hs_install *install;
    struct hs_child_request request;
    hs_strings arguments; /* those of every run */
    int files[HS_HEADER_FOLDER_COUNT + 1];
    bool is_clang;
    struct hs_arena arena;
};

static void compiler_deinit(struct compiler *compiler)
{
    hs_vec_deinit(&compiler->arguments);
    hs_arena_deinit(&compiler->arena);
}

/* `more` ends in NULL. */
static struct hs_error *run(struct compiler *compiler, const char *const *more, const char *source,
                            struct hs_text *output)
{
    size_t common = compiler->arguments.count;
    bool is_whole = true;
    for (; *more; more++)
        is_whole &= hs_vec_push(&compiler->arguments, *more);
    is_whole &= hs_vec_push(&compiler->arguments, "-") && hs_vec_push(&compiler->arguments, NULL);
    compiler->arguments.count = common;
    compiler->request.arguments = compiler->arguments.items;
    compiler->request.input = source;
    return is_whole ? hs_child_run(&compiler->request, output) : hs_error_no_memory();
}

/* `command` may have words, as in "ccache g++". */
static struct hs_error *try_command(struct compiler *compiler, const char *command)
{
    compiler->arguments.count = 0;
    char *words = hs_arena_copy(&compiler->arena, command, strlen(command) + 1, 1);
    for (const char *word; (word = strsep(&words, " "));)
        if (*word)
            hs_vec_push(&compiler->arguments, word);
    hs_vec_push(&compiler->arguments, compiler->install->package->is_cpp ? "-xc++" : "-xc");
    HS_AUTO_TEXT struct hs_text macros = {0};
    HS_TRY(run(compiler, (const char *const[]){"-E", "-dM", NULL}, "", &macros));
    compiler->is_clang = strstr(hs_text_string(&macros), "__clang__");
    return NULL;
}

static struct hs_error *choose(struct compiler *compiler)
{
    bool is_cpp = compiler->install->package->is_cpp;
    const char *chosen = getenv(is_cpp ? "CXX" : "CC");
    if (chosen && *chosen)
        return try_command(compiler, chosen);
    static const char *const usual[][3] = {{"gcc", "cc", "clang"}, {"g++", "c++", "clang++"}};
    for (size_t i = 0; i < HS_COUNT(usual[0]); i++) {
        struct hs_error *error = try_command(compiler, usual[is_cpp][i]);
        if (!error || error->kind != HS_ERROR_NOT_FOUND)
            return error;
        hs_error_destroy(error);
    }
    return hs_error_remedy(hs_error_new(HS_ERROR_NOT_FOUND, "there is no %s compiler", is_cpp ? "C++" : "C"),
                           "Install %s.", usual[is_cpp][0]);
}

static void add_flag(struct compiler *compiler, const char *flag)
{
    hs_vec_push(&compiler->arguments, flag);
}

static void add_common_flags(struct compiler *compiler, const struct hs_headers *headers)
{
    add_flag(compiler, "-w");
    add_flag(compiler, "-Wfatal-errors");
    add_flag(compiler, "-pipe");
    add_flag(compiler, "-DNDEBUG");
    for (size_t i = 0; i < HS_HEADER_FOLDER_COUNT; i++) {
        int folder = headers->folders[i];
        if (folder < 0)
            continue;
        compiler->files[compiler->request.file_count++] = folder;
        add_flag(compiler, i == HS_HEADERS_PREFIX ? "-idirafter" : "-I");
        add_flag(compiler, hs_arena_printf(&compiler->arena, BY_DESCRIPTOR, folder));
        if (i == HS_HEADERS_OWN && compiler->install->package->is_cpp)
            add_flag(compiler,
                     hs_arena_printf(&compiler->arena, "-I" BY_DESCRIPTOR "/torch/csrc/api/include", folder));
    }
    if (compiler->install->package->is_cpp)
        add_flag(compiler, strcmp(compiler->install->identity.abi, "precxx11") == 0
                               ? "-D_GLIBCXX_USE_CXX11_ABI=0"
                               : "-D_GLIBCXX_USE_CXX11_ABI=1");
}

/* `definition` is "NAME BODY". Macros with parameters or without a body have no value. */
static void add_macro(const struct hs_recipe *recipe, const char *header, char *definition,
                      struct hs_text *source)
{
    char *body = definition + strcspn(definition, " (");
    if (*body != ' ' || !body[1])
        return;
    *body = '\0';
    HS_AUTO_FREE char *place = hs_format("%s:%s", header, definition);
    if (place && hs_recipe_matches(recipe, HS_RECIPE_MACRO, place))
        hs_text_printf(source,
                       "#if defined(%1$s) && !defined(" HS_MACRO_PREFIX "%1$s)\n"
                       "enum { " HS_MACRO_PREFIX "%1$s = (long long)(%1$s) };\n"
                       "#define " HS_MACRO_PREFIX "%1$s\n#endif\n",
                       definition);
}

/* DWARF has no values for macros, so the probe is given an enumerator for each one that the recipe wants. */
static struct hs_error *add_macros(struct compiler *compiler, const struct hs_recipe *recipe,
                                   const char *standard, struct hs_text *source)
{
    HS_AUTO_TEXT struct hs_text expanded = {0};
    HS_TRY(
        run(compiler, (const char *const[]){standard, "-E", "-dD", NULL}, hs_text_string(source), &expanded));
    const char *header = "";
    for (char *rest = expanded.items, *line; (line = strsep(&rest, "\n"));) {
        if (hs_starts_with(line, "#define ")) {
            add_macro(recipe, header, line + strlen("#define "), source);
        } else if (hs_starts_with(line, "# ") && strrchr(line, '"')) {
            *strrchr(line, '"') = '\0';
            header = hs_base_name(line);
        }
    }
    return NULL;
}

static struct hs_error *compile_as(struct compiler *compiler, const struct hs_recipe *recipe,
                                   const char *standard, int object)
{
    HS_AUTO_TEXT struct hs_text source = {0};
    hs_text_append(&source, hs_package_file(compiler->install->package->probe));
    if (recipe->patterns[HS_RECIPE_MACRO].count)
        HS_TRY(add_macros(compiler, recipe, standard, &source));
    const char *const flags[] = {
        standard,
        "-c",
        "-g",
        "-fno-eliminate-unused-debug-types",
        "-o",
        hs_arena_printf(&compiler->arena, BY_DESCRIPTOR, object),
        compiler->is_clang ? "-fstandalone-debug" : "-femit-class-debug-always",
        compiler->is_clang ? "-fno-temp-file" : NULL,
        NULL,
    };
    HS_AUTO_TEXT struct hs_text ignored = {0};
    return run(compiler, flags, hs_text_string(&source), &ignored);
}

struct hs_error *hs_probe_compile(const struct hs_install *install, const struct hs_headers *headers,
                                  const struct hs_recipe *recipe, const struct hs_progress *progress,
                                  int *object)
{
    HS_CLEANUP(compiler_deinit) struct compiler compiler = {.install = install};
    compiler.request = (struct hs_child_request){
        .files = compiler.files,
        .user = install->user,
        .stage =
            hs_arena_printf(&compiler.arena, "compiling against %s's headers, once", install->package->name),
        .progress = progress,
    };
    HS_TRY(choose(&compiler));
    add_common_flags(&compiler, headers);
    HS_AUTO_CLOSE int output = hs_memory_file();
    if (output < 0)
        return hs_error_errno(errno, "cannot compile a probe");
    compiler.files[compiler.request.file_count++] = output;

    bool is_cpp = install->package->is_cpp;
    struct hs_error *error = compile_as(&compiler, recipe, is_cpp ? "-std=gnu++17" : "-std=gnu11", output);
    if (error && is_cpp && error->kind == HS_ERROR_UNSUPPORTED) {
        hs_error_destroy(error);
        error = compile_as(&compiler, recipe, "-std=gnu++2a", output);
    }
    if (error)
        return error;
    *object = output;
    output = -1;
    return NULL;
}
