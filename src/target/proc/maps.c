#include "target/proc/maps.h"

#include <errno.h>
#include <sys/sysmacros.h>

#include "target/proc/proc.h"

static bool starts_with_any(const char *name, const char *const *prefixes)
{
    while (*prefixes && !hs_starts_with(name, *prefixes))
        prefixes++;
    return *prefixes;
}

unsigned hs_mapping_name_flags(const char *name)
{
    static const char *const plain_memory[] = {"/dev/shm/", "/dev/zero", "/dev/hugepages", NULL};
    static const char *const devices[] = {"/dev/",      "/sys/",       "/dmabuf:", "/[aio]",
                                          "/secretmem", "anon_inode:", "socket:",  "[vvar",
                                          "[vsyscall]", "[uprobes]",   NULL};
    unsigned flags = name[0] == '/' ? HS_MAPPING_FILE : 0;
    if (starts_with_any(name, devices) && !starts_with_any(name, plain_memory))
        flags |= HS_MAPPING_DEVICE;
    return flags;
}

bool hs_path_cut_deleted(char *path)
{
    static const char suffix[] = " (deleted)";
    bool deleted = hs_ends_with(path, suffix);
    if (deleted)
        path[strlen(path) - strlen(suffix)] = '\0';
    return deleted;
}

static bool take_character(const char **next, const char *end, char character)
{
    bool found = *next < end && **next == character;
    *next += found;
    return found;
}

static bool take_permissions(const char **next, const char *end, unsigned *flags)
{
    static const char letters[] = "rwxs";
    static const unsigned meanings[] = {HS_MAPPING_READ, HS_MAPPING_WRITE, HS_MAPPING_EXECUTE,
                                        HS_MAPPING_SHARED};
    if (!take_character(next, end, ' ') || (size_t)(end - *next) < HS_COUNT(meanings))
        return false;
    for (size_t index = 0; index < HS_COUNT(meanings); index++)
        *flags |= *(*next)++ == letters[index] ? meanings[index] : 0;
    return true;
}

/* "start-end rwxp offset major:minor inode", up to the name. */
static bool take_heading(const char **next, const char *end, struct hs_mapping *mapping)
{
    uint64_t major = 0;
    uint64_t minor = 0;
    *mapping = (struct hs_mapping){.name = "", .resident_bytes = HS_UNKNOWN, .anonymous_bytes = HS_UNKNOWN};
    if (!hs_proc_take_number(next, end, 16, &mapping->range.start) || !take_character(next, end, '-') ||
        !hs_proc_take_number(next, end, 16, &mapping->range.end) ||
        !take_permissions(next, end, &mapping->flags) ||
        !hs_proc_take_number(next, end, 16, &mapping->file_offset) ||
        !hs_proc_take_number(next, end, 16, &major) || !take_character(next, end, ':') ||
        !hs_proc_take_number(next, end, 16, &minor) || !hs_proc_take_number(next, end, 10, &mapping->inode))
        return false;
    mapping->device = makedev((unsigned)major, (unsigned)minor);
    while (take_character(next, end, ' '))
        continue;
    return mapping->range.start < mapping->range.end;
}

static bool set_name(struct hs_mapping *mapping, const char *start, const char *end, struct hs_arena *names)
{
    if (start == end)
        return true;
    char *name = hs_arena_alloc(names, (size_t)(end - start) + 1, 1);
    if (!name)
        return false;
    memcpy(name, start, (size_t)(end - start));
    mapping->flags |= hs_path_cut_deleted(name) ? HS_MAPPING_DELETED : 0;
    mapping->flags |= hs_mapping_name_flags(name);
    /* A private mapping of /dev/zero is ordinary anonymous memory. */
    if (!(mapping->flags & HS_MAPPING_SHARED) && strcmp(name, "/dev/zero") == 0)
        mapping->flags &= ~(unsigned)HS_MAPPING_FILE;
    mapping->name = name;
    return true;
}

static void read_detail(struct hs_mapping *mapping, const char *line, size_t length)
{
    static const char flags[] = "VmFlags:";
    if (mapping->resident_bytes == HS_UNKNOWN)
        mapping->resident_bytes = hs_proc_field(line, length, "Rss");
    else if (mapping->anonymous_bytes == HS_UNKNOWN)
        mapping->anonymous_bytes = hs_proc_field(line, length, "Anonymous");
    if (length > strlen(flags) && memcmp(line, flags, strlen(flags)) == 0 &&
        (memmem(line, length, " io", strlen(" io")) || memmem(line, length, " pf", strlen(" pf"))))
        mapping->flags |= HS_MAPPING_DEVICE;
}

/* The kernel writes the file a page at a time, so a later line may overrule earlier ones. */
static void make_room(hs_mappings *mappings, hs_addr start)
{
    while (mappings->count && hs_vec_last(mappings)->range.start >= start)
        mappings->count--;
    if (mappings->count)
        hs_vec_last(mappings)->range.end = HS_MIN(hs_vec_last(mappings)->range.end, start);
}

bool hs_maps_parse(const char *bytes, size_t length, struct hs_arena *names, hs_mappings *mappings)
{
    mappings->count = 0;
    for (const char *next = bytes, *end = bytes + length; next < end;) {
        const char *line = next;
        const char *line_end = hs_proc_take_line(&next, end);
        const char *name = line;
        struct hs_mapping mapping;
        if (take_heading(&name, line_end, &mapping)) {
            make_room(mappings, mapping.range.start);
            if (!set_name(&mapping, name, line_end, names) || !hs_vec_push(mappings, mapping))
                return false;
        } else if (mappings->count) {
            read_detail(hs_vec_last(mappings), line, (size_t)(line_end - line));
        }
    }
    return true;
}

bool hs_maps_read(int64_t pid, const char *file, struct hs_arena *names, hs_mappings *mappings)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    if (!hs_proc_read(pid, file, &text))
        return false;
    errno = ENOMEM;
    return hs_maps_parse(hs_text_string(&text), text.count, names, mappings);
}
