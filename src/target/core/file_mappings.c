#include "target/core/file_mappings.h"

#include <elf.h>

#include "base/ranges.h"
#include "base/text.h"
#include "target/proc/maps.h"

/* A core does not say which mappings are shared, but shared memory always has one of these names. */
static bool names_shared_memory(const char *name)
{
    return strcmp(name, "/dev/zero") == 0 || hs_starts_with(name, "/dev/shm/") ||
           hs_starts_with(name, "/memfd:") || hs_starts_with(name, "/SYSV");
}

struct hs_mapping hs_file_mapping(struct hs_arena *arena, struct hs_range range, uint64_t offset,
                                  const char *name)
{
    char *path = hs_arena_copy(arena, name, strlen(name) + 1, 1);
    struct hs_mapping mapping = {
        .range = range,
        .flags = HS_MAPPING_READ | (path && hs_path_cut_deleted(path) ? HS_MAPPING_DELETED : 0),
        .file_offset = offset,
        .name = path ? path : "",
        .resident_bytes = HS_UNKNOWN,
        .anonymous_bytes = HS_UNKNOWN,
    };
    mapping.flags |=
        hs_mapping_name_flags(mapping.name) | (names_shared_memory(mapping.name) ? HS_MAPPING_SHARED : 0);
    return mapping;
}

static int by_start(const void *left, const void *right)
{
    return HS_ORDER(((const struct hs_mapping *)left)->range.start,
                    ((const struct hs_mapping *)right)->range.start);
}

static void keep_disjoint(hs_mappings *files)
{
    size_t kept = 0;
    hs_addr end = 0;
    hs_vec_sort(files, by_start);
    hs_vec_each (file, files) {
        struct hs_range range = file->range;
        if (range.start < end || range.start >= range.end || range.end > HS_ADDRESS_LIMIT ||
            range.start % HS_GRANULE || range.end % HS_GRANULE)
            continue;
        end = range.end;
        files->items[kept++] = *file;
    }
    files->count = kept;
}

/* A binary may lie in /dev/shm too. Unlike shared memory, it is mapped as a row of pieces. */
static void unshare_binaries(hs_mappings *files)
{
    for (size_t index = 1; index < files->count; index++) {
        struct hs_mapping *piece = &files->items[index];
        if (piece->file_offset && strcmp(piece->name, piece[-1].name) == 0 &&
            !(piece->flags & HS_MAPPING_DELETED)) {
            piece[-1].flags &= ~(unsigned)HS_MAPPING_SHARED;
            piece->flags &= ~(unsigned)HS_MAPPING_SHARED;
        }
    }
}

static struct hs_mapping mapping_of(const struct hs_segment *segment, const hs_mappings *files)
{
    struct hs_mapping mapping = {.name = "", .resident_bytes = HS_UNKNOWN, .anonymous_bytes = HS_UNKNOWN};
    const struct hs_mapping *file = hs_mapping_at(files, segment->range.start);
    if (file && file->range.end >= segment->range.end) {
        mapping = *file;
        mapping.file_offset += segment->range.start - file->range.start;
    }
    mapping.range = segment->range;
    mapping.flags = (mapping.flags & ~(unsigned)HS_MAPPING_READ) |
                    (segment->permissions & PF_R ? HS_MAPPING_READ : 0) |
                    (segment->permissions & PF_W ? HS_MAPPING_WRITE : 0) |
                    (segment->permissions & PF_X ? HS_MAPPING_EXECUTE : 0);
    return mapping;
}

void hs_file_mappings_merge(hs_mappings *files, const struct hs_elf_core *core, hs_mappings *mappings)
{
    keep_disjoint(files);
    unshare_binaries(files);
    mappings->count = 0;
    hs_vec_each (segment, &core->segments)
        hs_vec_push(mappings, mapping_of(segment, files));
    /* gcore writes no segment for a file's unchanged pages. */
    hs_vec_each (file, files) {
        size_t next = hs_vec_search_range(&core->segments, file->range.start);
        if (next == core->segments.count || core->segments.items[next].range.start >= file->range.end)
            hs_vec_push(mappings, *file);
    }
    hs_vec_sort(mappings, by_start);
}
