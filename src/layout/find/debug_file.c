#include "layout/find/debug_file.h"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/text.h"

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

static void append_digits(struct hs_text *digits, const uint8_t *bytes, ssize_t length)
{
    for (ssize_t i = 0; i < length; i++)
        hs_text_printf(digits, "%02x", bytes[i]);
}

static bool has_build_id(Elf *elf, const char *wanted)
{
    const void *bytes = NULL;
    ssize_t length = dwelf_elf_gnu_build_id(elf, &bytes);
    HS_AUTO_TEXT struct hs_text digits = {0};
    append_digits(&digits, bytes, length);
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

/* libdebuginfod is loaded only when it is wanted: it brings curl and TLS, which are slow to start. */
struct debuginfod {
    void *(*begin)(void);
    int (*find)(void *client, const unsigned char *id, int length, char **path);
    void (*set_progress)(void *client, int (*tick)(void *client, long done, long total));
    void (*end)(void *client);
};

static __thread const struct hs_progress *download_progress;

static int tick_download(void *client, long done, long total)
{
    (void)client, (void)done, (void)total;
    struct hs_error *error = hs_progress_tick(download_progress, "downloading debug symbols");
    bool is_cancelled = error;
    hs_error_destroy(error);
    return is_cancelled;
}

int hs_debug_file_download(const char *build_id, const struct hs_progress *progress)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    void *library = build_id && servers && *servers ? dlopen("libdebuginfod.so.1", RTLD_LAZY) : NULL;
    if (!library)
        return -1;
    struct debuginfod calls = {dlsym(library, "debuginfod_begin"),
                               dlsym(library, "debuginfod_find_debuginfo"),
                               dlsym(library, "debuginfod_set_progressfn"), dlsym(library, "debuginfod_end")};
    void *client = calls.begin && calls.find && calls.set_progress && calls.end ? calls.begin() : NULL;
    if (!client)
        return -1;
    download_progress = progress;
    calls.set_progress(client, tick_download);
    int file = calls.find(client, (const unsigned char *)build_id, 0, NULL);
    calls.end(client);
    return HS_MAX(file, -1);
}

int hs_debug_file_open_supplement(struct hs_target *target, int file, const struct hs_progress *progress)
{
    Dwarf *dwarf = file < 0 ? NULL : dwarf_begin(file, DWARF_C_READ);
    const char *path = NULL;
    const void *bytes = NULL;
    ssize_t length = dwarf ? dwelf_dwarf_gnu_debugaltlink(dwarf, &path, &bytes) : 0;
    HS_AUTO_TEXT struct hs_text id = {0};
    append_digits(&id, bytes, length);
    int found = open_by_build_id(target, id.items);
    if (found < 0 && id.count && *path == '/')
        found = open_matching(target, id.items, hs_strdup(path), 0);
    dwarf_end(dwarf);
    return found < 0 ? hs_debug_file_download(id.items, progress) : found;
}
