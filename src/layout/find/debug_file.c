#include "layout/find/debug_file.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/text.h"
#include "target/debuginfod.h"

#define DEBUG_FOLDER "/usr/lib/debug"

static Elf *begin_elf(int file)
{
    elf_version(EV_CURRENT);
    return file < 0 ? NULL : elf_begin(file, ELF_C_READ, NULL);
}

static void end_elf(Elf **elf)
{
    elf_end(*elf);
}

static bool has_dwarf(Elf *elf)
{
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name = gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (name && hs_ends_with(name, "debug_info") && header.sh_type != SHT_NOBITS)
            return true;
    }
    return false;
}

static bool has_build_id(Elf *elf, const char *wanted)
{
    const void *bytes = NULL;
    ssize_t length = dwelf_elf_gnu_build_id(elf, &bytes);
    HS_AUTO_TEXT struct hs_text digits = {0};
    hs_text_append_hex(&digits, bytes, (size_t)HS_MAX(length, 0));
    return strcmp(hs_text_string(&digits), wanted) == 0;
}

static bool has_checksum(int file, GElf_Word wanted)
{
    Bytef buffer[16 * HS_KIB];
    uLong sum = 0;
    off_t offset = 0;
    for (ssize_t length; (length = pread(file, buffer, sizeof(buffer), offset)) > 0; offset += length)
        sum = crc32(sum, buffer, (uInt)length);
    return sum == wanted;
}

/* Takes `path` over. Without a build id, a file is matched by its debug link's checksum. */
static int open_matching(struct hs_target *target, const char *build_id, char *path, GElf_Word checksum)
{
    int file = path ? hs_target_open_file(target, path) : -1;
    hs_free(path);
    HS_CLEANUP(end_elf) Elf *elf = begin_elf(file);
    if (has_dwarf(elf) && (build_id ? has_build_id(elf, build_id) : has_checksum(file, checksum)))
        return file;
    hs_close_at(&file);
    return -1;
}

static int open_by_build_id(struct hs_target *target, const char *id)
{
    if (!id || strlen(id) <= 2)
        return -1;
    return open_matching(target, id, hs_format(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id, id + 2), 0);
}

static int open_linked(struct hs_target *target, const struct hs_module *module, Elf *binary)
{
    static const struct {
        const char *before, *after; /* the binary's folder */
    } places[] = {{"", ""}, {"", ".debug/"}, {DEBUG_FOLDER, ""}};
    GElf_Word checksum;
    const char *link = binary ? dwelf_elf_gnu_debuglink(binary, &checksum) : NULL;
    int folder_length = (int)(hs_base_name(module->path) - module->path);
    int file = -1;
    for (size_t i = 0; link && file < 0 && i < HS_COUNT(places); i++)
        file = open_matching(target, module->build_id,
                             hs_format("%s%.*s%s%s", places[i].before, folder_length, module->path,
                                       places[i].after, hs_base_name(link)),
                             checksum);
    return file;
}

int hs_debug_file_open(struct hs_target *target, const struct hs_module *module)
{
    int binary = hs_target_open_file(target, module->path);
    HS_CLEANUP(end_elf) Elf *elf = begin_elf(binary);
    const char *id = module->build_id;
    if (has_dwarf(elf) && (!id || has_build_id(elf, id)))
        return binary;
    int file = open_by_build_id(target, id);
    if (file < 0)
        file = open_linked(target, module, elf);
    hs_close_at(&binary);
    return file;
}

int hs_debug_file_open_supplement(struct hs_target *target, int file, const struct hs_progress *progress)
{
    Dwarf *dwarf = file < 0 ? NULL : dwarf_begin(file, DWARF_C_READ);
    const char *path = NULL;
    const void *bytes = NULL;
    ssize_t length = dwarf ? dwelf_dwarf_gnu_debugaltlink(dwarf, &path, &bytes) : 0;
    HS_AUTO_TEXT struct hs_text id = {0};
    hs_text_append_hex(&id, bytes, (size_t)HS_MAX(length, 0));
    int found = open_by_build_id(target, id.items);
    if (found < 0 && id.count && path && *path == '/')
        found = open_matching(target, id.items, hs_strdup(path), 0);
    dwarf_end(dwarf);
    return found < 0 ? hs_debuginfod_fetch(HS_DEBUGINFOD_SYMBOLS, id.items, progress, NULL) : found;
}
