#include "target/live/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "target/proc/maps.h"
#include "target/proc/proc.h"

enum {
    /* openat2, spelt out for build machines with older headers. The number is the same on every machine. */
    CALL_OPENAT2 = 437,
    RESOLVE_INSIDE_ROOT = 0x10,
    NAME_CAPACITY = 64,
    /* Files are kept open only while their descriptors are below the limit divided by this. */
    DESCRIPTOR_SHARE = 2,
};

void hs_live_files_init(struct hs_live_files *files, int64_t thread)
{
    *files =
        (struct hs_live_files){.thread = thread, .root = hs_proc_open(thread, "root", O_PATH | O_DIRECTORY)};
}

void hs_live_files_deinit(struct hs_live_files *files)
{
    hs_close_at(&files->root);
    hs_vec_each (file, &files->descriptors)
        close(*file);
    hs_vec_deinit(&files->descriptors);
    hs_map_deinit(&files->kept);
}

/* Turns an O_PATH descriptor, which it closes, into one that reads. Merely opening a device can have effects.
 */
static int open_if_regular(int located)
{
    HS_AUTO_CLOSE int place = located;
    struct stat status;
    if (place < 0 || fstat(place, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    char name[NAME_CAPACITY];
    (void)snprintf(name, sizeof(name), "/proc/self/fd/%d", place);
    return open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int hs_live_files_open(const struct hs_live_files *files, const char *path)
{
    struct {
        uint64_t flags, mode, resolve;
    } how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_INSIDE_ROOT};
    int place = (int)syscall(CALL_OPENAT2, files->root, path, &how, sizeof(how));
    if (place < 0 && errno != ENOENT)
        place = openat(files->root, path + strspn(path, "/"), O_PATH | O_CLOEXEC);
    return open_if_regular(place);
}

/* On overlayfs and btrfs, stat and maps give one file different device numbers. So the file is mapped here
 * too, and the two maps entries are compared. */
static bool maps_alike(int file, const struct hs_mapping *mapping)
{
    void *probe = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, file, 0);
    if (probe == MAP_FAILED)
        return false;
    HS_CLEANUP(hs_arena_deinit) struct hs_arena names = {0};
    HS_AUTO_VEC hs_mappings own = {0};
    const struct hs_mapping *found =
        hs_maps_read(getpid(), "maps", &names, &own) ? hs_mapping_at(&own, (uintptr_t)probe) : NULL;
    munmap(probe, 1);
    return found && found->device == mapping->device && found->inode == mapping->inode;
}

static int only_if_mapped(int file, const struct hs_mapping *mapping)
{
    struct stat status;
    if (file < 0 ||
        (fstat(file, &status) == 0 && status.st_ino == mapping->inode && status.st_dev == mapping->device) ||
        maps_alike(file, mapping))
        return file;
    close(file);
    return -1;
}

static int find_mapped(const struct hs_live_files *files, const struct hs_mapping *mapping)
{
    int file = only_if_mapped(hs_live_files_open(files, mapping->name), mapping);
    /* Paths in maps start from our own root if the process has only called chroot. */
    if (file < 0)
        file = only_if_mapped(open_if_regular(open(mapping->name, O_PATH | O_CLOEXEC)), mapping);
    /* These two reach deleted files. The first needs CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE. */
    char name[NAME_CAPACITY];
    (void)snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, mapping->range.start,
                   mapping->range.end);
    if (file < 0)
        file = only_if_mapped(open_if_regular(hs_proc_open(files->thread, name, O_PATH)), mapping);
    if (file < 0)
        file = only_if_mapped(open_if_regular(hs_proc_open(files->thread, "exe", O_PATH)), mapping);
    return file;
}

static bool is_plentiful(int file)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)file < limit.rlim_cur / DESCRIPTOR_SHARE;
}

static uint64_t identity_of(const struct hs_mapping *mapping)
{
    return (hs_hash_u64(mapping->device) ^ mapping->inode) & INT64_MAX;
}

int hs_live_files_open_mapped(struct hs_live_files *files, const struct hs_mapping *mapping)
{
    uint64_t identity = identity_of(mapping);
    const uint64_t *kept = hs_map_find(&files->kept, identity);
    if (kept)
        return *kept ? fcntl((int)*kept - 1, F_DUPFD_CLOEXEC, 0) : -1;
    int file = find_mapped(files, mapping);
    if (file < 0)
        hs_map_set(&files->kept, identity, 0);
    if (file < 0 || !is_plentiful(file) || !hs_vec_push(&files->descriptors, file))
        return file;
    hs_map_set(&files->kept, identity, (uint64_t)file + 1);
    return fcntl(file, F_DUPFD_CLOEXEC, 0);
}

bool hs_live_files_keep(struct hs_live_files *files, const struct hs_mapping *mapping)
{
    HS_AUTO_CLOSE int file = hs_live_files_open_mapped(files, mapping);
    return file >= 0;
}

bool hs_live_files_read(struct hs_live_files *files, const struct hs_mapping *mapping, hs_addr granule,
                        uint8_t *out)
{
    const uint64_t *kept = hs_map_find(&files->kept, identity_of(mapping));
    HS_AUTO_CLOSE int opened = kept ? -1 : hs_live_files_open_mapped(files, mapping);
    int file = kept ? (int)*kept - 1 : opened;
    off_t offset = (off_t)(mapping->file_offset + (granule - mapping->range.start));
    ssize_t length = file < 0 ? -1 : TEMP_FAILURE_RETRY(pread(file, out, HS_GRANULE, offset));
    if (length <= 0)
        return false;
    memset(out + length, 0, HS_GRANULE - (size_t)length);
    return true;
}
