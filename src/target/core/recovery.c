#include "target/core/recovery.h"

#include <limits.h>
#include <link.h>

#include "base/map.h"
#include "base/text.h"
#include "target/core/file_mappings.h"
#include "target/core/identity.h"

#define MOST_IMAGES 8192
#define MOST_HEADERS 64
/* Only the start of a segment is searched: the loader allocates its records early, before any payload. */
#define MOST_SEARCHED_BYTES (256 * HS_MIB)

struct image {
    struct hs_span start;
    hs_addr bias;
    bool is_executable;
    const char *name;
};

struct recovery {
    const struct hs_elf_core *core;
    struct hs_arena *arena;
    HS_VEC(struct image) images;
    struct hs_map by_dynamic_section;
    size_t unnamed;
};

static void recovery_deinit(struct recovery *self)
{
    hs_vec_deinit(&self->images);
    hs_map_deinit(&self->by_dynamic_section);
}

static void add_image(struct recovery *self, hs_addr address)
{
    struct image image = {.start = hs_elf_core_bytes_from(self->core, address)};
    bool has_dynamic_section = false;
    hs_addr dynamic_section = 0;
    Elf64_Phdr header;
    for (size_t index = 0; index < MOST_HEADERS && hs_binary_header(image.start, index, &header); index++) {
        if (header.p_type == PT_LOAD && header.p_offset == 0)
            image.bias = address - header.p_vaddr;
        if (header.p_type == PT_DYNAMIC) {
            has_dynamic_section = true;
            dynamic_section = header.p_vaddr;
        }
        /* libc can be run too, but it is never the lowest image. */
        image.is_executable |= header.p_type == PT_INTERP && !self->images.count;
    }
    dynamic_section += image.bias;
    if (has_dynamic_section && dynamic_section < HS_ADDRESS_LIMIT && hs_vec_push(&self->images, image)) {
        hs_map_set(&self->by_dynamic_section, dynamic_section, self->images.count - 1);
        self->unnamed += !image.is_executable;
    }
}

/* A struct link_map has a binary's bias, its path and its dynamic section, side by side. */
static void search_for_names(struct recovery *self, struct hs_span bytes)
{
    uint64_t end = HS_MIN(bytes.size, MOST_SEARCHED_BYTES);
    for (uint64_t at = 0; at < end && self->unnamed; at += sizeof(uint64_t)) {
        hs_addr bias = hs_span_word(bytes, at + offsetof(struct link_map, l_addr));
        hs_addr dynamic_section = hs_span_word(bytes, at + offsetof(struct link_map, l_ld));
        if (!bias || bias % HS_GRANULE || dynamic_section >= HS_ADDRESS_LIMIT)
            continue;
        const uint64_t *position = hs_map_find(&self->by_dynamic_section, dynamic_section);
        struct image *image = position ? &self->images.items[*position] : NULL;
        if (!image || image->name || image->is_executable || image->bias != bias)
            continue;
        struct hs_span name =
            hs_elf_core_bytes_from(self->core, hs_span_word(bytes, at + offsetof(struct link_map, l_name)));
        if (!name.size || name.bytes[0] != '/' || !memchr(name.bytes, '\0', HS_MIN(name.size, PATH_MAX)))
            continue;
        image->name = hs_arena_string(self->arena, (const char *)name.bytes);
        self->unnamed--;
    }
}

/* A path from a library's run path, such as lib/../lib/x.so, as the kernel would have spelt it. */
static const char *without_detours(struct hs_arena *arena, const char *path)
{
    HS_AUTO_TEXT struct hs_text plain = {0};
    for (size_t length = 0; *path; path += length) {
        length = 1 + strcspn(path + 1, "/");
        const char *last = strrchr(hs_text_string(&plain), '/');
        if (hs_starts_with(path, "/../"))
            hs_text_truncate(&plain, last ? (size_t)(last - plain.items) : 0);
        else if (!hs_starts_with(path, "/./") && length > 1)
            hs_text_append_bytes(&plain, path, length);
    }
    return hs_arena_string(arena, hs_text_string(&plain));
}

/* The loader does not record the executable's path, but PREFIX/lib/NAME/... suggests PREFIX/bin/NAME. */
static const char *guess_executable(const struct recovery *self)
{
    static const char LIBRARY_FOLDER[] = "/lib/python";
    hs_vec_each (image, &self->images) {
        const char *folder = image->name ? strstr(image->name, LIBRARY_FOLDER) : NULL;
        const char *name = folder ? strchr(folder + 1, '/') + 1 : NULL;
        if (name)
            return hs_arena_printf(self->arena, "%.*s/bin/%.*s", (int)(folder - image->name), image->name,
                                   (int)strcspn(name, "/"), name);
    }
    return HS_LOST_PATH;
}

static void add_mappings(const struct recovery *self, const struct image *image, const char *name,
                         hs_mappings *files)
{
    Elf64_Phdr header;
    for (size_t index = 0; index < MOST_HEADERS && hs_binary_header(image->start, index, &header); index++) {
        hs_addr start = image->bias + header.p_vaddr;
        struct hs_range range = {hs_align_down(start, HS_GRANULE),
                                 hs_align_up(start + header.p_filesz, HS_GRANULE)};
        if (header.p_type == PT_LOAD)
            hs_vec_push(
                files, hs_file_mapping(self->arena, range, hs_align_down(header.p_offset, HS_GRANULE), name));
    }
}

struct hs_error *hs_recover_binaries(const struct hs_elf_core *core, const struct hs_progress *progress,
                                     struct hs_target *target)
{
    HS_CLEANUP(recovery_deinit) struct recovery self = {.core = core, .arena = &target->arena};
    hs_vec_each (segment, &core->segments)
        if (self.images.count < MOST_IMAGES && !(segment->permissions & PF_W))
            add_image(&self, segment->range.start);
    hs_vec_each (segment, &core->segments) {
        HS_TRY(hs_progress_tick(progress, "finding the core's binaries"));
        if (segment->permissions & PF_W)
            search_for_names(&self, hs_elf_core_bytes_from(core, segment->range.start));
    }
    HS_AUTO_VEC hs_mappings files = {0};
    hs_vec_each (image, &self.images) {
        if (image->is_executable) {
            target->process.executable = without_detours(self.arena, guess_executable(&self));
            add_mappings(&self, image, target->process.executable, &files);
        } else if (image->name) {
            add_mappings(&self, image, without_detours(self.arena, image->name), &files);
        }
    }
    hs_file_mappings_merge(&files, core, &target->mappings);
    return NULL;
}
