#include "target/open_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/map.h"
#include "base/ranges.h"
#include "target/proc/maps.h"
#include "target/proc/proc.h"

enum {
    STAT_BLOCK_BYTES = 512,
    MOST_DESCRIPTORS = 1 << 19,
};

static uint64_t identity_of(uint64_t device, uint64_t inode)
{
    return hs_hash_u64(hs_hash_u64(device) ^ inode) >> 1;
}

/* The mount table tells each device's type. Asking the file itself could wait for a network's server. */
static void find_devices(int64_t pid, struct hs_map *is_in_memory)
{
    HS_AUTO_TEXT struct hs_text mounts = {0};
    if (!hs_proc_read(pid, "mountinfo", &mounts))
        return;
    const char *next = hs_text_string(&mounts);
    for (const char *end = next + mounts.count; next < end;) {
        const char *at = next;
        const char *line_end = hs_proc_take_line(&next, end);
        const char *type = memmem(at, (size_t)(line_end - at), " - ", 3);
        uint64_t numbers[4]; /* the mount's id and its parent's, then major:minor */
        size_t count = 0;
        while (count < HS_COUNT(numbers) && at < line_end &&
               hs_proc_take_number(&at, line_end, 10, &numbers[count]))
            at++, count++;
        if (type && count == HS_COUNT(numbers))
            hs_map_set(is_in_memory, makedev(numbers[2], numbers[3]),
                       hs_starts_with(type, " - tmpfs ") || hs_starts_with(type, " - ramfs ") ||
                           hs_starts_with(type, " - hugetlbfs "));
    }
}

static void count_mapped(const struct hs_target *target, struct hs_map *mapped)
{
    hs_vec_each (mapping, &target->mappings) {
        uint64_t *bytes = mapping->flags & HS_MAPPING_DELETED
                              ? hs_map_insert(mapped, identity_of(mapping->device, mapping->inode))
                              : NULL;
        if (bytes)
            *bytes += hs_range_size(mapping->range);
    }
}

void hs_open_files_survey(struct hs_target *target)
{
    int64_t thread = hs_proc_living_thread(target->process.pid);
    int folder = hs_proc_open(thread, "fd", O_DIRECTORY);
    DIR *entries = folder < 0 ? NULL : fdopendir(folder);
    if (!entries) {
        if (folder >= 0)
            close(folder);
        return;
    }
    HS_CLEANUP(hs_map_deinit) struct hs_map devices = {0};
    HS_CLEANUP(hs_map_deinit) struct hs_map mapped = {0};
    count_mapped(target, &mapped);
    const struct dirent *entry = NULL;
    for (size_t seen = 0; seen < MOST_DESCRIPTORS && (entry = readdir(entries)); seen++) {
        char path[PATH_MAX] = "";
        struct stat file;
        /* A network's file system renames an open file in place of deleting it, so none of these is there. */
        if (readlinkat(folder, entry->d_name, path, sizeof(path) - 1) < 0 || !hs_path_cut_deleted(path) ||
            strstr(path, "/.nfs") || fstatat(folder, entry->d_name, &file, 0) != 0 ||
            !S_ISREG(file.st_mode) || file.st_nlink)
            continue;
        if (!devices.count)
            find_devices(thread, &devices);
        uint64_t identity = identity_of(file.st_dev, file.st_ino);
        const uint64_t *is_in_memory = hs_map_find(&devices, file.st_dev);
        const uint64_t *mapped_bytes = hs_map_find(&mapped, identity);
        int64_t bytes =
            (int64_t)file.st_blocks * STAT_BLOCK_BYTES - (int64_t)(mapped_bytes ? *mapped_bytes : 0);
        if (bytes > 0)
            hs_vec_push(&target->open_files,
                        (struct hs_open_file){
                            strtoll(entry->d_name, NULL, 10), identity, hs_arena_string(&target->arena, path),
                            bytes, hs_starts_with(path, "/memfd:") || (is_in_memory && *is_in_memory)});
    }
    closedir(entries);
    target->knows_open_files = true;
}
