#include "layout/dwarf/distil.h"

#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "layout/dwarf/shapes.h"

enum {
    MOST_TABLE_BYTES = 4096
};

struct source {
    Dwfl *session; /* owns `dwarf`, unless NULL */
    Dwarf *dwarf;
};
typedef HS_VEC(struct source) sources;

void hs_open_files_add(hs_open_files *files, int file)
{
    if (file >= 0 && !hs_vec_push(files, file))
        close(file);
}

void hs_open_files_deinit(hs_open_files *files)
{
    hs_vec_each (file, files)
        close(*file);
    hs_vec_deinit(files);
}

const char *hs_machine_name(unsigned machine)
{
    switch (machine) {
    case EM_X86_64:
        return "x86_64";
    case EM_AARCH64:
        return "aarch64";
    case EM_PPC64:
        return "ppc64le";
    case EM_RISCV:
        return "riscv64";
    default:
        return "other";
    }
}

/* This finds nothing, because the caller has found the debug file already, through the target's root. */
static int find_nothing(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr base, const char *path,
                        const char *link, GElf_Word checksum, char **found)
{
    (void)module, (void)user, (void)name, (void)base, (void)path, (void)link, (void)checksum, (void)found;
    return -1;
}

static void close_source(const struct source *source)
{
    if (source->session)
        dwfl_end(source->session);
    else
        dwarf_end(source->dwarf);
}

/* libdwfl, unlike libdw alone, applies the relocations of an object file that was never linked. */
static void open_source(sources *all, int file)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_nothing,
                                             .section_address = dwfl_offline_section_address};
    Dwfl *session = dwfl_begin(&callbacks);
    int copy = session ? fcntl(file, F_DUPFD_CLOEXEC, 0) : -1;
    Dwfl_Module *module = copy < 0 ? NULL : dwfl_report_elf(session, "", "", copy, 0, false);
    if (!module)
        hs_close_at(&copy);
    Dwarf_Addr bias;
    Dwarf *dwarf =
        module && dwfl_report_end(session, NULL, NULL) == 0 ? dwfl_module_getdwarf(module, &bias) : NULL;
    struct source source = {session, dwarf};
    if (!dwarf) {
        /* A dwz supplement calls itself an object file, but lacks the symbol table that libdwfl then wants.
         */
        dwfl_end(session);
        source = (struct source){.dwarf = dwarf_begin(file, DWARF_C_READ)};
    }
    if (source.dwarf && !hs_vec_push(all, source))
        close_source(&source);
}

/*
 * False if `dwarf` refers to a supplement that is not among the sources. It must then be left alone: libdw
 * would open whatever path it names, outside the target's root.
 */
static bool link_supplement(Dwarf *dwarf, const sources *all)
{
    const char *path;
    const void *wanted;
    ssize_t length = dwelf_dwarf_gnu_debugaltlink(dwarf, &path, &wanted);
    if (length <= 0)
        return length == 0;
    hs_vec_each (source, all) {
        const void *id;
        if (dwelf_elf_gnu_build_id(dwarf_getelf(source->dwarf), &id) == length &&
            memcmp(id, wanted, (size_t)length) == 0 &&
            dwelf_dwarf_gnu_debugaltlink(source->dwarf, &path, &id) == 0) {
            dwarf_setalt(dwarf, source->dwarf);
            return true;
        }
    }
    return false;
}

static void add_table(struct hs_layout *layout, const char *name, const GElf_Sym *symbol, Elf_Scn *section)
{
    const Elf_Data *data = elf_getdata(section, NULL);
    if (!data || !data->d_buf || symbol->st_size > HS_MIN(data->d_size, MOST_TABLE_BYTES) ||
        symbol->st_value > data->d_size - symbol->st_size)
        return;
    const uint8_t *bytes = (const uint8_t *)data->d_buf + symbol->st_value;
    for (size_t i = 0; i < symbol->st_size; i++)
        hs_layout_add_constant(layout, hs_arena_printf(&layout->arena, "%s[%zu]", name, i), bytes[i]);
}

/* In an object file, a symbol's value is its offset in its section. */
static void add_tables(Elf *object, const struct hs_recipe *recipe, struct hs_layout *layout)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(object, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_SYMTAB)
            continue;
        GElf_Sym symbol;
        for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++) {
            const char *name = elf_strptr(object, header.sh_link, symbol.st_name);
            if (name && hs_recipe_matches(recipe, HS_RECIPE_TABLE, name))
                add_table(layout, name, &symbol, elf_getscn(object, symbol.st_shndx));
        }
    }
}

static void add_constants(const struct hs_dwarf_index *index, const struct hs_recipe *recipe,
                          struct hs_layout *layout)
{
    hs_vec_each (constant, &index->constants) {
        bool is_macro = hs_starts_with(constant->key, HS_MACRO_PREFIX);
        const char *name = constant->key + (is_macro ? strlen(HS_MACRO_PREFIX) : 0);
        if (is_macro || hs_recipe_matches(recipe, HS_RECIPE_CONSTANT, name))
            hs_layout_add_constant(layout, hs_arena_string(&layout->arena, name), (int64_t)constant->value);
    }
}

static struct hs_error *add_source(Dwarf *dwarf, const struct hs_recipe *recipe,
                                   const struct hs_progress *progress, struct hs_dwarf_index *index,
                                   struct hs_layout *layout)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(dwarf_getelf(dwarf), &header))
        return NULL;
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB)
        return hs_error_new(HS_ERROR_UNSUPPORTED,
                            "the debug symbols are not for a 64-bit little-endian machine");
    /* The first file's definitions take precedence, so the layout is for that file's machine. */
    if (!index->entries.count)
        layout->identity.machine = hs_machine_name(header.e_machine);
    if (header.e_type == ET_REL)
        add_tables(dwarf_getelf(dwarf), recipe, layout);
    return hs_dwarf_index_add(index, dwarf, progress);
}

static struct hs_error *fill(const hs_open_files *files, const struct hs_recipe *recipe,
                             const struct hs_progress *progress, struct hs_layout *layout)
{
    HS_AUTO_VEC sources all = {0};
    hs_vec_each (file, files)
        open_source(&all, *file);
    struct hs_dwarf_index index = {0};
    struct hs_error *error = NULL;
    hs_vec_each (source, &all)
        if (!error && link_supplement(source->dwarf, &all))
            error = add_source(source->dwarf, recipe, progress, &index, layout);
    if (!error) {
        hs_shapes_distil(&index, recipe, layout);
        add_constants(&index, recipe, layout);
    }
    hs_dwarf_index_deinit(&index);
    hs_vec_each (source, &all)
        close_source(source);
    return error;
}

struct hs_error *hs_distil(const hs_open_files *files, const struct hs_recipe *recipe,
                           const struct hs_layout_identity *identity, const struct hs_progress *progress,
                           struct hs_layout **layout)
{
    uint64_t failures = hs_alloc_failures();
    HS_AUTO_LAYOUT struct hs_layout *made = hs_layout_create();
    *layout = NULL;
    if (!made)
        return hs_error_no_memory();
    made->identity.package = hs_arena_string(&made->arena, identity->package);
    made->identity.version = hs_arena_string(&made->arena, identity->version);
    made->identity.abi = hs_arena_string(&made->arena, identity->abi);
    HS_TRY(fill(files, recipe, progress, made));
    if (hs_alloc_failures() != failures)
        return hs_error_no_memory();
    if (!made->names.count)
        return hs_error_new(HS_ERROR_NOT_FOUND, "no debug symbols describe %s's types", identity->package);
    *layout = made;
    made = NULL;
    return NULL;
}
