#include "capture/supervisor/folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/units.h"
#include "capture/budget.h"

#define SPARE_BYTES (64 * HS_MIB)
enum {
    MOST_TRIES = 3,
    /* A job that is restarted over and over must not fill the disk: its last name is used again. */
    MOST_RUNS = 5
};

/* Like mkdir -p. True if the last part is new. */
static bool make_folders(const char *path)
{
    HS_AUTO_FREE char *above = hs_strdup(path);
    for (char *slash = above && *above ? strchr(above + 1, '/') : NULL; slash && slash[1];
         slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(above, ACCESSPERMS);
        *slash = '/';
    }
    return mkdir(path, ACCESSPERMS) == 0;
}

/* Returns 0 or an errno. It writes a file, because permissions do not show a read-only file system. */
static int try_writing(struct hs_folder *folder, const char *path)
{
    folder->is_new |= make_folders(path);
    int refusal = errno;
    char *absolute = realpath(path, NULL);
    if (!absolute)
        return refusal == EEXIST ? errno : refusal;
    hs_free(folder->path);
    folder->path = hs_strdup(absolute);
    free(absolute);
    HS_AUTO_FREE char *probe = folder->path ? hs_format("%s/.heapscope-XXXXXX", folder->path) : NULL;
    int file = probe ? mkstemp(probe) : -1;
    if (file < 0)
        return probe ? errno : ENOMEM;
    close(file);
    unlink(probe);
    return 0;
}

/* The folder is listed at the start, because a disk that hangs later must not block the tracer. */
static void list_earlier(struct hs_folder *folder)
{
    DIR *listing = folder->path ? opendir(folder->path) : NULL;
    if (!listing)
        return;
    for (const struct dirent *entry = NULL; (entry = readdir(listing));)
        if (hs_starts_with(entry->d_name, folder->host) && hs_ends_with(entry->d_name, ".dump"))
            hs_text_printf(&folder->earlier, "/%s", entry->d_name);
    closedir(listing);
}

struct hs_error *hs_folder_init(struct hs_folder *folder, const char *path)
{
    struct utsname system = {0};
    uname(&system);
    *folder = (struct hs_folder){.host = hs_strdup(*system.nodename ? system.nodename : "host")};
    if (!folder->host)
        return hs_error_no_memory();
    for (char *letter = folder->host; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && *letter != '-')
            *letter = '_';
    /* Another rank's supervisor may remove it in between. */
    int errnum = ENOENT;
    for (int count = 0; count < MOST_TRIES && errnum == ENOENT; count++)
        errnum = try_writing(folder, path);
    if (errnum)
        return hs_error_remedy(hs_error_errno(errnum, "cannot write dumps to '%s'", path),
                               "Name a folder that you may write to with --out.");
    list_earlier(folder);
    return NULL;
}

void hs_folder_deinit(struct hs_folder *folder)
{
    if (folder->is_new && folder->path)
        rmdir(folder->path);
    hs_free(folder->path);
    hs_free(folder->host);
    hs_text_deinit(&folder->earlier);
    *folder = (struct hs_folder){0};
}

static bool is_taken(const struct hs_folder *folder, const char *name)
{
    HS_AUTO_FREE char *start = hs_format("%s-", name);
    return start && strstr(hs_text_string(&folder->earlier), start);
}

char *hs_folder_stem(const struct hs_folder *folder, int64_t rank, int64_t pid)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    hs_text_printf(&name, "/%s", folder->host);
    if (rank != HS_UNKNOWN)
        hs_text_printf(&name, "-rank%" PRId64, rank);
    hs_text_printf(&name, "-pid%" PRId64, pid);
    size_t plain = name.count;
    for (int run = 2; run <= MOST_RUNS && is_taken(folder, hs_text_string(&name)); run++) {
        hs_text_truncate(&name, plain);
        hs_text_printf(&name, ".%d", run);
    }
    return hs_format("%s%s", folder->path, hs_text_string(&name));
}

struct hs_error *hs_folder_make_ready(const struct hs_folder *folder, uint64_t bytes)
{
    struct statfs disk;
    make_folders(folder->path);
    if (statfs(folder->path, &disk) != 0)
        return hs_error_errno(errno, "cannot write to %s", folder->path);
    uint64_t available = (uint64_t)disk.f_bavail * (uint64_t)disk.f_bsize;
    /* Some network file systems give no figures. */
    if (!disk.f_blocks || available >= bytes + SPARE_BYTES)
        return NULL;
    return hs_error_new(HS_ERROR_SYSTEM, "the disk of %s is full: it has %s free, and a capture needs %s",
                        folder->path, hs_bytes_label((int64_t)available).text,
                        hs_bytes_label((int64_t)(bytes + SPARE_BYTES)).text);
}

const char *hs_folder_spool(const struct hs_folder *folder)
{
    const char *other = hs_spool_folder();
    return hs_folder_is_in_ram(folder->path) && !hs_folder_is_in_ram(other) && access(other, W_OK) == 0
               ? other
               : folder->path;
}
